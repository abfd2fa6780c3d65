import numpy as np

from visionsub.drawing.contact_sheet import SHEET_BACKGROUND, draw_contact_sheet


def test_images_are_centered_in_row_major_cells_with_their_aspect_ratio():
    images = [np.full((5, 10), value, np.uint8) for value in (100, 150, 200)]
    expected = np.full((46, 46, 3), SHEET_BACKGROUND, np.uint8)
    expected[7:17, 2:22], expected[7:17, 24:44], expected[29:39, 2:22] = 100, 150, 200
    assert np.array_equal(draw_contact_sheet(images, (20, 20), gap=2), expected)
