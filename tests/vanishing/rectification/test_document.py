import cv2
import numpy as np
import pytest

from visionsub.vanishing import upright
from visionsub.vanishing.camera import make_intrinsics
from visionsub.vanishing.homography import get_image_corners, transform_points

SIZE, PAGE_SIZE = (640, 800), (420, 594)


def render_page(seed, desk_color):
    """Return a photo of an A4 page with text on a textured desk, and the corners of the page."""
    rng = np.random.default_rng(seed)
    page = np.full((*PAGE_SIZE[::-1], 3), 225, np.uint8)
    for y in range(60, 540, 18):
        text = "".join(rng.choice(list("abcdefghiklmno  "), 40))
        cv2.putText(page, text, (40, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (30, 30, 30))
    rotation = cv2.Rodrigues(rng.uniform(-0.4, 0.4, 3))[0]
    pose = np.column_stack([rotation[:, :2], (0, 0, 1150) - rotation[:, :2] @ PAGE_SIZE / 2])
    homography = make_intrinsics(900, (319.5, 399.5)) @ pose
    grain = cv2.GaussianBlur(rng.normal(0, 40, SIZE[::-1]), (0, 0), 12, sigmaY=1)
    desk = np.add(desk_color, grain[..., None])
    desk[-40:] *= 0.3  # the edge of the desk is longer than any side of the page
    alpha = cv2.warpPerspective(np.ones(page.shape), homography, SIZE)
    photo = cv2.warpPerspective(page, homography, SIZE) + (1 - alpha) * desk
    photo *= np.linspace(0.7, 1, SIZE[0])[:, None]
    corners = transform_points(homography, get_image_corners(PAGE_SIZE))
    return photo.clip(0, 255).astype(np.uint8), corners


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("desk_color", [(60, 40, 30), (230, 215, 185), (200, 200, 200)])
def test_document_mode_recovers_the_corners_and_the_aspect_ratio(seed, desk_color):
    photo, corners = render_page(seed, desk_color)
    warp = upright(photo, "document").warp
    assert np.abs(warp.corners - corners).max() < 1.5
    assert warp.size[0] / warp.size[1] == pytest.approx(420 / 594, rel=0.02)


def test_wall_mode_crops_to_a_page_that_holds_the_lines():
    photo, corners = render_page(0, (60, 40, 30))
    assert np.abs(upright(photo[:-40], "wall").warp.corners - corners).max() < 1.5
