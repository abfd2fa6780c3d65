import numpy as np
import pytest
from skimage import data as photos

from visionsub.media.image_ops import resize_image
from visionsub.media.video import Video
from visionsub.media.video_writer import VideoWriter
from visionsub.motion.frame_source import open_frame_source

PANORAMA = resize_image(photos.coffee(), (800, 400))


def write_video(path, images):
    with VideoWriter(path) as writer:
        for image in images:
            writer.write(np.ascontiguousarray(image))
    return path


@pytest.mark.parametrize("step_px", [0, 3])
def test_large_video_yields_each_frame_once_and_uses_rgb_for_a_pan(step_px, tmp_path):
    images = (PANORAMA[:, step_px * index :][:, :704] for index in range(24))
    path = write_video(tmp_path / "a.mp4", images)
    frames = list(open_frame_source(path).frames)
    from_rgb = next(open_frame_source(iter(Video(path, max_side=640))).frames)
    assert [frame.index for frame in frames] == list(range(24))
    assert np.array_equal(frames[0].gray, from_rgb.gray) == (step_px > 0)


def test_only_unchanged_frames_share_their_arrays(tmp_path):
    images = np.full((6, 96, 128, 3), 128, np.uint8)
    images[3:, 80:88, 112:120] = 160
    frames = Video(write_video(tmp_path / "a.mp4", images)).read_ycbcr_frames((64, 48), (32, 24))
    planes = [frame.planes for frame in frames]
    assert planes[2] is planes[0]
    assert planes[3][0, 21, 29] == pytest.approx(160, abs=5)
