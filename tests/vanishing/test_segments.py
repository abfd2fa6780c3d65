import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from visionsub.vanishing.segments import detect_segments

ROWS, COLUMNS = np.mgrid[:120, :160]


def render_edge(distances):
    return (128 + 80 * np.tanh(1.5 * distances)).round().astype(np.uint8)


@given(st.floats(0, 2 * np.pi), st.floats(-1, 1))
def test_edge_is_localized_with_subpixel_accuracy(angle, offset):
    normal = np.array([np.cos(angle), np.sin(angle)])
    distance = normal @ (80, 60) + offset
    segments = detect_segments(render_edge(normal[0] * COLUMNS + normal[1] * ROWS - distance))
    assert np.hypot(*(segments[:, :2] - segments[:, 2:]).T).sum() > 100
    assert np.abs(segments.reshape(-1, 2) @ normal - distance).max() < 0.1


def test_shallow_corner_is_split_into_two_segments():
    segments = detect_segments(render_edge(ROWS - 50 - 0.1 * np.abs(COLUMNS - 80)))
    slopes = (segments[:, 3] - segments[:, 1]) / (segments[:, 2] - segments[:, 0])
    assert np.allclose(np.sort(slopes), [-0.1, 0.1], atol=0.002)
