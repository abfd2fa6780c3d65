"""Tracking by detection, with median flow prediction and association by appearance."""

import math
from dataclasses import replace
from itertools import count
from numbers import Real

import numpy as np

from visionsub.arrays import ImageArray
from visionsub.engine.threads import use_single_blas_thread
from visionsub.errors import ParameterError
from visionsub.faces.detection import check_min_size, detect_in_pixels
from visionsub.faces.geometry import Face
from visionsub.faces.recognition import GallerySnapshot
from visionsub.faces.tracking.change_detection import ChangeDetector, Region
from visionsub.faces.tracking.track import (
    HISTORY_DURATION_S,
    FaceObservation,
    Track,
    TrackedFace,
    compute_center_distance,
    is_same_position,
)
from visionsub.media.image_ops import get_image_size, to_gray
from visionsub.media.photo import ImageSource, read_photo

DETECTION_INTERVAL_S = 0.25  # the maximum latency of a new face
# The default `min_size` grows with the square root of the frame's longer side.
REFERENCE_MIN_SIZE_PX, REFERENCE_SIDE_PX = 40, 640
STABLE_REFINEMENTS_PER_FRAME = 3  # each takes about 4 ms


class FaceTracker:
    """Track and identify the faces in consecutive frames.

    Parameters
    ----------
    roster : GallerySnapshot
        The result of `Gallery.roster`. The attribute may be replaced between frames by another
        snapshot with the same model.
    min_size : float, optional
        Width in pixels of the smallest face to search for. Defaults to 40 at 640 × 480, and to 57
        at 1280 × 720.
    """

    def __init__(self, roster: GallerySnapshot, min_size: float | None = None) -> None:
        if not isinstance(roster, GallerySnapshot):
            raise ParameterError(f"roster={roster!r} must be the result of Gallery.roster()")
        check_min_size(min_size)
        self.roster, self.min_size = roster, min_size
        self._tracks: list[Track] = []  # oldest first
        self._track_ids = count()
        self._previous_gray = np.zeros((1, 1), np.uint8)
        self._change_detector = ChangeDetector(self._previous_gray)
        self._time = self._detection_time = -math.inf

    @use_single_blas_thread()
    def update(self, picture: ImageSource, time: float) -> list[TrackedFace]:
        """Process the next frame.

        Parameters
        ----------
        picture : array, path, Photo, bytes or file object
            The frame.
        time : float
            Its time in seconds, which must increase from call to call.

        Returns
        -------
        list of TrackedFace
            The visible faces, by ascending track ID.
        """
        if not (isinstance(time, Real) and time > self._time):
            raise ParameterError(
                f"time={time!r} must be a number of seconds after {self._time}; "
                "pass frames in order"
            )
        image = read_photo(picture, grey=not self.roster.model.needs_color).pixels
        gray, self._time = to_gray(image).copy(), time
        self._tracks = [
            track
            for track in self._tracks
            if time - track.last_observation.time <= HISTORY_DURATION_S
        ]
        needs_detection = self._update_visible_tracks(image, gray)
        default_min_size = REFERENCE_MIN_SIZE_PX * math.sqrt(max(gray.shape) / REFERENCE_SIDE_PX)
        min_size = self.min_size or default_min_size
        if region := self._select_search_region(gray, min_size, needs_detection):
            self._run_detection(image, gray, region, min_size)
        self._previous_gray = gray
        return self._identify_tracks()

    @property
    def _visible_tracks(self) -> list[Track]:
        return [track for track in self._tracks if track.is_visible]

    def _update_visible_tracks(self, image: ImageArray, gray: ImageArray) -> bool:
        """Predict and refine the tracks; return whether one was lost, or is named and unstable."""
        if not (tracks := self._visible_tracks):
            return False
        for track in tracks:
            track.predict_position(self._previous_gray, gray)
        selected, model = _select_tracks_to_refine(tracks), self.roster.model
        faces = model.refine_faces(image, [track.face for track in selected])
        for track, face in zip(selected, faces, strict=True):
            if face is not None and track.last_observation.time < self._time:
                self._verify_track(track, FaceObservation.from_face(image, face, self._time, model))
        needs_detection = any(
            not track.is_visible or (track.name and not track.is_stable) for track in tracks
        )
        for track in tracks:
            track.is_visible &= track.can_coast(self._time)
        return needs_detection

    def _verify_track(self, track: Track, observation: FaceObservation) -> None:
        """Hide `track` if the face at its position is another track's, or reliably not its own."""
        candidates = [other for other in self._tracks if other is track or not other.is_visible]
        match = _associate_observation(observation, candidates)
        if match is None and track.is_blurred_match(observation):
            track.face = observation.face
        elif match is not track and (match is not None or observation.is_reliable):
            track.is_visible = False

    def _select_search_region(
        self, gray: ImageArray, min_size: float, needs_detection: bool
    ) -> Region | None:
        """Search the whole frame periodically and, while no face is visible, where it changes."""
        if needs_detection or self._time - self._detection_time >= DETECTION_INTERVAL_S:
            return 0, 0, *get_image_size(gray)
        if self._visible_tracks:
            return None
        return self._change_detector.select_search_region(gray, min_size)

    def _run_detection(
        self, image: ImageArray, gray: ImageArray, region: Region, min_size: float
    ) -> None:
        (x1, y1, x2, y2), size, model = region, get_image_size(gray), self.roster.model
        if region == (0, 0, *size):
            self._change_detector, self._detection_time = ChangeDetector(gray), self._time
        stable_faces = [track.face for track in self._visible_tracks if track.is_stable]
        for detection in detect_in_pixels(image[y1:y2, x1:x2], min_size, model):
            x, y, width, height = detection.box
            landmarks = detection.landmarks + np.array([x1, y1])
            face = Face((x + x1, y + y1, width, height), landmarks, detection.score, size)
            if not any(is_same_position(face, other) for other in stable_faces):
                self._add_detection(FaceObservation.from_face(image, face, self._time, model))

    def _add_detection(self, observation: FaceObservation) -> None:
        """Assign a detection to an unmatched or new track, and hide the others at its position."""
        unmatched = [track for track in self._tracks if track.last_observation.time < self._time]
        if (match := _associate_observation(observation, unmatched)) is None:
            if any(track.is_blurred_match(observation) for track in unmatched):
                return
            match = Track(next(self._track_ids), observation, self.roster.model.thresholds)
            self._tracks.append(match)
        for track in unmatched:
            if track is not match and is_same_position(track.face, observation.face):
                track.is_visible, match.hit_count = False, max(match.hit_count, track.hit_count)

    def _identify_tracks(self) -> list[TrackedFace]:
        if not (tracks := self._visible_tracks):
            return []
        means = np.stack([track.mean_descriptor for track in tracks])
        identities = self.roster.assign_identities([track.face for track in tracks], means)
        faces = [
            track.update_identity(self.roster, identity, self._time)
            for track, identity in zip(tracks, identities, strict=True)
        ]
        for index, rival_index in self.roster.find_name_conflicts(faces, means).items():
            tracks[index].yield_name(faces[rival_index])
            faces[index] = replace(faces[index], name=None)
        pairs = zip(tracks, faces, strict=True)
        return [face for track, face in pairs if track.is_confirmed or track.name]


def _select_tracks_to_refine(tracks: list[Track]) -> list[Track]:
    """Select all unstable tracks, and the stable ones in round-robin order."""
    stalest_first = sorted(tracks, key=lambda track: track.last_observation.time)
    return [
        track
        for index, track in enumerate(stalest_first)
        if index < STABLE_REFINEMENTS_PER_FRAME or not track.is_stable
    ]


def _associate_observation(observation: FaceObservation, tracks: list[Track]) -> Track | None:
    """Add `observation` to the oldest appearance match, or else to the nearest position match.

    So a face that got a new track while it was blurred or turned returns to its original one.
    """
    nearest = min(
        (track for track in tracks if track.is_position_match(observation)),
        key=lambda track: compute_center_distance(track.face, observation.face),
        default=None,
    )
    match = next((track for track in tracks if track.is_appearance_match(observation)), nearest)
    if match is not None:
        match.add_observation(observation)
    return match
