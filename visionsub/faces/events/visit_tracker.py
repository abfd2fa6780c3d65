"""Grouping face tracks into visits, and debouncing their names."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from visionsub.arrays import FloatArray, ImageArray
from visionsub.engine.subspace import normalize_rows
from visionsub.faces.comparison import compare_faces
from visionsub.faces.geometry import Face
from visionsub.faces.models.protocol import FaceModel
from visionsub.faces.tracking.track import TrackedFace, is_same_position

VISIT_TIMEOUT_S = 5.0  # without the face; longer than a turn of the head or a look at a phone
NAME_DEBOUNCE_S = 0.5  # for which a track must keep a name; longer than most false matches
UNKNOWN_DELAY_S = 1.5  # before a visit is confirmed without a name, so residents start with theirs
MIN_OBSERVATION_COUNT = 3  # of a visit without a name; false detections rarely have as many
REJOIN_FALSE_MATCH_RATE = 1e-4  # of a new track against a visitor who was just hidden
# A track also breaks when its face turns or blurs. The next one then starts at the same position.
MAX_ADJACENT_GAP_S = 1.0  # too short for one person to replace another
ADJACENT_FALSE_MATCH_RATE = 0.02
MAX_FRAGMENT_DURATION_S = 1.0  # an adjacent track this short has too few sharp views to compare
SAMPLE_INTERVAL_S = 0.5  # at most one sample in each, since consecutive frames are near copies
MAX_SAMPLE_COUNT = 5
FULL_QUALITY_WIDTH_PX = 160  # a wider face adds no detail to its crop
MIN_QUALITY_GAIN = 1.1  # over the best frame, to replace it; limits copies and writes


@dataclass(eq=False)
class VisitState:
    """An open visit. Times are those of the frames."""

    start_time: float
    last_seen_time: float
    last_face: Face
    name: str | None = None
    score: float | None = None
    is_confirmed: bool = False
    observation_count: int = 0
    best_view: tuple[ImageArray, TrackedFace] | None = None  # a frame, and the face in it
    _best_quality: float = 0.0
    _samples: dict[int, tuple[float, ImageArray]] = field(default_factory=dict)

    @property
    def crops(self) -> list[ImageArray]:
        """The best aligned crops, for enrollment."""
        return [crop for _, crop in self._samples.values()]

    def add_face(self, face: TrackedFace, pixels: ImageArray, time: float) -> None:
        """Extend the visit, and keep the view if it is among the best."""
        self.last_seen_time, self.last_face = time, face.face
        if face.crop is None or self.name not in (None, face.name):
            return
        self.observation_count += 1
        if self.name is not None and face.score is not None:
            self.score = max(face.score, self.score or face.score)
        quality = face.face.score * min(face.face.box[2], FULL_QUALITY_WIDTH_PX)
        if self.best_view is None or quality > MIN_QUALITY_GAIN * self._best_quality:
            self.best_view, self._best_quality = (pixels.copy(), face), quality
        self._add_sample(int(time / SAMPLE_INTERVAL_S), quality, face.crop)

    def extend_with(self, other: VisitState) -> None:
        """Merge another visit of the same person. A confirmed visit keeps its start time."""
        if other.last_seen_time > self.last_seen_time:
            self.last_seen_time, self.last_face = other.last_seen_time, other.last_face
        if not self.is_confirmed:
            self.start_time = min(self.start_time, other.start_time)
            self.observation_count += other.observation_count
            for index, sample in other._samples.items():
                self._add_sample(index, *sample)
        if self.name is None:
            self.name, self.score = other.name, other.score

    def _add_sample(self, index: int, quality: float, crop: ImageArray) -> None:
        if index not in self._samples or quality > self._samples[index][0]:
            self._samples[index] = quality, crop
        if len(self._samples) > MAX_SAMPLE_COUNT:
            del self._samples[min(self._samples, key=lambda key: self._samples[key][0])]


@dataclass
class _TrackState:
    visit: VisitState
    last_seen_time: float
    name: str | None = None
    name_time: float = 0.0  # since which the track has had `name`
    debounced_name: str | None = None  # applied once, since another process may rename the visit


class VisitTracker:
    """Assigns tracks to visits. A person who is briefly hidden has several tracks and one visit.

    Attributes
    ----------
    visits : list of VisitState
        The open visits, including those that are not confirmed yet.
    """

    def __init__(self, model: FaceModel) -> None:
        self.visits: list[VisitState] = []
        self._model = model
        self._tracks: dict[int, _TrackState] = {}
        self._adjacent_pairs: set[frozenset[VisitState]] = set()  # one began where the other was

    def update(self, faces: Sequence[TrackedFace], pixels: ImageArray, time: float) -> None:
        """Close the expired visits, add the `faces` of the next frame, and confirm new visits."""
        self.visits = [v for v in self.visits if time - v.last_seen_time <= VISIT_TIMEOUT_S]
        self._adjacent_pairs = {pair for pair in self._adjacent_pairs if pair <= set(self.visits)}
        self._tracks = {
            track_id: track
            for track_id, track in self._tracks.items()
            if time - track.last_seen_time <= VISIT_TIMEOUT_S
        }
        for face in faces:
            self._assign_visit(face, time).add_face(face, pixels, time)
        self.confirm_visits(time - UNKNOWN_DELAY_S)

    def confirm_visits(self, max_start_time: float) -> None:
        """Confirm the visits that have a name, and those that started by `max_start_time`."""
        for visit in [visit for visit in self.visits if not visit.is_confirmed]:
            is_due = (
                visit.start_time <= max_start_time
                and visit.observation_count >= MIN_OBSERVATION_COUNT
            )
            if visit.best_view is not None and (visit.name is not None or is_due):
                if (other := self._find_same_visit(visit)) is None:
                    visit.is_confirmed = True
                else:
                    self._merge_visits(visit, other)

    def _assign_visit(self, face: TrackedFace, time: float) -> VisitState:
        if (track := self._tracks.get(face.track)) is None:
            track = self._tracks[face.track] = _TrackState(self._open_visit(face.face, time), time)
        track.last_seen_time = time
        if face.name != track.name:
            track.name, track.name_time = face.name, time
        is_new_name = face.name not in (None, track.debounced_name)
        if is_new_name and time - track.name_time >= NAME_DEBOUNCE_S:
            track.debounced_name = face.name
            if track.visit.name not in (None, face.name):  # the track has passed to another person
                track.visit = self._open_visit(face.face, time)
            if track.visit.name is None:
                track.visit.name, track.visit.score = face.name, face.score
        return track.visit

    def _open_visit(self, face: Face, time: float) -> VisitState:
        visit = VisitState(time, time, face)
        self._adjacent_pairs.update(
            frozenset((visit, other))
            for other in self.visits
            if time - other.last_seen_time <= MAX_ADJACENT_GAP_S
            and is_same_position(face, other.last_face)
        )
        self.visits.append(visit)
        return visit

    def _find_same_visit(self, visit: VisitState) -> VisitState | None:
        """Return another open visit of the same person; those that are confirmed come first."""
        others = [v for v in self.visits if v is not visit and v.best_view is not None]
        others.sort(key=lambda other: not other.is_confirmed)
        return next((other for other in others if self._is_same_visit(visit, other)), None)

    def _is_same_visit(self, visit: VisitState, other: VisitState) -> bool:
        if visit.name is not None and other.name is not None:
            return visit.name == other.name
        is_adjacent = frozenset((visit, other)) in self._adjacent_pairs
        if is_adjacent and visit.name is None:
            if visit.last_seen_time - visit.start_time < MAX_FRAGMENT_DURATION_S:
                return True
            rate = ADJACENT_FALSE_MATCH_RATE
        elif is_adjacent or other.last_seen_time < visit.start_time:
            rate = REJOIN_FALSE_MATCH_RATE
        else:
            return False
        a, b = self._compute_descriptor(visit), self._compute_descriptor(other)
        return compare_faces(a, b, stranger_rate=rate, model=self._model).is_match

    def _compute_descriptor(self, visit: VisitState) -> FloatArray:
        return normalize_rows(self._model.compute_descriptors(visit.crops).sum(axis=0))

    def _merge_visits(self, source: VisitState, target: VisitState) -> None:
        self.visits.remove(source)
        target.extend_with(source)
        self._adjacent_pairs = {
            frozenset(target if visit is source else visit for visit in pair)
            for pair in self._adjacent_pairs
        }
        for track in self._tracks.values():
            if track.visit is source:
                track.visit = target
