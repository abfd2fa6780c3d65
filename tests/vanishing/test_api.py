import io
import json
from dataclasses import fields

import numpy as np
import pytest

from visionsub.datasets.pinhole import Pinhole
from visionsub.datasets.street_corner import render_street_corner
from visionsub.drawing.primitives import get_palette_color
from visionsub.errors import InputError, VisionsubError
from visionsub.media.photo import encode_image, read_photo
from visionsub.vanishing import (
    Camera,
    detect,
    draw_perspective,
    from_segments,
    fspy_project,
    upright,
)

CAMERA = Pinhole((480, 360), 320)


class UnseekableStream(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(scope="module")
def image():
    pixels = render_street_corner(CAMERA)
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="module")
def perspective(image):
    return detect(image)


@pytest.mark.parametrize("make_source", [bytes, io.BytesIO, UnseekableStream, read_photo])
def test_all_source_types_give_the_same_results(image, make_source):
    encoded = encode_image(image, ".png")
    perspective = detect(make_source(encoded))
    assert perspective.camera.focal_px == pytest.approx(CAMERA.focal_px, rel=0.03)
    assert np.allclose(
        upright(make_source(encoded)).homography, upright(image).homography, 0.02, 0.02
    )
    for export in (draw_perspective, fspy_project):
        assert np.array_equal(export(make_source(encoded), perspective), export(image, perspective))


def test_downscaled_photo_gives_full_size_coordinates(image, perspective):
    photo = read_photo(image, max_side=360)
    assert detect(photo).camera.focal_px == pytest.approx(CAMERA.focal_px, rel=0.05)
    actual, expected = (upright(source, perspective=perspective) for source in (photo, image))
    assert actual.to_dict() == expected.to_dict()
    assert np.abs(actual.pixels - expected.pixels.astype(int)).mean() < 8


@pytest.mark.parametrize("step", [1, 2])
def test_draw_perspective_colors_each_point_on_a_grayscale_image(image, perspective, step):
    gray = image[::step, ::step, 1]
    overlay = draw_perspective(gray, perspective)
    assert overlay.shape == (*gray.shape, 3)
    for index in range(3):
        assert (overlay == get_palette_color(index)).all(axis=2).any()


def test_to_dict_contains_only_json_types(image, perspective):
    for result in (perspective, perspective.camera, upright(image), from_segments([], (64, 48))):
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    field_names = {field.name for field in fields(Camera)}
    assert perspective.camera.to_dict().keys() == field_names - {"size", "assumed_focal_px"}


def test_repr_is_one_short_line(image, perspective):
    for result in (perspective, perspective.camera, upright(image), Camera((1, 1), (0, 0))):
        assert repr(result).startswith(f"{type(result).__name__}(")
        assert len(repr(result)) < 200
        assert "\n" not in repr(result)


@pytest.mark.parametrize("value", [object(), {"a": 1}, [[1], [2, 3]]])
def test_wrong_argument_types_raise_visionsub_errors(image, value):
    calls = [
        lambda: detect(value),
        lambda: detect(image, focal=value),
        lambda: detect(image, principal_point=value),
        lambda: from_segments(value, (64, 48)),
        lambda: from_segments([], value),
        lambda: upright(image, mode=value),
        lambda: upright(image, perspective=value),
        lambda: draw_perspective(image, value),
        lambda: fspy_project(image, value),
    ]
    for call in calls:
        with pytest.raises(VisionsubError):
            call()


def test_perspective_of_another_image_size_is_rejected(image, perspective):
    with pytest.raises(InputError, match="image size"):
        upright(image[:100], perspective=perspective)
    with pytest.raises(InputError, match="image size"):
        fspy_project(image[:100], perspective)
