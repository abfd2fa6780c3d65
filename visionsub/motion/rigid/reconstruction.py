"""Projective reconstruction of one rigid body, and the reprojection error of tracks under it.

A body's trajectories, with each point scaled by its projective depth, span a subspace of dimension
four: λx = PX, with a 3×4 camera P per frame and a homogeneous point X per track. In a span of
frames, the epipolar geometry of its two ends gives the points, and linear resection the cameras.

References
----------
R. Hartley and A. Zisserman, "Multiple View Geometry in Computer Vision", 2nd edition, 2004: linear
triangulation and resection.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from visionsub.arrays import BoolArray, FloatArray, IntArray
from visionsub.motion.rigid.two_view import (
    compute_outer_products,
    estimate_projective_depths,
    to_homogeneous,
)

FRAMES_PER_SPAN = 6  # sampled uniformly
SPAN_LENGTH_QUANTILES = (0.1, 0.55)  # of track length: short spans cover more, long ones show more
MAX_SPANS_PER_LENGTH = 8
MIN_TRACKS = 8  # in a span, for the eight-point algorithm
CAMERA_DOF_TRACKS = 5.5  # the eleven unknowns of a camera, at two equations per track
RIDGE = 1e-9  # keeps the equations of a planar or static body solvable
RELATIVE_RIDGE = 1e-14  # of a matrix's trace, to outweigh rounding errors


@dataclass(frozen=True, eq=False)
class TrackSpans:
    """The positions of tracks in several spans of frames. Indexing selects tracks."""

    xy: FloatArray  # (n_spans, n_tracks, FRAMES_PER_SPAN, 2), zero where not `is_visible`
    is_visible: BoolArray  # (n_spans, n_tracks), in all the span's frames

    @classmethod
    def from_tracks(cls, xy: FloatArray, span_frames: IntArray) -> Self:
        """Sample (n_tracks, n_frames, 2) positions at the indices from `select_span_frames`."""
        sampled = xy[:, span_frames].swapaxes(0, 1)
        is_visible = np.asarray(~np.isnan(sampled).any(axis=(2, 3)))
        return cls(np.where(is_visible[..., None, None], sampled, 0), is_visible)

    def __getitem__(self, tracks: BoolArray | IntArray) -> Self:
        return type(self)(self.xy[:, tracks], self.is_visible[:, tracks])


def select_span_frames(xy: FloatArray, max_length: int | None = None) -> IntArray:
    """Return (n_spans, FRAMES_PER_SPAN) frame indices that suit the track lengths in `xy`."""
    track_lengths = np.sum(~np.isnan(xy[..., 0]), axis=1)
    lengths = np.quantile(track_lengths, SPAN_LENGTH_QUANTILES).astype(int)
    spans = []
    for length in np.unique(lengths.clip(2, max_length)):
        last_start = xy.shape[1] - length
        span_count = min(MAX_SPANS_PER_LENGTH, 1 + int(np.ceil(2 * last_start / length)))
        offsets = np.linspace(0, length - 1, FRAMES_PER_SPAN).round()
        spans += [start + offsets for start in np.linspace(0, last_start, span_count).round()]
    return np.array(spans, int)


@dataclass(frozen=True, eq=False)
class RigidMotion:
    """The projective cameras of one body, in each span with enough tracks to estimate them."""

    has_cameras: BoolArray  # (n_spans,)
    center: FloatArray  # (n_fitted, 1, FRAMES_PER_SPAN, 2); cameras act on (xy − center) / scale
    scale: FloatArray  # (n_fitted, 1, 1, 1)
    cameras: FloatArray  # (n_fitted, FRAMES_PER_SPAN, 3, 4)

    @classmethod
    def fit(cls, spans: TrackSpans) -> Self:
        has_cameras = spans.is_visible.sum(axis=1) >= MIN_TRACKS
        is_visible = spans.is_visible[has_cameras, :, None, None]
        counts = is_visible.sum(axis=1, keepdims=True)
        center = spans.xy[has_cameras].sum(axis=1, keepdims=True) / counts
        xy = (spans.xy[has_cameras] - center) * is_visible
        variance = np.sum(xy**2, axis=(1, 2, 3), keepdims=True) / (counts * FRAMES_PER_SPAN)
        scale = np.sqrt(variance) + RIDGE
        xy /= scale
        depths = estimate_projective_depths(xy[:, :, 0], xy[:, :, -1], is_visible[..., 0])
        points = to_homogeneous(np.concatenate([xy[:, :, 0], depths], axis=-1))
        cameras = _resect_cameras(_build_error_forms(xy) * is_visible, points)
        return cls(has_cameras, center, scale, cameras)

    def compute_errors(self, spans: TrackSpans) -> FloatArray:
        """Return each track's mean squared reprojection error; NaN if it is in no fitted span."""
        return self._average_over_spans(self._compute_span_errors(spans), spans)

    def compute_training_errors(self, spans: TrackSpans) -> FloatArray:
        """Return the errors of the fitted tracks, corrected for the cameras' degrees of freedom."""
        counts = spans.is_visible[self.has_cameras].sum(axis=1, keepdims=True)
        errors = self._compute_span_errors(spans) * counts / (counts - CAMERA_DOF_TRACKS)
        return self._average_over_spans(errors, spans)

    def compute_outlier_fractions(self, spans: TrackSpans, threshold: float) -> FloatArray:
        """Return the fraction of each track's spans with a squared error above `threshold`."""
        return self._average_over_spans(1.0 * (self._compute_span_errors(spans) > threshold), spans)

    def _compute_span_errors(self, spans: TrackSpans) -> FloatArray:
        """Return (n_fitted, n_tracks) errors, which are arbitrary where a track is not visible."""
        is_visible = spans.is_visible[self.has_cameras]
        if is_visible.all():
            return self._compute_point_errors(spans.xy[self.has_cameras])
        # Moving each span's visible tracks to the front avoids triangulating the others.
        columns = np.argsort(~is_visible, axis=1, stable=True)[:, : is_visible.sum(axis=1).max()]
        errors = np.zeros(is_visible.shape)
        xy = spans.xy[np.flatnonzero(self.has_cameras)[:, None], columns]
        np.put_along_axis(errors, columns, self._compute_point_errors(xy), axis=1)
        return errors

    def _compute_point_errors(self, xy: FloatArray) -> FloatArray:
        xy = (xy - self.center) / self.scale
        points = _triangulate_points(_build_error_forms(xy), self.cameras)
        projected = _project_points(self.cameras, points)
        residuals = (projected[..., :2] / (projected[..., 2:] + RIDGE) - xy) * self.scale
        return np.asarray(np.einsum("stfc,stfc->st", residuals, residuals) / FRAMES_PER_SPAN)

    def _average_over_spans(self, values: FloatArray, spans: TrackSpans) -> FloatArray:
        is_visible = spans.is_visible[self.has_cameras]
        counts = is_visible.sum(axis=0)
        return np.asarray(values.sum(axis=0, where=is_visible) / np.where(counts, counts, np.nan))


