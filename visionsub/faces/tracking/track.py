"""The state of one tracked face: position, appearance model and assigned name."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.subspace import normalize_rows
from visionsub.faces.alignment import compute_sharpness, get_inner_region
from visionsub.faces.geometry import Face
from visionsub.faces.models.protocol import FaceModel, ModelThresholds
from visionsub.faces.recognition import GallerySnapshot, Identity
from visionsub.faces.tracking.median_flow import track_median_flow

# Association
MIN_RELIABLE_WIDTH_PX = 48  # the descriptor of a smaller moving face barely discriminates
TRANSITION_DURATION_S = 0.5  # longer than a dissolve, or than one head takes to occlude another
HISTORY_DURATION_S = 3.0  # for which a track keeps observations, and survives without any
MAX_SPEED_WIDTHS_PER_S = 4.0  # of a face while it is not observed
SAME_POSITION_RADIUS_WIDTHS = 0.6  # two faces are farther apart, even cheek to cheek
MAX_STABLE_DECORRELATION = 0.1  # a patch that has lost less NCC still shows the same face
MIN_BLEND_VARIANCE_FRACTION = 0.7  # on the first principal axis; a turning face has 0.4 to 0.65
# Blur
BLUR_SHARPNESS_RATIO = 0.7  # to the track's sharpness, below which an observation is blurred
FRONTAL_BLUR_SHARPNESS_RATIO = 0.45  # a frontal face may be another, slightly softer person
MAX_BLUR_DURATION_S = 1.0  # of a fast movement, or of a camera's autofocus
# Coasting on optical flow
COASTING_S_PER_HIT = 0.08  # false positives have few hits, so their tracks end soon
MAX_COASTING_S = 6.0
# Naming. Margins and deficits are in units of the model's `ImpostorPrior.base_std`.
MEAN_WINDOW_SIZE = 20  # observations in the running mean descriptor
MIN_VOTE_COUNT = 4  # observations that must match a name before the track gets it
MIN_CLEAR_VOTE_COUNT, CLEAR_VOTE_MARGIN_SUM = 2, 4  # fewer, if so far above the threshold in sum
MAX_DEFICIT_CUSUM = 40  # reached by ten observations of an impostor, and many of a genuine face
MAX_EARLY_DEFICIT = 2  # of a new track's observation; smaller ones are the noise between frames
SCORE_COLLAPSE_RATIO = 0.2  # to the best recent score; pose and light rarely cause such a drop
REGAIN_MARGIN = 1  # hysteresis above the threshold, for a name that was dropped
SWITCH_MARGIN = 1  # by which another person's score must lead to replace the name


@dataclass(frozen=True, eq=False, repr=False)
class TrackedFace(Identity):
    """The `Identity` of a track in one frame. Its `score` is a running mean.

    Attributes
    ----------
    track : int
        The track's ID.
    crop : ndarray or None
        The aligned crop, if this frame gave a reliable observation of the face.
    is_pending : bool
        Whether the track is new and matches a person, but too few frames have agreed on the name.
    """

    track: int = 0
    crop: ImageArray | None = None
    is_pending: bool = False

    def __repr__(self) -> str:
        return f"TrackedFace(track={self.track}, {self._format_fields()})"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON fields of an `Identity`, and `track`."""
        return super().to_dict() | {"track": self.track}


@dataclass(frozen=True, eq=False)
class FaceObservation:
    """A localized and described face in one frame."""

    face: Face
    crop: ImageArray
    descriptor: FloatArray
    time: float
    is_reliable: bool  # it passes the detection threshold; weaker ones say little about identity

    @classmethod
    def from_face(cls, image: ImageArray, face: Face, time: float, model: FaceModel) -> Self:
        """Align and describe `face` in the frame `image`."""
        crop = model.align_face(image, face)
        is_reliable = face.score >= model.thresholds.detection_score
        return cls(face, crop, model.compute_descriptors([crop])[0], time, is_reliable)

    @property
    def is_small(self) -> bool:
        return self.face.box[2] < MIN_RELIABLE_WIDTH_PX


