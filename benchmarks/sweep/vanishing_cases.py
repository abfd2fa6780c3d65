"""The sweep's cases of `visionsub vanishing`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.sweep.case import PHOTO_SIZES, Case, Scale, select_by_scale
from benchmarks.sweep.inputs import InputFactory
from benchmarks.sweep.web_client import WebClient
from visionsub import vanishing

GUIDE_FRACTIONS = ((0.3, 0.2, 0.27, 0.8), (0.7, 0.2, 0.73, 0.8))  # of the width and the height


def generate_vanishing_cases(inputs: InputFactory, scale: Scale) -> Iterator[Case]:
    description, size = PHOTO_SIZES[scale]
    make_street = partial(inputs.make_street_image, size)
    yield _make_detect_case(inputs, description, make_street)
    count = select_by_scale(scale, 10, 100, 1000)
    yield _make_batch_case(inputs, count)
    if scale == "large":
        yield _make_batch_case(inputs, count, "--jobs", "1")

    make_case = partial(_make_upright_case, inputs, description)
    yield make_case("", make_street, [], {}, {})
    guides = np.multiply(GUIDE_FRACTIONS, 2 * size).round().astype(int).tolist()
    options = [f"--guide={','.join(map(str, guide))}" for guide in guides]
    settings = {"method": "guides", "guides": np.reshape(guides, (-1, 2, 2)).tolist()}
    yield make_case(" --guide", make_street, options, {"guides": guides}, settings)
    yield make_case(
        " --mode document",
        partial(inputs.make_document_image, size),
        ["--mode", "document"],
        {"mode": "document"},
        {"method": "document"},
    )


def _make_detect_case(
    inputs: InputFactory, description: str, make_image: Callable[[], Path]
) -> Case:
    def detect_lsd_segments(path: Path) -> object:
        gray: Any = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        return cv2.createLineSegmentDetector().detect(gray)

    return Case(
        "vanishing detect",
        description,
        lambda: ["vanishing", "detect", make_image(), *inputs.output_option],
        lambda: partial(vanishing.detect, make_image()),
        lambda client: partial(
            client.call_api, "GET", "perspective/photo", path=client.copy_input(make_image())
        ),
        lambda: partial(detect_lsd_segments, make_image()),
    )


def _make_batch_case(inputs: InputFactory, count: int, *options: str) -> Case:
    make_directory = partial(inputs.make_street_directory, count)
    return Case(
        "vanishing detect",
        " ".join([f"{count:,} photos", *options]),
        lambda: ["vanishing", "detect", make_directory(), *options, *inputs.output_option],
    )


def _make_upright_case(
    inputs: InputFactory,
    description: str,
    feature_suffix: str,
    make_image: Callable[[], Path],
    options: list[str],
    parameters: dict[str, Any],
    settings: dict[str, Any],
) -> Case:
    """`options`, `parameters` and `settings` say the same to the command, Python and the API."""

    def make_web_call(client: WebClient) -> Callable[[], object]:
        file_id = client.copy_input(make_image())

        def export_photo() -> None:
            client.call_api("PUT", "perspective/settings", settings, path=file_id)
            client.run_job("perspective/export", path=file_id)

        return export_photo

    return Case(
        f"vanishing upright{feature_suffix}",
        description,
        lambda: ["vanishing", "upright", make_image(), *options, *inputs.output_option],
        lambda: partial(vanishing.upright, make_image(), **parameters),
        make_web_call,
    )
