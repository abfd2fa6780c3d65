"""The plane-plus-parallax model of a static scene's flow under a moving camera.

In step t, the track at z with inverse depth γ moves by

    aₜ + bₜz + cₜz̄ + dₜz² + eₜzz̄ + γ(fₜ + gₜz).

The first five terms are the flow of a plane, which covers any pan, roll and zoom. The last is
parallax along the lines through the epipole. Because a track has one γ for several steps, the paths
that a static point can take from z form an affine subspace of dimension one. The model is bilinear,
and is fitted by alternating least squares (ALS) with IRLS weights.

References
----------
M. Irani and P. Anandan, "A unified approach to moving object detection in 2D and 3D scenes",
IEEE TPAMI 20(6), 1998.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.engine.least_squares import (
    InexactArray,
    compute_irls_weights,
    predict_targets,
    solve_irls,
    solve_weighted_least_squares,
)
from visionsub.motion.objects.window import TrackWindow

FLOW_NOISE_PX = 0.1  # of one step of a good track
SAMPLE_TRACKS = 400  # enough to fit one step
MIN_TRACKS = 20  # with fewer, parallax would explain any flow
CONSTANT_DEPTH_STEPS = 8  # over which a point's inverse depth is assumed constant
INVERSE_DEPTH_TOLERANCE = 0.2  # relative change within those steps, as the camera approaches
INVERSE_DEPTH_QUANTILES = (0.03, 0.5, 0.97)  # the fitted tracks' robust minimum, median and maximum
INVERSE_DEPTH_MARGIN = 1.0  # beyond that range, as a fraction of its distance from the median
TRIAL_ITERATIONS, FINAL_ITERATIONS = 3, 9  # of ALS: from each initialization, then from the best
DEFORMATION_SCALE_PER_PX = 0.007  # of flow per frame, because a faster pan deforms the flow more
DEFORMATION_SCALE_RANGE = (0.01, 0.1)
EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class ResidualFlow:
    """The flow that the background model does not explain."""

    flow: InexactArray  # (n_steps, n_tracks)
    parallax: FloatArray  # (n_steps, n_tracks), the magnitude of the parallax that was subtracted
    noise: FloatArray  # (n_steps, 1), the median residual of the fitted tracks


class _AlsState(NamedTuple):
    plane: InexactArray
    epipole: InexactArray
    inverse_depths: FloatArray
    residuals: InexactArray


@dataclass(frozen=True, eq=False)
class PlaneParallaxModel:
    """The flow of a static scene over a few steps. Its methods take (n_steps, n_tracks) arrays."""

    deformation_scale: float  # see `_build_planar_basis`
    plane: InexactArray  # (n_steps, 5)
    epipole: InexactArray  # (n_steps, 2)
    inverse_depths: FloatArray  # of the fitted tracks
    residuals: FloatArray  # of their active steps, in pixels

    @classmethod
    def fit(cls, points: InexactArray, flow: InexactArray, is_active: BoolArray) -> Self:
        """Run ALS from a lateral and from a forward camera translation, and keep the better fit."""
        speed = np.median(np.abs(flow[is_active]))
        scale = float(np.clip(DEFORMATION_SCALE_PER_PX * speed, *DEFORMATION_SCALE_RANGE))
        basis, weights = _build_planar_basis(points, scale), is_active.astype(np.float32)
        plane = solve_irls(basis, flow, weights, FLOW_NOISE_PX, 2)
        off_plane_flow = (flow - predict_targets(basis, plane)) * weights
        lateral_field = np.full_like(points, _compute_dominant_axis(off_plane_flow.sum(axis=0)))
        runs = [
            _iterate_als(basis, flow, weights, off_plane_flow, field)
            for field in (lateral_field, points)
        ]
        trials = [_advance_als(run, TRIAL_ITERATIONS).residuals[is_active] for run in runs]
        best = np.argmin([np.log(np.abs(residuals) + FLOW_NOISE_PX).sum() for residuals in trials])
        plane, epipole, inverse_depths, residuals = _advance_als(runs[best], FINAL_ITERATIONS)
        return cls(scale, plane, epipole, inverse_depths, np.abs(residuals[is_active]))

    def decompose_flow(
        self, points: InexactArray, flow: InexactArray, is_active: BoolArray
    ) -> tuple[InexactArray, InexactArray]:
        """Return the residual flow and the parallax, at each track's best inverse depth.

        Inverse depth is clipped to about the fitted range. Otherwise the epipole of a fixed camera
        would explain any car that heads toward it.
        """
        basis = _build_planar_basis(points, self.deformation_scale)
        off_plane_flow = (flow - predict_targets(basis, self.plane)) * is_active
        field = predict_targets(basis[..., :2], self.epipole) * is_active
        low, median, high = np.quantile(self.inverse_depths, INVERSE_DEPTH_QUANTILES)
        low -= INVERSE_DEPTH_MARGIN * (median - low)
        high += INVERSE_DEPTH_MARGIN * (high - median)
        inverse_depths = _solve_inverse_depths(off_plane_flow, field).clip(low, high)
        tolerance = INVERSE_DEPTH_TOLERANCE * np.abs(inverse_depths)
        per_step = _solve_inverse_depths(off_plane_flow[None], field[None])
        parallax = per_step.clip(inverse_depths - tolerance, inverse_depths + tolerance) * field
        return off_plane_flow - parallax, parallax


def subtract_background_flow(
    window: TrackWindow, is_background: BoolArray, rng: Generator
) -> ResidualFlow:
    """Fit the model to the `is_background` tracks, and subtract its flow from all tracks."""
    flow, parallax = np.zeros_like(window.flow), np.zeros(window.flow.shape, np.float32)
    noise = np.zeros((window.step_count, 1), np.float32)
    block_count = max(1, round(window.step_count / CONSTANT_DEPTH_STEPS))
    for steps in np.array_split(np.arange(window.step_count), block_count):
        active = np.flatnonzero(window.is_active[steps].any(axis=0))
        background = active[is_background[active]]
        candidates = background if len(background) >= MIN_TRACKS else active
        if len(candidates) >= MIN_TRACKS:
            sample = rng.permutation(candidates)[:SAMPLE_TRACKS]
            model = PlaneParallaxModel.fit(*_gather_observations(window, steps, sample))
            residuals, shifts = model.decompose_flow(*_gather_observations(window, steps, active))
            block = np.ix_(steps, active)
            flow[block], parallax[block] = residuals, np.abs(shifts)
            noise[steps] = np.median(model.residuals)
    return ResidualFlow(flow, parallax, noise)


def estimate_dominant_flow(window: TrackWindow, rng: Generator) -> InexactArray:
    """Return the (n_steps, n_tracks) flow of the dominant affine motion, fitted by IRLS."""
    order = rng.permutation(len(window.ids))
    active_first = np.argsort(~window.is_active[:, order], axis=1, kind="stable")
    sample = order[active_first[:, :SAMPLE_TRACKS]]
    points, flow, is_active = _gather_observations(window, np.arange(window.step_count), sample)
    weights = is_active.astype(np.float32)
    coefficients = solve_irls(build_affine_basis(points), flow, weights, FLOW_NOISE_PX, 7)
    return predict_affine_flow(window, coefficients)


def predict_affine_flow(window: TrackWindow, coefficients: InexactArray) -> InexactArray:
    """Return the (n_steps, n_tracks) flow for (n_steps, 3) coefficients of the affine basis."""
    translation, similarity, shear = coefficients.T[..., None]
    z = window.normalized_points
    return np.asarray((translation + similarity * z + shear * z.conj()) * window.is_active)


def build_affine_basis(z: InexactArray) -> InexactArray:
    """Stack 1, z and z̄: translation, rotation with scale, and shear."""
    return np.stack([np.ones_like(z), z, z.conj()], axis=-1)


def _build_planar_basis(z: InexactArray, scale: float) -> InexactArray:
    """A small `scale` makes the ridge penalize shear and the quadratic terms more."""
    return np.stack([np.ones_like(z), z, scale * z.conj(), scale * z * z, scale * z * z.conj()], -1)


def _iterate_als(
    basis: InexactArray,
    flow: InexactArray,
    weights: FloatArray,
    off_plane_flow: InexactArray,
    parallax_field: InexactArray,
) -> Iterator[_AlsState]:
    """Yield ALS iterates from initial estimates of `off_plane_flow` and `parallax_field`."""
    residuals = off_plane_flow
    while True:
        inverse_depths = _solve_inverse_depths(off_plane_flow, parallax_field * weights)
        inverse_depths /= inverse_depths.std() + EPSILON
        design = np.concatenate([basis, inverse_depths[:, None] * basis[..., :2]], axis=-1)
        irls_weights = weights * compute_irls_weights(residuals, FLOW_NOISE_PX)
        solution = solve_weighted_least_squares(design, flow, irls_weights)
        plane, epipole = solution[:, :-2], solution[:, -2:]
        off_plane_flow = flow - predict_targets(basis, plane)
        parallax_field = predict_targets(basis[..., :2], epipole)
        residuals = off_plane_flow - inverse_depths * parallax_field
        yield _AlsState(plane, epipole, inverse_depths, residuals)


def _advance_als(iterates: Iterator[_AlsState], iteration_count: int) -> _AlsState:
    return next(islice(iterates, iteration_count - 1, None))


def _gather_observations(
    window: TrackWindow, steps: IntArray, tracks: IntArray
) -> tuple[InexactArray, InexactArray, BoolArray]:
    indices = steps[:, None] * len(window.ids) + tracks
    points = window.normalized_points.take(indices)
    return points, window.flow.take(indices), window.is_active.take(indices)


def _solve_inverse_depths(flow: InexactArray, parallax_field: InexactArray) -> FloatArray:
    """Return the least-squares multiple of `parallax_field` for each track's `flow`."""
    projections = (flow * parallax_field.conj()).real.sum(axis=0)
    return np.asarray(projections / (np.square(np.abs(parallax_field)).sum(axis=0) + EPSILON))


def _compute_dominant_axis(vectors: InexactArray) -> complex:
    """Return the axial mean direction; squaring doubles the angles, so opposite vectors agree."""
    resultant = np.square(vectors / (np.abs(vectors) + 5 * FLOW_NOISE_PX)).sum()
    return complex(np.exp(0.5j * np.angle(resultant)))