class Track:
    """A face over time, initialized from a reliable observation."""

    def __init__(
        self, track_id: int, observation: FaceObservation, thresholds: ModelThresholds
    ) -> None:
        self.track_id = track_id
        self.name: str | None = None
        # The mean is not normalized, so its scores are means of the observations' scores, and an
        # impostor's do not grow with the track length.
        self.mean_descriptor = observation.descriptor
        self.hit_count = 0  # reliable observations at this position, including replaced tracks'
        self.is_confirmed = False  # whether any observation rules out a false positive
        self._thresholds, self._start_time = thresholds, observation.time
        self._score_std = thresholds.impostor_prior.base_std
        self._history: deque[FaceObservation] = deque()  # recent reliable observations
        self._observation_count, self._deficit_cusum = 0, 0.0
        self._dropped_name: str | None = None
        self._candidate_name: str | None = None
        self._vote_margins: list[float] = []  # of the observations that matched the candidate
        self._rival_scores: dict[str, float] = {}
        self.add_observation(observation)

    @property
    def is_stable(self) -> bool:
        """Whether the tracked patch has barely changed since the last observation."""
        return self._decorrelation < MAX_STABLE_DECORRELATION

    def add_observation(self, observation: FaceObservation) -> None:
        """Update the position and, if `observation` is reliable, the appearance model."""
        self.last_observation, self.face, self.is_visible = observation, observation.face, True
        self._decorrelation = 0.0  # sum of 1 − NCC over the frames since `last_observation`
        self.is_confirmed |= observation.face.score >= self._thresholds.confident_score
        if not observation.is_reliable:
            return
        self._observation_count += 1
        self.hit_count += 1
        window_size = min(self._observation_count, MEAN_WINDOW_SIZE)
        innovation = observation.descriptor - self.mean_descriptor
        self.mean_descriptor = self.mean_descriptor + innovation / window_size
        self._history.append(observation)
        while observation.time - self._history[0].time > HISTORY_DURATION_S:
            self._history.popleft()

    def predict_position(self, previous: ImageArray, current: ImageArray) -> None:
        """Move the face by median flow, or mark the track as not visible if that fails."""
        if (result := track_median_flow(self.face, previous, current)) is None:
            self.is_visible, self._decorrelation = False, math.inf
        else:
            self.face, correlation = result
            self._decorrelation = self._decorrelation + 1 - correlation

    def can_coast(self, time: float) -> bool:
        """Return whether the track may stay visible at `time` without a reliable observation."""
        end_time = self.last_observation.time if self.is_stable else time
        max_duration_s = min(COASTING_S_PER_HIT * self.hit_count, MAX_COASTING_S)
        return end_time - self._history[-1].time <= max_duration_s

    def is_appearance_match(self, observation: FaceObservation) -> bool:
        """Return whether `observation` is within the motion gate and has this track's appearance.

        During a dissolve, consecutive frames match although the person changes. A frontal face
        must then also match older observations.
        """
        if not self._is_within_gate(observation):
            return False
        recent = normalize_rows(self.mean_descriptor), self.last_observation.descriptor
        loose_similarity = self._thresholds.loose_track_similarity
        strict_similarity = self._thresholds.strict_track_similarity
        min_similarity = loose_similarity if observation.is_small else strict_similarity
        if max(observation.descriptor @ reference for reference in recent) < min_similarity:
            return False
        is_frontal = observation.face.score >= self._thresholds.frontal_score
        return not (is_frontal and self._is_dissolve_to_other_face(observation))

    def is_position_match(self, observation: FaceObservation) -> bool:
        """Return whether a small face may continue this track, if unnamed, by position alone."""
        return (
            observation.is_small
            and self.name is None
            and observation.time - self.last_observation.time <= TRANSITION_DURATION_S
            and self._is_within_gate(observation)
        )

    def is_blurred_match(self, observation: FaceObservation) -> bool:
        """Return whether blur can explain a mismatch of `observation` at this track's position."""
        is_frontal = observation.face.score >= self._thresholds.frontal_score
        ratio = FRONTAL_BLUR_SHARPNESS_RATIO if is_frontal else BLUR_SHARPNESS_RATIO
        return (
            self.is_visible
            and observation.time - self.last_observation.time <= MAX_BLUR_DURATION_S
            and is_same_position(self.face, observation.face)
            and compute_sharpness(observation.crop)
            < ratio * compute_sharpness(self._history[0].crop)
        )

    def update_identity(
        self, snapshot: GallerySnapshot, identity: Identity, time: float
    ) -> TrackedFace:
        """Update the name from the `identity` of `mean_descriptor`; return the result at `time`."""
        if self.name not in snapshot.names:
            self.name = None
        crop = None
        if self.last_observation.time == time and self.last_observation.is_reliable:
            self._verify_name(snapshot, identity)
            self._acquire_name(snapshot, identity)
            crop = self.last_observation.crop
        is_pending = self._candidate_name is not None and self._observation_count < MIN_VOTE_COUNT
        return TrackedFace(
            self.face, self.name, identity.nearest, identity.score, self.track_id, crop, is_pending
        )

    def yield_name(self, rival: Identity) -> None:
        """Drop the name that `rival` has in the same frame, until this track exceeds its score."""
        if rival.name is not None and rival.score is not None:
            self.name, self._rival_scores[rival.name] = None, rival.score

    def _is_within_gate(self, observation: FaceObservation) -> bool:
        radius = 1 + MAX_SPEED_WIDTHS_PER_S * (observation.time - self.last_observation.time)
        return compute_center_distance(self.face, observation.face) <= radius

    def _is_dissolve_to_other_face(self, observation: FaceObservation) -> bool:
        """Return whether `observation` mismatches the older ones, and blends connect them."""
        history, start_time = list(self._history), observation.time - TRANSITION_DURATION_S
        older = [item for item in history if item.time <= start_time] or history[:1]
        older_mean = normalize_rows(np.sum([item.descriptor for item in older], axis=0))
        if observation.descriptor @ older_mean >= self._thresholds.loose_track_similarity:
            return False
        return _is_linear_blend([item.crop for item in (*history[len(older) - 1 :], observation)])

    def _verify_name(self, snapshot: GallerySnapshot, identity: Identity) -> None:
        """Drop the name on a CUSUM of the score deficit, an identity switch or a better match."""
        if self.name is None:
            return
        template = snapshot.templates.vectors[snapshot.names.index(self.name)]
        deficit = -self._compute_margin(snapshot, self.name)
        self._deficit_cusum = max(0, self._deficit_cusum + deficit)
        rival_lead = ((identity.score or 0) - self.mean_descriptor @ template) / self._score_std
        if (
            (deficit > 0 and self._is_identity_switch_likely(template, deficit))
            or self._deficit_cusum > MAX_DEFICIT_CUSUM
            or rival_lead > SWITCH_MARGIN
        ):
            self.name, self._dropped_name = None, self.name

    def _acquire_name(self, snapshot: GallerySnapshot, identity: Identity) -> None:
        """Assign the name that the mean matches, once several observations have matched it too."""
        candidate = identity.name if self.name is None else None
        if candidate is not None and (identity.score or 0) <= self._rival_scores.get(candidate, 0):
            candidate = None
        if candidate != self._candidate_name:
            self._candidate_name, self._vote_margins = candidate, []
        if candidate is None:
            return
        margin = self._compute_margin(snapshot, candidate)
        if margin >= (REGAIN_MARGIN if candidate == self._dropped_name else 0):
            self._vote_margins.append(margin)
        is_clear = sum(self._vote_margins) >= CLEAR_VOTE_MARGIN_SUM
        if len(self._vote_margins) >= (MIN_CLEAR_VOTE_COUNT if is_clear else MIN_VOTE_COUNT):
            self.name, self._candidate_name, self._deficit_cusum = candidate, None, 0

    def _compute_margin(self, snapshot: GallerySnapshot, name: str) -> float:
        """Return the last observation's score for `name`, minus the track's threshold, in stds."""
        index = snapshot.names.index(name)
        score = self.last_observation.descriptor @ snapshot.templates.vectors[index]
        threshold = snapshot.compute_thresholds(self.mean_descriptor)[index]
        return float(score - threshold) / self._score_std

    def _is_identity_switch_likely(self, template: FloatArray, deficit: float) -> bool:
        """A new track may have started on a blend of two faces; an old one may have drifted."""
        if self.last_observation.time - self._start_time < TRANSITION_DURATION_S:
            return deficit > MAX_EARLY_DEFICIT
        scores = [float(item.descriptor @ template) for item in self._history]
        is_confident = self.last_observation.face.score >= self._thresholds.confident_score
        return is_confident and scores[-1] < SCORE_COLLAPSE_RATIO * max(scores)


def _is_linear_blend(crops: list[ImageArray]) -> bool:
    """Return whether `crops` lie near one line in pixel space, as blends of two images do."""
    rows = np.array([get_inner_region(crop).ravel() for crop in crops], np.float32)
    rows -= rows.mean(axis=0)
    variances = np.linalg.eigvalsh(rows @ rows.T)
    return bool(variances[-1] >= MIN_BLEND_VARIANCE_FRACTION * variances.sum())


def compute_center_distance(first: Face, second: Face) -> float:
    """Return the distance between the centers of two faces, in widths of the larger one."""
    centers = [(x + width / 2, y + height / 2) for x, y, width, height in (first.box, second.box)]
    return math.dist(*centers) / max(first.box[2], second.box[2])


def is_same_position(first: Face, second: Face) -> bool:
    """Return whether two boxes are too close to be two faces."""
    return compute_center_distance(first, second) <= SAME_POSITION_RADIUS_WIDTHS
