"""The whole pipeline, on sprites that are composited over photographs."""

import subprocess
import sys
import weakref
from itertools import islice

import cv2
import numpy as np
import pytest
from skimage import data as photos

from visionsub.datasets.motion_video import AnnotatedClip, compute_pixel_f_measure
from visionsub.motion import frame_source, segment_frames, segment_video

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIZE = (320, 240)
Y, X = np.mgrid[: SIZE[1], : SIZE[0]].astype(np.float32)[..., None]
NOISE = np.random.default_rng(0).normal(0, 1.5, (7, *X.shape)).astype(np.float32)


def resize_photo(photo, size=SIZE):
    return cv2.resize(photo, size, interpolation=cv2.INTER_AREA).astype(np.float32)


CAT, COFFEE = resize_photo(photos.chelsea()), resize_photo(photos.coffee())
PANORAMA = resize_photo(photos.coffee(), (640, 300))
SPRITE = resize_photo(photos.astronaut()[20:200, 140:300], (44, 60))
PLAIN_SPRITE = np.full((60, 24, 3), 15, np.float32)


def translate_image(image, x, y):
    return cv2.warpAffine(image, np.float32([[1, 0, x], [0, 1, y]]), SIZE)


def draw_sprite(background, x, y=140, sprite=SPRITE):
    alpha = translate_image(np.ones_like(sprite), x, y)
    return background * (1 - alpha) + translate_image(sprite, x, y)


def render_frames(render, frame_count):
    return ((render(i) + NOISE[i % 7]).clip(0, 255).astype(np.uint8) for i in range(frame_count))


def segment_scene(render, frame_count=40, **options):
    return segment_video(render_frames(render, frame_count), **options)


def get_frame_counts(result):
    return [len(motion.frames) for motion in result.motions[1:]]


@pytest.mark.parametrize(("fps", "step_px", "frame_count"), [(25, 3, 40), (2, 20, 12)])
def test_plain_object_is_found_at_any_frame_rate(fps, step_px, frame_count):
    result = segment_scene(
        lambda i: draw_sprite(CAT, 20 + step_px * i, sprite=PLAIN_SPRITE),
        frame_count,
        fps=fps,
        masks=True,
    )
    assert (result.to_dict()["camera"], get_frame_counts(result)) == ("fixed", [frame_count])
    frame = result.frames[8]
    assert frame.boxes[1] == pytest.approx((20 + 8 * step_px, 140, 24, 60), abs=3)
    assert frame.boxes[1] == cv2.boundingRect((frame.mask == 1).view(np.uint8))


def test_tracks_and_subspace_fit_are_reported():
    result = segment_scene(lambda i: draw_sprite(CAT, 20 + 3 * i, 140 - i))
    background, sprite = result.motions
    assert min(background.tracks, sprite.tracks) > 20
    assert (background.dimension, sprite.dimension) == (2, 2)
    assert sprite.residual < 0.5
    pairs = np.hstack([[frame.ids, frame.labels] for frame in result.frames])
    assert len(np.unique(pairs[0])) == np.unique(pairs, axis=1).shape[1]


def test_object_that_stands_still_for_most_of_the_clip_stays_whole():
    result = segment_scene(lambda i: draw_sprite(CAT, 10 * min(i, 15) - 40), 220, fps=10)
    assert len(result.motions) == 2
    assert result.frames[-1].boxes[1] == pytest.approx((110, 140, 44, 60), abs=4)


def test_object_that_leaves_late_leaves_no_ghost():
    result = segment_scene(lambda i: draw_sprite(CAT, 40 + 6 * max(i - 35, 0)), 60)
    assert len(result.motions) == 2
    assert result.frames[-1].boxes[1] == pytest.approx((184, 140, 44, 60), abs=4)


def draw_clock(image, index):
    image = image.clip(0, 255).astype(np.uint8)
    return cv2.putText(image, f"18:00:{index * 0.04:05.2f}", (6, 20), 0, 0.6, (255, 255, 255), 2)


DISTURBANCES = {
    "cloud": lambda image, i: image * (1 - 0.5 / (1 + np.exp((X - 7 * i) / 15))),
    "headlight": lambda image, i: (
        image * (0.5 + np.exp(-((np.hypot(X - 6 * i, 2 * Y - 100) / 45) ** 2)))
    ),
    "lamp": lambda image, i: (
        image * (0.4 + (i > 20) * 0.8 * np.exp(-((np.hypot(X - 100, Y - 100) / 90) ** 2)))
    ),
    "flash": lambda image, i: 2 * image + 40 if i == 20 else image,
    "night": lambda image, i: image / 5,
    "clock": draw_clock,
}


