"""Readers and metrics for York Urban (YUD), Eurasian Cities (ECD), NYU-VP and panorama views."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from visionsub.arrays import FloatArray
from visionsub.engine.subspace import normalize_rows
from visionsub.media.image_ops import Size
from visionsub.vanishing.camera import Camera

TRAINING_IMAGE_COUNT = 25  # papers tune on the first 25 images and test on the rest
MISSED_DIRECTION_ERROR_DEG = 90.0
HORIZON_AUC_CUTOFF = 0.25  # as a fraction of the image height


@dataclass(frozen=True, eq=False)
class LabeledView:
    """One image of a data set. Labels that the set lacks are empty arrays."""

    size: Size
    is_test: bool
    image_path: Path
    segments: FloatArray  # (n, 4), as the set provides them
    intrinsics: FloatArray  # (3, 3)
    directions: FloatArray  # (n, 3) in camera coordinates; YUD's first three are orthogonal
    horizon: FloatArray  # (a, b, c)
    zenith: FloatArray  # (x, y)


def read_views(directory: Path) -> list[LabeledView]:
    """Read the labels of the data set in `directory`, which contains `truth.json`."""
    truth = json.loads((directory / "truth.json").read_text(encoding="utf-8"))
    segments = {}
    if (directory / "lsd_segments.npz").exists():
        with np.load(directory / "lsd_segments.npz") as archive:
            segments = dict(archive)
    return [
        LabeledView(
            size=(view["width"], view["height"]),
            is_test=view.get("split") != "val" and view["index"] >= TRAINING_IMAGE_COUNT,
            image_path=directory / "images" / f"{view['name']}.jpg",
            segments=segments.get(view["name"], np.empty((0, 4))),
            intrinsics=np.array(truth.get("K", [])),
            directions=np.array(view.get("directions", [])),
            horizon=np.array(view.get("horizon", [])),
            zenith=np.array(view.get("zenith", [])),
        )
        for view in truth["images"]
    ]


@dataclass(frozen=True, eq=False)
class PanoramaView:
    """A view that was rendered from a panorama, with the camera that rendered it."""

    image_path: Path
    is_test: bool  # every second panorama, in the order of their names
    camera: Camera
    horizon: FloatArray  # (a, b, c)


def read_panorama_views(directory: Path) -> list[PanoramaView]:
    """Read the street and indoor views in `directory`, which contains `truth.json`."""
    truth = json.loads((directory / "truth.json").read_text(encoding="utf-8"))
    labels = [label for label in truth["images"] if label["kind"] != "nature"]
    test_scenes = sorted({label["scene"] for label in labels})[1::2]
    views = []
    for label in labels:
        camera = Camera(
            tuple(truth["size"]),
            tuple(label["principal_point"]),
            label["focal_px"],
            roll_deg=label["roll_deg"],
            pitch_deg=label["pitch_deg"],
            distortion=label["k"],
        )
        horizon = np.linalg.solve(camera.effective_intrinsics.T, label["up"])
        path = directory / f"{label['name']}.jpg"
        views.append(PanoramaView(path, label["scene"] in test_scenes, camera, horizon))
    return views


def compute_direction_errors(
    points: FloatArray, directions: FloatArray, intrinsics: FloatArray
) -> FloatArray:
    """Match the m true directions to the first m points by the Hungarian algorithm.

    Parameters
    ----------
    points : ndarray of shape (n, 3)
        The estimated vanishing points in homogeneous pixels, best first.
    directions : ndarray of shape (m, 3)
        The ground truth, in camera coordinates.
    intrinsics : ndarray of shape (3, 3)
        The true matrix K.

    Returns
    -------
    ndarray of shape (m,)
        The angular errors in degrees; 90 for an unmatched direction.
    """
    estimated = normalize_rows(points[: len(directions)] @ np.linalg.inv(intrinsics).T)
    angles = np.degrees(np.arccos(np.abs(normalize_rows(directions) @ estimated.T).clip(max=1)))
    rows, columns = linear_sum_assignment(angles)
    errors = np.full(len(directions), MISSED_DIRECTION_ERROR_DEG)
    errors[rows] = angles[rows, columns]
    return errors


def compute_horizon_error(estimated: ArrayLike | None, expected: FloatArray, size: Size) -> float:
    """Return the maximum vertical distance of two lines (a, b, c) in the image, over its height."""
    if estimated is None:
        return np.inf
    borders = np.array([0, size[0] - 1])
    heights = [-(a * borders + c) / b for a, b, c in np.array([estimated, expected])]
    return float(np.abs(heights[0] - heights[1]).max() / size[1])


def compute_auc(errors: Iterable[float], cutoff: float) -> float:
    """Return the area under the recall curve up to an error of `cutoff`, in percent."""
    return float(100 * np.maximum(0, 1 - np.fromiter(errors, float) / cutoff).mean())
