"""Speed of detection beside OpenCV's LSD, and speed and accuracy beside lu-vp-detect.

lu-vp-detect needs another OpenCV wheel, so it runs in an environment of its own:

    python -m venv lu && lu/bin/pip install lu-vp-detect
    python -m benchmarks.vanishing_speed --peer-python lu/bin/python
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import VISIONSUB, get_data_directory, print_table, run_process, time_call
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets.vanishing_sets import (
    LabeledView,
    compute_auc,
    compute_direction_errors,
    read_views,
)
from visionsub.media.photo import read_photo
from visionsub.vanishing import detect

PEER_SCRIPT = Path(__file__).with_name("vanishing_peer.py")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, help="a Python that has lu-vp-detect")
    peer_python = parser.parse_args().peer_python
    directory = get_data_directory() / "vanishing"
    header = ["York Urban, 640 × 480, decoded", "Median ms", "AUC@5", "Median error, degrees"]
    print_table(header, benchmark_library(read_views(directory / "yud"), peer_python))
    photo = directory / "scenes" / "building_iphone6s.jpg"
    print_table(["Command on a 12 MP JPEG", "Seconds", "Peak MB"], benchmark_commands(photo))


def benchmark_library(
    views: Sequence[LabeledView], peer_python: Path | None
) -> Iterator[list[object]]:
    gray_images = [read_photo(view.image_path, grey=True).pixels for view in views]
    focal, center = float(views[0].intrinsics[0, 0]), views[0].intrinsics[:2, 2]
    for name, detector in [
        ("visionsub, true camera", partial(detect, focal=focal, principal_point=center)),
        ("visionsub, camera unknown", partial(detect)),
    ]:
        yield [
            name,
            _measure_median_ms(detector, gray_images),
            *_compute_accuracy([detector(g).points for g in gray_images], views),
        ]
    for name, refinement in [("default", cv2.LSD_REFINE_STD), ("unrefined", cv2.LSD_REFINE_NONE)]:
        lsd = cv2.createLineSegmentDetector(refinement)
        yield [
            f"OpenCV's LSD alone, {name}",
            _measure_median_ms(lsd.detect, gray_images),
            None,
            None,
        ]
    if peer_python:
        output = run_process(
            peer_python, PEER_SCRIPT, focal, *center, *(v.image_path for v in views)
        ).stdout
        seconds, directions = zip(*map(json.loads, output.splitlines()), strict=True)
        points = [np.array(frame) @ views[0].intrinsics.T for frame in directions]
        milliseconds = 1000 * statistics.median(seconds)
        yield ["lu-vp-detect, true camera", milliseconds, *_compute_accuracy(points, views)]


def benchmark_commands(photo: Path) -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as output:
        for arguments in ("detect", "detect --save none", "detect --save fspy", "upright"):
            command = *VISIONSUB, "vanishing", *arguments.split(), photo, "-o", output
            runs = [run_process(*command) for _ in range(3)]
            yield [arguments, statistics.median(run.seconds for run in runs), runs[0].peak_mb]


def _measure_median_ms(
    call: Callable[[ImageArray], object], gray_images: Sequence[ImageArray]
) -> float:
    return 1000 * statistics.median(time_call(partial(call, gray))[1] for gray in gray_images)


def _compute_accuracy(
    points: Sequence[FloatArray], views: Sequence[LabeledView]
) -> tuple[float, float]:
    pairs = zip(points, views, strict=True)
    errors = np.concatenate(
        [compute_direction_errors(p, v.directions[:3], v.intrinsics) for p, v in pairs]
    )
    return compute_auc(errors, 5), float(np.median(errors))


if __name__ == "__main__":
    main()