def _build_error_forms(xy: FloatArray) -> FloatArray:
    """Return flat 3×3 matrices C with yᵀCy = |y₁₂ − xy·y₃|², the algebraic error of y = PX."""
    x, y = xy[..., 0], xy[..., 1]
    forms = np.zeros((*x.shape, 9))
    forms[..., 0] = forms[..., 4] = 1
    forms[..., 2] = forms[..., 6] = -x
    forms[..., 5] = forms[..., 7] = -y
    forms[..., 8] = x**2 + y**2
    return forms


def _resect_cameras(forms: FloatArray, points: FloatArray) -> FloatArray:
    n_spans, n_tracks, n_frames, _ = forms.shape
    forms = forms.reshape(n_spans, n_tracks, n_frames * 9)
    gram = (forms.mT @ compute_outer_products(points, points)).reshape(-1, n_frames, 3, 3, 4, 4)
    gram = gram.swapaxes(3, 4).reshape(n_spans, n_frames, 12, 12)
    mean_depth = np.eye(12)[:, -1:]  # because the points are centered
    return _minimize_quadratic_form(gram, mean_depth).reshape(n_spans, n_frames, 3, 4)


def _triangulate_points(forms: FloatArray, cameras: FloatArray) -> FloatArray:
    n_spans, n_tracks, n_frames, _ = forms.shape
    products = cameras[:, :, :, None, :, None] * cameras[:, :, None, :, None, :]
    forms = forms.reshape(n_spans, n_tracks, n_frames * 9)
    gram = (forms @ products.reshape(n_spans, n_frames * 9, 16)).reshape(n_spans, n_tracks, 4, 4)
    return _minimize_quadratic_form(gram, cameras[:, None, :, 2].mean(axis=2)[..., None])


def _minimize_quadratic_form(gram: FloatArray, mean_depth: FloatArray) -> FloatArray:
    """Minimize vᵀGv subject to a mean depth dᵀv of one, which excludes v = 0."""
    ridge = RIDGE + RELATIVE_RIDGE * np.einsum("...ii", gram)[..., None, None]
    vectors = np.linalg.solve(gram + ridge * np.eye(gram.shape[-1]), mean_depth)
    return np.asarray(vectors / (mean_depth.mT @ vectors))[..., 0]


def _project_points(cameras: FloatArray, points: FloatArray) -> FloatArray:
    n_spans, n_frames = cameras.shape[:2]
    projected = points @ cameras.reshape(n_spans, 3 * n_frames, 4).mT
    return projected.reshape(n_spans, points.shape[1], n_frames, 3)
