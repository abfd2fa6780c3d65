"""Accuracy of vanishing points, focal length, horizon and straightening on the public sets."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets.pinhole import make_rotation
from visionsub.datasets.vanishing_sets import (
    HORIZON_AUC_CUTOFF,
    LabeledView,
    compute_auc,
    compute_direction_errors,
    compute_horizon_error,
    read_views,
)
from visionsub.errors import InputError
from visionsub.media.image_ops import Size, resize_image
from visionsub.media.inputs import find_files
from visionsub.media.photo import read_photo
from visionsub.vanishing import Perspective, detect, from_segments, upright

type Row = tuple[str, object]
type Results = Sequence[tuple[LabeledView, Perspective]]

ROTATIONS = (
    make_rotation(0, 2) @ make_rotation(1, -3) @ make_rotation(2, 2),
    make_rotation(0, -2) @ make_rotation(1, 2) @ make_rotation(2, -3),
)
ZOOM_FACTOR = 1.2  # of the rotated views, so that they contain no padding
PADDING_GRAY_LEVEL, MARGIN_PX, FADE_PX = 128.0, 60, 30  # of the padded views


def main() -> None:
    directory = get_data_directory() / "vanishing"
    yud, ecd, nyu = (read_views(directory / name) for name in ("yud", "ecd", "nyu_vp"))
    for title, rows in [
        ("York Urban, true camera", evaluate_calibrated(yud)),
        ("York Urban, camera unknown", evaluate_uncalibrated(yud)),
        ("Eurasian Cities", evaluate_ecd(ecd)),
        ("NYU-VP, from its segments", evaluate_nyu(nyu)),
        ("Without labels", evaluate_unlabeled(yud, directory / "no_vp")),
    ]:
        print_table([title, "Figure"], rows)


def evaluate_calibrated(views: Sequence[LabeledView]) -> Iterator[Row]:
    results = [(view, detect(view.image_path, *_get_camera_arguments(view))) for view in views]
    yield from _evaluate_manhattan(results)
    test_results = [(view, perspective) for view, perspective in results if view.is_test]
    yield "YUD+ AUC@10, test split", compute_auc(_collect_errors(test_results), 10)


def evaluate_uncalibrated(views: Sequence[LabeledView]) -> Iterator[Row]:
    results = [(view, detect(view.image_path, "estimate")) for view in views]
    yield from _evaluate_manhattan(results)
    true_focal = views[0].intrinsics[0, 0]
    cameras = [perspective.camera for _, perspective in results if perspective.camera]
    estimates = [(c.focal_px, c.focal_sigma_px) for c in cameras if c.focal_px and c.focal_sigma_px]
    errors = np.abs([focal - true_focal for focal, _ in estimates])
    with_nulls = np.append(errors, [np.inf] * (len(views) - len(estimates)))
    yield "Focal length stated, photos", f"{len(estimates)} of {len(views)}"
    yield "Median focal error where stated, %", 100 * np.median(errors) / true_focal
    yield "The same with null as a miss, %", 100 * np.median(with_nulls) / true_focal
    yield (
        "Within twice the stated σ, %",
        100 * np.mean(errors < [2 * sigma for _, sigma in estimates]),
    )


def evaluate_ecd(views: Sequence[LabeledView]) -> Iterator[Row]:
    results = [(view, detect(view.image_path)) for view in views]
    yield from _evaluate_horizons(results)
    tilts = np.array([_measure_tilts_deg(view, perspective) for view, perspective in results])
    yield "Median tilt after `upright`, degrees", np.median(tilts[:, 1])
    yield "The same at the worse side of the output", np.median(tilts.max(axis=1))
    yield "Refused by `upright`, photos", int(np.isinf(tilts[:, 1]).sum())


def evaluate_nyu(views: Sequence[LabeledView]) -> Iterator[Row]:
    results = [
        (view, from_segments(view.segments, view.size, *_get_camera_arguments(view)))
        for view in views
    ]
    for name, is_test in [("validation", False), ("test", True)]:
        errors = _collect_errors(
            [(view, perspective) for view, perspective in results if view.is_test == is_test]
        )
        for cutoff in (5, 10):
            yield f"AUC@{cutoff}, {name} split", compute_auc(errors, cutoff)


def evaluate_unlabeled(views: Sequence[LabeledView], negatives_directory: Path) -> Iterator[Row]:
    has_points = [len(detect(path).points) > 0 for path in find_files(negatives_directory)]
    yield "`no_vp` photos given a point", f"{sum(has_points)} of {len(has_points)}"
    rotated = [_measure_zoomed_repeatability(view) for view in views]
    yield "Frames of two rotated views, median degrees apart", np.median(rotated)
    padded = [_measure_padded_repeatability(view) for view in views]
    yield "The same where both views show the whole photo", np.median(padded)
    enlarged = [_measure_scale_repeatability(view) for view in views]
    yield "Frames at two resolutions, median degrees apart", np.median(enlarged)


def _evaluate_manhattan(results: Results) -> Iterator[Row]:
    errors = _collect_errors(results, 3)
    yield "AUC@5", compute_auc(errors, 5)
    test_results = [(view, perspective) for view, perspective in results if view.is_test]
    yield "AUC@5, test split", compute_auc(_collect_errors(test_results, 3), 5)
    yield "Median error, degrees", np.median(errors)
    yield from _evaluate_horizons(results)


def _evaluate_horizons(results: Results) -> Iterator[Row]:
    errors = [
        compute_horizon_error(perspective.horizon, view.horizon, view.size)
        for view, perspective in results
    ]
    yield "Horizon AUC", compute_auc(errors, HORIZON_AUC_CUTOFF)
    yield "Photos given no point", sum(not len(perspective.points) for _, perspective in results)


def _collect_errors(results: Results, count: int | None = None) -> FloatArray:
    return np.concatenate(
        [
            compute_direction_errors(perspective.points, view.directions[:count], view.intrinsics)
            for view, perspective in results
        ]
    )


def _get_camera_arguments(view: LabeledView) -> tuple[float, FloatArray]:
    return float(view.intrinsics[0, 0]), view.intrinsics[:2, 2]


def _measure_tilts_deg(view: LabeledView, perspective: Perspective) -> FloatArray:
    """Return the tilt of the true verticals at the left, center and right of the output."""
    try:
        rectified = upright(view.image_path, perspective=perspective)
    except InputError:
        return np.full(3, np.inf)
    x, y, w = rectified.homography @ np.append(view.zenith, 1)
    height, width = rectified.pixels.shape[:2]
    across = np.abs(x - w * np.array([0, width / 2, width]))
    return np.asarray(np.degrees(np.arctan2(across, abs(y - w * height / 2))))


def _measure_zoomed_repeatability(view: LabeledView) -> float:
    gray = read_photo(view.image_path, grey=True).pixels
    return _compare_rotated_views(
        gray, view.intrinsics, view.intrinsics * (ZOOM_FACTOR, ZOOM_FACTOR, 1), view.size
    )


def _measure_padded_repeatability(view: LabeledView) -> float:
    """The image fades into the padding, so that its border gives no line segment."""
    gray, (width, height) = read_photo(view.image_path, grey=True).pixels, view.size
    x, y = np.arange(width), np.arange(height)
    border_distance = np.minimum.outer(np.minimum(y, y[::-1]), np.minimum(x, x[::-1]))
    faded = (
        PADDING_GRAY_LEVEL + (gray - PADDING_GRAY_LEVEL) * np.minimum(border_distance / FADE_PX, 1)
    ).astype(np.uint8)
    padded_intrinsics = view.intrinsics + np.outer((MARGIN_PX, MARGIN_PX, 0), (0, 0, 1))
    size = width + 2 * MARGIN_PX, height + 2 * MARGIN_PX
    return _compare_rotated_views(faded, view.intrinsics, padded_intrinsics, size)


def _compare_rotated_views(
    gray: ImageArray, source_intrinsics: FloatArray, target_intrinsics: FloatArray, size: Size
) -> float:
    """Return the angle in degrees between the Manhattan frames of two rotated views."""
    frames = []
    for rotation in ROTATIONS:
        homography = target_intrinsics @ rotation @ np.linalg.inv(source_intrinsics)
        rotated = cv2.warpPerspective(
            gray, homography, size, flags=cv2.INTER_CUBIC, borderValue=PADDING_GRAY_LEVEL
        )
        frames.append(
            rotation.T
            @ _get_rotation(
                detect(rotated, float(target_intrinsics[0, 0]), target_intrinsics[:2, 2])
            )
        )
    return _compute_angle_deg(*frames)


def _measure_scale_repeatability(view: LabeledView) -> float:
    gray, (focal, center) = (
        read_photo(view.image_path, grey=True).pixels,
        _get_camera_arguments(view),
    )
    large = resize_image(gray, (3 * view.size[0], 3 * view.size[1]))
    perspectives = detect(gray, focal, center), detect(large, 3 * focal, 3 * center + 1)
    return _compute_angle_deg(*map(_get_rotation, perspectives))


def _get_rotation(perspective: Perspective) -> FloatArray:
    if perspective.camera is None or perspective.camera.rotation is None:
        return np.zeros((3, 3))
    return perspective.camera.rotation


def _compute_angle_deg(first: FloatArray, second: FloatArray) -> float:
    """Return the rotation angle between two Manhattan frames, up to a permutation of axes."""
    trace = np.abs(first.T @ second).max(axis=1).sum()
    return math.degrees(math.acos(min(1, (trace - 1) / 2)))


if __name__ == "__main__":
    main()
