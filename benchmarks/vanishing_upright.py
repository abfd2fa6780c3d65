"""How often the default of `upright` helps, refuses or harms, and the CPU time of a preview."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray
from visionsub.datasets.pinhole import Pinhole
from visionsub.datasets.street_corner import render_street_corner
from visionsub.datasets.vanishing_sets import read_views
from visionsub.errors import InputError
from visionsub.media import Photo, read_photo
from visionsub.vanishing import Camera, WarpOptions, detect, plan_warp
from visionsub.vanishing.homography import get_image_corners, transform_points

type View = tuple[Path, Camera, FloatArray]  # the image, its true camera, and the up direction

PANORAMA_SETS = ("pano_handheld", "pano_tilted", "pano_barrel", "pano_shift")
HARM_TOLERANCE_DEG = 2.0
PROBE_FRACTION = 0.8  # of the image, at whose corners the lean is measured
PREVIEW_SOURCE_SIZE, PREVIEW_SIDE_PX, PREVIEW_REPEAT_COUNT = (6000, 4000), 1500, 10


def main() -> None:
    directory = get_data_directory() / "vanishing"
    view_sets = {name: read_panorama_views(directory / name) for name in PANORAMA_SETS}
    view_sets["yud"] = read_york_views(directory / "yud")
    header = ["Set", "Photos", "Refused", "Harmed", "Bent", "Partial", "Lean before", "Lean after"]
    print_table(header, [(name, *evaluate_views(views)) for name, views in view_sets.items()])
    print_table(["Plan and preview of 24 MP", "CPU ms"], measure_previews())


def read_panorama_views(directory: Path) -> Iterator[View]:
    truth = json.loads((directory / "truth.json").read_text(encoding="utf-8"))
    for view in truth["images"]:
        principal_point = tuple(view["principal_point"])
        camera = Camera(
            tuple(truth["size"]), principal_point, view["focal_px"], distortion=view["k"]
        )
        yield directory / f"{view['name']}.jpg", camera, np.array(view["up"])


def read_york_views(directory: Path) -> Iterator[View]:
    for view in read_views(directory):
        (focal_px, _, x), (_, _, y), _ = view.intrinsics
        up = max(view.directions[:3], key=lambda direction: abs(direction[1]))
        yield view.image_path, Camera(view.size, (x, y), focal_px), up


def evaluate_views(views: Iterator[View]) -> tuple[float, ...]:
    """Return the counts of all, refused, harmed, bent and partial copies, and the median leans."""
    leans, view_count, bent_count, partial_count = [], 0, 0, 0
    for path, camera, up in views:
        view_count += 1
        try:
            warp = plan_warp(read_photo(path))
        except InputError:
            continue
        probes = make_vertical_probes(camera, up)
        leans.append((measure_lean_deg(probes), measure_lean_deg(warp.map_points(probes))))
        bent_count += abs(warp.camera.distortion - camera.distortion) > abs(camera.distortion)
        partial_count += warp.strength < 1
    before, after = np.transpose(leans)
    harmed_count = int((after > before + HARM_TOLERANCE_DEG).sum())
    medians = float(np.median(before)), float(np.median(after))
    return view_count, view_count - len(leans), harmed_count, bent_count, partial_count, *medians


def make_vertical_probes(camera: Camera, up: FloatArray) -> FloatArray:
    """Return four short (4, 2, 2) segments that are vertical in the scene."""
    center = np.divide(camera.size, 2)
    starts = center + PROBE_FRACTION * (get_image_corners(camera.size) - center)
    intrinsics = camera.effective_intrinsics
    points = transform_points(np.linalg.inv(intrinsics), camera.undistort_points(starts))
    ends = (np.column_stack([points, np.ones(4)]) + 0.01 * up) @ intrinsics.T
    return np.stack([starts, camera.distort_points(ends[:, :2] / ends[:, 2:])], axis=1)


def measure_lean_deg(probes: FloatArray) -> float:
    """Return the mean angle between the segments and the image's vertical."""
    dx, dy = np.abs(probes[:, 1] - probes[:, 0]).T
    return math.degrees(np.arctan2(dx, dy).mean())


def measure_previews() -> Iterator[tuple[str, float]]:
    size = PREVIEW_SIDE_PX, PREVIEW_SIDE_PX * 2 // 3
    photo = Photo(render_street_corner(Pinhole(size, 1000)), PREVIEW_SOURCE_SIZE)
    perspective = detect(photo)
    guides = [(1500, 500, 1200, 3500), (4400, 400, 4800, 3600)]
    corners = [(1500, 500), (4400, 400), (4800, 3600), (1200, 3500)]
    for name, options in {
        "guides": WarpOptions.from_arguments(guides=guides),
        "corners": WarpOptions.from_arguments(corners=corners),
        "strength and aspect": WarpOptions.from_arguments(strength=0.7, aspect="original"),
    }.items():
        start = time.process_time()
        for _ in range(PREVIEW_REPEAT_COUNT):
            known = perspective if options.uses_vanishing_points else None
            plan_warp(photo, options, known).render_preview(photo)
        yield name, 1000 * (time.process_time() - start) / PREVIEW_REPEAT_COUNT


if __name__ == "__main__":
    main()
