import numpy as np
import pytest

from visionsub.errors import InputError, ParameterError
from visionsub.vanishing import upright
from visionsub.vanishing.homography import get_image_corners

BLANK = np.full((300, 400), 200, np.uint8)
LEFT, RIGHT = (90, 40, 60, 270), (340, 260, 300, 30)
TOP, BOTTOM = (80, 60, 310, 35), (330, 270, 70, 250)
CORNERS = np.array([(90, 50), (300, 30), (340, 270), (60, 240)])


@pytest.mark.parametrize("verticals", [[], [LEFT], [LEFT, RIGHT]])
@pytest.mark.parametrize("horizontals", [[TOP], [TOP, BOTTOM], []])
@pytest.mark.parametrize("crop", [True, False])
def test_guides_become_axis_parallel_on_a_blank_image(verticals, horizontals, crop):
    if not verticals + horizontals:
        with pytest.raises(InputError, match="give guides"):
            upright(BLANK, guides=[], crop=crop)
        return
    warp = upright(BLANK, guides=verticals + horizontals, crop=crop).warp
    for guides, axis in [(verticals, 0), (horizontals, 1)]:
        for guide in np.reshape(guides, (-1, 2, 2)):
            start, end = warp.map_points(guide)
            assert start[axis] == pytest.approx(end[axis], abs=1e-6)
            assert (end - start) @ (guide[1] - guide[0]) > 0


def test_horizontal_guide_on_the_horizon_adds_no_yaw():
    rectified = upright(BLANK, guides=[(50, 0, 50, 299), (350, 0, 350, 299), (0, 150, 399, 149)])
    assert rectified.turn_deg < 0.2


def test_level_mode_only_rotates_by_guides():
    homography = upright(BLANK, "level", guides=[LEFT, RIGHT, TOP]).homography
    assert np.allclose(homography[:, :2].T[:, :2] @ homography[:2, :2], np.eye(2))
    assert np.allclose(homography[2], [0, 0, 1])


def test_document_mode_crops_to_four_guides():
    sides = np.hstack([CORNERS, np.roll(CORNERS, -1, axis=0)])
    assert np.allclose(upright(BLANK, "document", guides=sides).warp.corners, CORNERS)
    with pytest.raises(InputError, match="enclose no page"):
        upright(BLANK, "document", guides=sides[:3])


@pytest.mark.parametrize("quarter_turns", [-1, 0, 1, 2])
def test_angle_is_counterclockwise_and_quarter_turns_are_lossless(quarter_turns):
    image = np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8)
    rotated = upright(image, angle=90 * quarter_turns).pixels
    assert np.array_equal(rotated, np.rot90(image, quarter_turns))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 2, 1]])
def test_corners_become_the_corners_of_the_output(order):
    warp = upright(BLANK, corners=CORNERS[order]).warp
    assert np.allclose(warp.map_points(CORNERS), get_image_corners(warp.size), atol=0.3)
    assert not warp.is_padded


def test_aspect_stretches_the_rectangle_of_the_corners():
    warp = upright(BLANK, corners=CORNERS, aspect="210:297").warp
    assert warp.size[0] / warp.size[1] == pytest.approx(210 / 297, rel=0.01)
    assert np.allclose(warp.map_points(CORNERS), get_image_corners(warp.size), atol=0.3)


def test_area_outside_the_source_is_black():
    pixels = upright(BLANK, corners=[(-40, -30), (300, 30), (340, 270), (60, 240)]).pixels
    assert (pixels[0, 0, 0], pixels[-1, -1, 0]) == (0, 200)


@pytest.mark.parametrize("seed", range(40))
def test_random_guides_and_corners_give_an_unmirrored_copy_or_a_named_error(seed):
    rng = np.random.default_rng(seed)
    guides = rng.integers(-20, 320, (rng.integers(1, 5), 4))
    for name, value in [("guides", guides), ("corners", CORNERS + rng.normal(0, 70, (4, 2)))]:
        try:
            warp = upright(BLANK, **{name: value}).warp
        except (InputError, ParameterError) as error:
            assert name in str(error)
        else:
            output_corners = get_image_corners(warp.size)
            depths = np.insert(output_corners, 2, 1, axis=1) @ np.linalg.inv(warp.homography)[2]
            assert np.linalg.det(warp.homography) > 0 < depths.min()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"guides": [(5, 5, 5, 5)]}, "guide 5,5,5,5 must be"),
        ({"guides": [(1, 2, 3)]}, "guides has shape"),
        ({"guides": [(1, 2, 3, np.nan)]}, "guides contains NaN"),
        ({"guides": [LEFT, LEFT]}, "guides 90,40,60,270 and 90,40,60,270 lie on one line"),
        ({"guides": [(100, 0, 200, 299), (200, 0, 100, 299)]}, "guides 100,0,.* intersect"),
        ({"guides": [(100, 299, 190, 100), (300, 299, 210, 100)]}, "guides .* too steeply"),
        ({"guides": [(0, 0, 10, 9000)]}, "guide 0,0,10,9000: .* outside"),
        ({"corners": [(0, 0), (0, 0), (9, 9), (0, 9)]}, "corners 0,0,0,0,9,9,0,9 coincide"),
        ({"corners": [(0, 0), (50, 0), (99, 0), (0, 99)]}, "corners .* collinear"),
        ({"corners": CORNERS[[0, 1, 3, 2]]}, "corners .* not a convex"),
        ({"corners": CORNERS[:3]}, "corners has shape"),
        ({"corners": CORNERS, "angle": 0}, "angle and corners exclude"),
        ({"angle": np.nan}, "angle=nan"),
        ({"angle": 1, "strength": 1.5}, "strength=1.5"),
        *(({"aspect": value}, "aspect=") for value in ("3x2", "0:1", "1:0", "-1:-1", None, 1e9)),
    ],
)
def test_degenerate_arguments_are_named(arguments, message):
    with pytest.raises((InputError, ParameterError), match=message):
        upright(BLANK, **arguments)