@pytest.mark.parametrize("name", DISTURBANCES)
def test_light_and_captions_are_neither_objects_nor_cuts(name):
    result = segment_scene(lambda i: DISTURBANCES[name](draw_sprite(CAT, 20 + 4 * i), i))
    assert (get_frame_counts(result), result.cuts) == ([40], ())
    assert result.frames[30].boxes[1] == pytest.approx((140, 140, 44, 60), abs=8)


def test_dissolve_is_one_cut():
    def render(index):
        fraction = np.clip((index - 20) / 14, 0, 1)
        return (1 - fraction) * CAT + fraction * COFFEE

    result = segment_scene(render, 55)
    assert result.cuts == pytest.approx([27 / 25], abs=0.15)
    assert (len(result.motions), result.camera) == (1, "fixed")


def test_label_persists_behind_an_occluder():
    result = segment_scene(lambda i: np.where(abs(X - 155) < 35, CAT, draw_sprite(CAT, 4 * i)), 65)
    assert get_frame_counts(result) == [65]


def test_crossing_objects_keep_their_labels():
    other = SPRITE[::-1, :, ::-1]
    result = segment_scene(
        lambda i: draw_sprite(draw_sprite(CAT, 20 + 4 * i), 260 - 4 * i, 150, other), 55
    )
    displacements = [motion.boxes[-1, 0] - motion.boxes[0, 0] for motion in result.motions[1:]]
    assert sorted(displacements) == pytest.approx([-216, 216], abs=6)


def test_n_motions_keeps_the_largest_object():
    def render(index):
        return draw_sprite(draw_sprite(CAT, 20 + 4 * index), 20 + 4 * index, 20, PLAIN_SPRITE)

    assert len(segment_scene(render).motions) == 3
    _, largest = segment_scene(render, n_motions=2).motions
    assert largest.boxes[10, 1] == pytest.approx(140, abs=3)


def test_object_that_moves_less_than_its_length_is_found():
    ship, sky = cv2.resize(SPRITE, (40, 16)), resize_photo(photos.rocket())
    result = segment_scene(lambda i: draw_sprite(sky, 60 + 0.2 * i, 90, ship), 60, fps=10)
    assert get_frame_counts(result) == [60]


def test_label_persists_when_the_camera_starts_to_pan():
    def render(index):
        background = translate_image(PANORAMA, -4 * max(index - 36, 0), -20)
        return draw_sprite(background, 20 + 3.5 * index, 100)

    result = segment_scene(render, 60, fps=12)
    assert (result.camera, get_frame_counts(result), result.cuts) == ("mixed", [60], ())


def test_black_bars_and_a_caption_are_no_objects_under_a_pan():
    def render(index):
        image = draw_clock(translate_image(PANORAMA, -3 * index, -20), index)
        return cv2.copyMakeBorder(image[:180], 30, 30, 0, 0, cv2.BORDER_CONSTANT)

    result = segment_scene(render, 20)
    assert (result.camera, len(result.motions)) == ("moving", 1)


def test_number_of_live_frames_does_not_grow(monkeypatch):
    def record_planes(frame):
        references.append(weakref.ref(frame.planes))
        return make_frame(frame)

    references, make_frame = [], frame_source._make_working_frame
    monkeypatch.setattr(frame_source, "_make_working_frame", record_planes)
    image = cv2.resize(CAT, (64, 48)).astype(np.uint8)
    frames = segment_frames((image for _ in range(10_000)), fps=10)
    assert len(list(islice(frames, 1000))) == 1000
    assert sum(reference() is not None for reference in references.copy()) < 400
    frames.close()


def test_fixed_camera_does_not_load_scipy_linalg():
    source = (
        "import sys, numpy, visionsub_apps.tasks.motion, visionsub.motion as motion\n"
        "image = numpy.random.default_rng(0).integers(256, size=(96, 128), dtype='uint8')\n"
        "assert motion.segment_video([image] * 9).camera == 'fixed'\n"
        "assert 'scipy.linalg' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", source], check=True)


def test_pixel_f_measure_on_a_real_clip(data):
    clip = AnnotatedClip(data / "motion/sbi/Board.mp4")
    truth, frames = clip.read_masks(), segment_frames(clip.path, masks=True)
    pairs = ((frame.mask, truth[frame.index]) for frame in frames if frame.index in truth)
    assert compute_pixel_f_measure(pairs) > 0.86
