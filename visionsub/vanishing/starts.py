"""Initial hypotheses for the joint fit, from the strongest vanishing points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, tee
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from visionsub.arrays import FloatArray
from visionsub.engine.consensus import RansacResult
from visionsub.engine.subspace import normalize_rows
from visionsub.vanishing.azimuths import vote_for_azimuths
from visionsub.vanishing.candidates import generate_candidates
from visionsub.vanishing.hypotheses import Hypotheses, stack_intrinsics
from visionsub.vanishing.lines import EPSILON, Lines, compute_cross_product
from visionsub.vanishing.manhattan import find_manhattan_frames
from visionsub.vanishing.priors import CameraPrior

AXIS_CANDIDATE_COUNT = 4  # one of these strongest points is nearly always a Manhattan axis
VERTICAL_CANDIDATE_COUNT = 2  # a roof or a receding road may have more support than the vertical
MIN_VERTICAL_LINE_COSINE = 0.85  # 32° from the direction that the prior takes as up
MANHATTAN_FRAME_COUNT = 12
SHIFT_GRID_DIAGONALS = np.linspace(-0.3, 0.3, 41)
SUPPORT_PER_NAT_DIAGONALS = 0.05  # the length of inliers that adds about 1 to the log likelihood


class Cameras(NamedTuple):
    """Hypotheses that lack their horizontal directions."""

    up_vectors: FloatArray  # (h, 3)
    intrinsics: FloatArray  # (h, 3)


@dataclass(frozen=True, eq=False)
class StartGenerator:
    """Proposes hypotheses with the distortion `k`, from one set of RANSAC candidates."""

    lines: Lines
    prior: CameraPrior
    rng: Generator
    k: float = 0.0

    def propose_manhattan(self, count: int, axis_count: int = AXIS_CANDIDATE_COUNT) -> Hypotheses:
        """Return the best Manhattan frames, without oblique directions."""
        axes = self.find_axes(axis_count)
        frames, focals = find_manhattan_frames(self._undistorted, axes, self.prior, count)
        return Hypotheses.from_prior(self.prior, frames, stack_intrinsics(focals, 0, self.k))

    def propose_centered(self, count: int) -> Hypotheses:
        """Return the best cameras from Manhattan frames, vertical points and horizontal points."""
        manhattan = self.propose_manhattan(MANHATTAN_FRAME_COUNT)
        proposals = (
            Cameras(manhattan.frames[:, 0], manhattan.intrinsics),
            self._propose_from_verticals(),
            self._propose_from_horizontals(),
        )
        cameras = Cameras(*map(np.concatenate, zip(*proposals, strict=True)))
        return self._select(cameras, self.prior, count)

    def propose_shifted(self, count: int) -> Hypotheses:
        """Return the best level cameras whose principal point is above or below the center."""
        focal = self.prior.focal
        vertical = self._verticals[0] if len(self._verticals) else self.prior.up_vector
        up_vector = normalize_rows(vertical * (1, 1, focal))
        intrinsics = stack_intrinsics(focal, SHIFT_GRID_DIAGONALS, 0)
        cameras = Cameras(np.tile(up_vector, (len(intrinsics), 1)), intrinsics)
        return self._select(cameras, self.prior.with_shifted_center(), count)

    def find_axes(self, count: int = AXIS_CANDIDATE_COUNT) -> FloatArray:
        """Return at most `count` vanishing points with the most support, as rows."""
        (candidates,) = tee(self._axis_candidates, 1)
        return _stack_points(candidates, count)

    @cached_property
    def _axis_candidates(self) -> Iterator[RansacResult]:
        """A buffered iterator: each candidate is fitted once, when it is first needed."""
        return tee(generate_candidates(self._undistorted, self.rng), 1)[0]

    @cached_property
    def _verticals(self) -> FloatArray:
        cosines = np.abs(self.prior.up_vector[:2] @ self.lines.bisectors[:2])
        lines = self._undistorted.take(np.flatnonzero(cosines > MIN_VERTICAL_LINE_COSINE))
        return _stack_points(generate_candidates(lines, self.rng), VERTICAL_CANDIDATE_COUNT)

    @cached_property
    def _undistorted(self) -> Lines:
        return self.lines.with_distortion(self.k)

    def _propose_from_verticals(self) -> Cameras:
        """With the vertical point fixed, each focal length gives another horizon."""
        focals = self.prior.focal_grid
        scales = np.column_stack([np.ones((len(focals), 2)), focals])
        up_vectors = normalize_rows(self._verticals[:, None] * scales).reshape(-1, 3)
        focals = np.tile(focals, len(self._verticals))
        return Cameras(up_vectors, stack_intrinsics(focals, 0, self.k))

    def _propose_from_horizontals(self) -> Cameras:
        """A scene without verticals, such as a road, has a level horizon through one point."""
        directions = self.find_axes() * (1, 1, self.prior.focal)
        up_vectors = compute_cross_product(directions, self.prior.tilt_axes[0]) + EPSILON
        focals = np.full(len(directions), self.prior.focal)
        return Cameras(normalize_rows(up_vectors), stack_intrinsics(focals, 0, self.k))

    def _select(self, cameras: Cameras, prior: CameraPrior, count: int) -> Hypotheses:
        frames, azimuths, support = vote_for_azimuths(self.lines, *cameras)
        hypotheses = Hypotheses.from_prior(prior, frames, cameras.intrinsics, azimuths)
        scores = support / SUPPORT_PER_NAT_DIAGONALS + hypotheses.compute_log_priors()
        return hypotheses.select_diverse(scores, count)


def _stack_points(candidates: Iterator[RansacResult], count: int) -> FloatArray:
    return np.reshape([candidate.model for candidate in islice(candidates, count)], (-1, 3))
