"""Completing the residual where the background is never uncovered, so that it says little.

A dancer who spins on the spot is partly in the background model, and is found by trajectories.
A distant ship is too slow for those too, but the edges at which it has a residual outline it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, ImageArray
from visionsub.media.image_ops import Size
from visionsub.motion.blobs import Blob, find_blobs
from visionsub.motion.fixed_camera.foreground import detect_foreground
from visionsub.motion.fixed_camera.rest import PatchMotion
from visionsub.motion.fixed_camera.splitting import count_whole_objects
from visionsub.motion.fixed_camera.subspace import BackgroundSubspace
from visionsub.motion.working_frame import WorkingFrame

MIN_RESTLESS_FRACTION = 0.01  # of the frame, in one piece; trajectories miss a smaller object
MIN_LINGERING_FRACTION = 0.04  # of an object's mask over time, that lies on unknown background
MAX_FRAME_INTERVAL_S = 0.2  # corners cannot be tracked over a longer one
MIN_TRAFFIC_OBJECTS = 3
VOTING_FRAMES = 10
MIN_CREEPING_FRACTION = 0.5  # of a residual blob, that lies in a creeping region
MIN_REPLACED_FRACTION = 0.1  # of a residual blob, that lies on such an object


@dataclass(frozen=True, eq=False)
class UnknownRegions:
    """The parts of the view that have not been at rest.

    Attributes
    ----------
    is_restless : ndarray of shape (height, width), or None
        Where something always moves; None if that is too small to be an object with many tracks.
    creeping : list of Blob
        Where something always moves very slowly.
    """

    is_restless: BoolArray | None = None
    creeping: list[Blob] = field(default_factory=list)

    @classmethod
    def from_samples(cls, samples: Sequence[ImageArray], motion: PatchMotion) -> Self:
        lag = len(samples) // 2
        pairs = [(samples[i][0], samples[i + lag][0]) for i in range(0, len(samples) - lag, 2)]
        is_creeping = motion.find_creeping_patches(PatchMotion.from_pairs(pairs))
        is_restless = motion.find_restless_patches()
        is_large = find_blobs(is_restless.view(np.uint8), MIN_RESTLESS_FRACTION * is_restless.size)
        return cls(is_restless if is_large else None, find_blobs(is_creeping.view(np.uint8), 1))


def find_lingering_objects(
    frames: Sequence[WorkingFrame], size: Size, model: BackgroundSubspace, is_unknown: BoolArray
) -> list[list[Blob]]:
    """Return, for each frame, the masks of the objects that trajectories find on `is_unknown`.

    Dense traffic never uncovers the road either, but trajectories would see it as one object.
    A cloud's shadow leaves no residual, but misleads the tracker.
    """
    is_too_sparse = frames[-1].time - frames[0].time > MAX_FRAME_INTERVAL_S * len(frames)
    if is_too_sparse or not _shows_one_body(frames, model, is_unknown):
        return [[] for _ in frames]
    # Imported on demand: it loads SciPy, and most fixed views have no unknown background.
    from visionsub.motion.moving_camera import analyze_trajectories

    instances = [e.instances for e in analyze_trajectories(frames, size, count(1), None)]
    areas, unknown_areas = Counter[int](), Counter[int]()
    for instance in chain(*instances):
        areas[instance.key] += instance.blob.area
        unknown_areas[instance.key] += instance.blob.count_overlap(is_unknown)
    keys = {key for key in areas if unknown_areas[key] > MIN_LINGERING_FRACTION * areas[key]}
    return [[instance.blob for instance in frame if instance.key in keys] for frame in instances]


def fuse_blobs(
    residual: list[Blob], lingering: list[Blob], creeping: list[Blob], shape: tuple[int, ...]
) -> list[Blob]:
    """Unite the `residual` blobs in a `creeping` region; replace those on a `lingering` one."""
    for region in creeping:
        parts, residual = _partition_by_overlap(residual, [region], shape, MIN_CREEPING_FRACTION)
        residual += [Blob.from_union(parts).fill_convex_hull()] if parts else []
    if lingering:
        residual = (
            lingering + _partition_by_overlap(residual, lingering, shape, MIN_REPLACED_FRACTION)[1]
        )
    return residual


def _partition_by_overlap(
    blobs: list[Blob], regions: list[Blob], shape: tuple[int, ...], min_fraction: float
) -> tuple[list[Blob], list[Blob]]:
    is_inside = np.zeros(shape, bool)
    for region in regions:
        region.paint(is_inside)
    inside = [blob for blob in blobs if blob.count_overlap(is_inside) >= min_fraction * blob.area]
    return inside, [blob for blob in blobs if blob not in inside]


def _shows_one_body(
    frames: Sequence[WorkingFrame], model: BackgroundSubspace, is_unknown: BoolArray
) -> bool:
    """Return whether `is_unknown` mostly has a residual, but not one of several whole objects."""
    votes = []
    for frame in frames[:: 1 + len(frames) // VOTING_FRAMES]:
        blobs = detect_foreground(frame.planes, model.project_frame(frame.planes))
        blobs = [blob for blob in blobs if blob.count_overlap(is_unknown)]
        votes.append(bool(blobs) and sum(map(count_whole_objects, blobs)) < MIN_TRAFFIC_OBJECTS)
    return 2 * sum(votes) > len(votes)
