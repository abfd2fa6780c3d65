"""Accuracy, honesty and stability of the camera, on views that were rendered from panoramas."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray
from visionsub.datasets.vanishing_sets import (
    HORIZON_AUC_CUTOFF,
    PanoramaView,
    compute_auc,
    compute_horizon_error,
    read_panorama_views,
    read_views,
)
from visionsub.media.photo import ImageSource, read_photo
from visionsub.vanishing import Camera, detect

PANORAMA_SETS = ("pano_handheld", "pano_barrel", "pano_shift")
MAX_HORIZON_MOVEMENT = 0.05  # as a fraction of the image height
RESAVE_JPEG_QUALITY = 85


def main() -> None:
    directory = get_data_directory() / "vanishing"
    for name in PANORAMA_SETS:
        views = read_panorama_views(directory / name)
        tuning, test = (
            evaluate_cameras([view for view in views if view.is_test == is_test])
            for is_test in (False, True)
        )
        print_table([name, "Tuning half", "Test half"], [(k, tuning[k], test[k]) for k in tuning])
    paths = [view.image_path for view in read_views(directory / "ecd")]
    print_table(["Eurasian Cities", "Photos"], evaluate_stability(paths))


def evaluate_cameras(views: Sequence[PanoramaView]) -> dict[str, float]:
    """A null counts as a miss in each AUC, and is omitted from the fractions within 2σ."""
    perspectives = [detect(view.image_path) for view in views]
    cameras = [perspective.camera for perspective in perspectives]
    expected = [view.camera for view in views]
    roll_errors, pitch_errors, focal_errors = (
        np.abs(_get_values(cameras, name) - _get_values(expected, name))
        for name in ("roll_deg", "pitch_deg", "focal_px")
    )
    horizon_errors = [
        compute_horizon_error(perspective.horizon, view.horizon, perspective.size)
        for perspective, view in zip(perspectives, views, strict=True)
    ]
    pitch_sigmas = _get_values(cameras, "pitch_sigma_deg")
    focal_sigmas = _get_values(cameras, "focal_sigma_px")
    return {
        "Roll AUC@5": compute_auc(np.nan_to_num(roll_errors, nan=math.inf), 5),
        "Pitch AUC@5": compute_auc(np.nan_to_num(pitch_errors, nan=math.inf), 5),
        "Horizon AUC": compute_auc(horizon_errors, HORIZON_AUC_CUTOFF),
        "Median pitch σ, degrees": float(np.nanmedian(pitch_sigmas)),
        "Pitch within 2σ, %": _compute_coverage(pitch_errors, pitch_sigmas),
        "Focal length stated, %": float(100 * np.isfinite(focal_errors).mean()),
        "Focal length within 2σ, %": _compute_coverage(focal_errors, focal_sigmas),
    }


def evaluate_stability(paths: Sequence[Path]) -> Iterator[tuple[str, str]]:
    movements = np.array([_measure_horizon_movement(path) for path in paths])
    moved_count = np.count_nonzero(movements > MAX_HORIZON_MOVEMENT)
    yield "Horizon moves after a re-save, a crop or mirroring", f"{moved_count} of {len(paths)}"
    for name, quarter_turns in [("Upright", 0), ("Rotated by 90°", 1)]:
        images = (np.rot90(read_photo(path, grey=True).pixels, quarter_turns) for path in paths)
        cameras = (detect(image).camera for image in images)
        flags = [c.may_be_sideways for c in cameras if c is not None and c.pitch_deg is not None]
        yield f"{name}, and flagged as sideways", f"{sum(flags)} of {len(flags)} with a pitch"


def _measure_horizon_movement(path: Path) -> float:
    """Return the largest distance of a variant's horizon from the original's, over the height."""
    original, gray = detect(path), read_photo(path, grey=True).pixels
    Image.fromarray(gray).save(resaved := io.BytesIO(), "JPEG", quality=RESAVE_JPEG_QUALITY)
    # Each variant has the map from the original's pixels to its own.
    variants: list[tuple[ImageSource, FloatArray]] = [
        (resaved.getvalue(), np.eye(3)),
        (gray[1:-1, 1:-1], np.array([[1, 0, -1], [0, 1, -1], [0, 0, 1]])),
        (gray[:, ::-1], np.array([[-1, 0, gray.shape[1] - 1], [0, 1, 0], [0, 0, 1]])),
    ]
    horizons = [(detect(image).horizon, transform) for image, transform in variants]
    if original.horizon is None:
        return math.inf if any(horizon for horizon, _ in horizons) else 0.0
    expected = np.array(original.horizon)
    return max(
        compute_horizon_error(horizon and np.dot(horizon, transform), expected, original.size)
        for horizon, transform in horizons
    )


def _get_values(cameras: Sequence[Camera | None], name: str) -> FloatArray:
    """Return the attribute `name` of each camera, with NaN for None."""
    return np.array([camera and getattr(camera, name) for camera in cameras], float)


def _compute_coverage(errors: FloatArray, sigmas: FloatArray) -> float:
    return float(100 * np.sum(errors < 2 * sigmas) / max(1, np.isfinite(errors).sum()))


if __name__ == "__main__":
    main()
