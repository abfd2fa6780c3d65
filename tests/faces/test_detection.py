from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from skimage import data as sample_images

from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import count_detected, match_eyes
from visionsub.datasets.face_scenes import render_face_scene
from visionsub.errors import ParameterError
from visionsub.faces.detection import detect, refind
from visionsub.faces.extraction import encode_faces
from visionsub.faces.models.builtin import BuiltinFaceModel
from visionsub.media.image_ops import rescale_points, to_gray
from visionsub.media.photo import write_image
from visionsub.media.video import Video

PORTRAIT = to_gray(sample_images.astronaut())[:256, 96:352].copy()
EYES = np.array([[107.5, 101.0], [150.5, 103.5]])


def compute_eye_error(face, eyes=EYES):
    return np.linalg.norm(face.landmarks[:2] - eyes, axis=1).max() / np.linalg.norm(
        eyes[0] - eyes[1]
    )


def get_boxes(faces):
    return [face.box for face in faces]


def test_detect_returns_one_face_with_accurate_eyes():
    (face,) = detect(PORTRAIT)
    assert compute_eye_error(face) < 0.1
    assert match_eyes(face.box, EYES).all()


@given(st.floats(-25, 25), st.floats(0.4, 1.5))
def test_landmarks_follow_roll_and_scale(degrees, scale):
    matrix = cv2.getRotationMatrix2D((128, 128), degrees, scale)
    transformed = cv2.warpAffine(PORTRAIT, matrix, (256, 256), borderMode=cv2.BORDER_REPLICATE)
    face = detect(transformed, 40)[0]
    assert compute_eye_error(face, cv2.transform(EYES[None], matrix)[0]) < 0.15


def test_file_and_arrays_of_any_depth_agree(tmp_path):
    write_image(tmp_path / "a.png", PORTRAIT)
    read_only = PORTRAIT.copy()
    read_only.flags.writeable = False
    (expected,) = detect(read_only, 60)
    for source in (tmp_path / "a.png", PORTRAIT / 255, PORTRAIT * np.uint16(257)):
        assert detect(source, 60)[0].box == pytest.approx(expected.box)


def test_large_image_gives_full_size_coordinates():
    huge = cv2.resize(PORTRAIT, (5000, 5000))
    eyes = rescale_points(EYES, (256, 256), (5000, 5000))
    assert compute_eye_error(detect(huge, 500)[0], eyes) < 0.1


def test_detects_every_face_of_a_crowd():
    crowd = np.tile(cv2.resize(PORTRAIT[30:200, 45:215], (120, 120)), (5, 8))
    assert len(detect(crowd, 60)) == 40


def test_detects_severely_underexposed_face():
    rng = np.random.default_rng(0)
    for _ in range(3):
        [face] = detect(rng.normal(0.04 * PORTRAIT, 1.5).clip(0).astype(np.uint8), 60)
        assert face.score > 0.4


def test_denoising_preserves_small_face_in_a_spotlight():
    small = cv2.resize(
        PORTRAIT[40:180, 70:190], None, fx=0.27, fy=0.27, interpolation=cv2.INTER_AREA
    )
    [face] = detect(np.pad(small, 200, constant_values=5))
    assert face.score > 0.2


def test_detects_dim_and_truncated_faces():
    assert compute_eye_error(detect(PORTRAIT // 10, 60)[0]) < 0.1
    assert compute_eye_error(detect(PORTRAIT[:, :170], 60)[0]) < 0.15


@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (26, 26), (3, 900), (900, 30), (200, 200)])
def test_noise_and_blank_images_have_no_faces(shape):
    assert detect(np.zeros(shape, np.uint8)) == []
    assert detect(np.random.default_rng(0).integers(0, 256, shape, np.uint8)) == []


def test_ellipse_is_not_a_face():
    ball = cv2.ellipse(np.full((200, 200), 60, np.uint8), ((100, 100), (90, 120), 0), 190, -1)
    assert detect(cv2.GaussianBlur(ball, (0, 0), 2)) == []


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("size_px", [9, 12, 16, 22])
def test_table_of_numbers_has_no_faces(size_px, inverted):
    rng = np.random.default_rng(size_px)
    page = Image.new("L", (320, 240), 255)
    canvas, font = ImageDraw.Draw(page), ImageFont.load_default(size_px)
    for y in range(0, page.height, 2 * size_px):
        canvas.line([(0, y), (page.width, y)], 0)
        for x in range(0, page.width, 4 * size_px):
            canvas.text((x, y + size_px // 3), f"{rng.uniform(0, 100):.2f}", 0, font)
    assert detect(255 - np.asarray(page) if inverted else np.asarray(page)) == []


def test_lights_on_black_are_not_faces():
    rng = np.random.default_rng(0)
    night = np.zeros((300, 400), np.uint8)
    for x, y, radius in rng.integers((0, 0, 2), (400, 300, 18), (60, 3)).tolist():
        cv2.circle(night, (x, y), radius, int(rng.integers(80, 256)), -1)
    assert detect(cv2.GaussianBlur(night, (0, 0), 2)) == []


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_photo_gives_the_upright_landmarks_and_descriptor(quarter_turns):
    upright = PORTRAIT[:220]
    rotated = np.rot90(upright, quarter_turns)
    (expected,), (face,) = detect(upright), detect(rotated)
    upright_xy = np.rot90(np.dstack(np.indices(upright.shape)[::-1]), quarter_turns)
    columns, rows = np.rint(face.landmarks).astype(int).T
    np.testing.assert_allclose(upright_xy[rows, columns], expected.landmarks, atol=0.51)
    assert face.image_size == rotated.shape[::-1]
    assert encode_faces(rotated)[0] @ encode_faces(upright)[0] > 0.95


def test_rotated_photo_keeps_its_smallest_faces():
    small = cv2.resize(PORTRAIT, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    pair = np.hstack([PORTRAIT, np.pad(small, 96, constant_values=128)])
    assert len(detect(np.rot90(pair))) == 2


def test_upright_photo_is_searched_once():
    model = BuiltinFaceModel()
    with mock.patch.object(model, "detect_faces", wraps=model.detect_faces) as detect_faces:
        detect(PORTRAIT, model=model)
    detect_faces.assert_called_once()


def test_min_size_excludes_much_smaller_faces():
    assert detect(PORTRAIT, 220) == []


@pytest.mark.parametrize("size", [0, -5, float("nan"), "large"])
def test_invalid_min_size_is_rejected(size):
    with pytest.raises(ParameterError, match="min_size"):
        detect(PORTRAIT, size)


def test_refind_returns_moved_face_or_none():
    pair = np.hstack([PORTRAIT, PORTRAIT])
    faces = sorted(detect(pair, 60), key=lambda face: face.box)
    later = np.hstack([np.roll(PORTRAIT, (6, 10), axis=(0, 1)), sample_images.brick()[:256, :256]])
    transformed, missing = refind(later, faces)
    assert compute_eye_error(transformed, np.add(EYES, (10, 6))) < 0.1
    assert missing is None
    assert refind(later, []) == []


def test_bioid_recall(data):
    frames = face_sets.read_bioid(data / "faces")[::5]
    found = [match_eyes(get_boxes(detect(item.path, 60)), item.truth).any() for item in frames]
    assert np.mean(found) >= 0.99


def test_group_photo_recall_with_default_min_size(data):
    photos = face_sets.read_group_photos(data / "faces")
    assert sum(count_detected(get_boxes(detect(item.path)), item.truth) for item in photos) >= 41


def test_low_quality_video_recall(data):
    video = face_sets.read_david(data / "faces")
    frames = list(zip(Video(video.path, grey=True), video.truth, strict=True))[::8]
    assert (
        np.mean([count_detected(get_boxes(detect(frame.pixels)), box) for frame, box in frames])
        >= 0.68
    )


def test_false_positive_count(data):
    assert (
        sum(
            len(detect(item.path, 40))
            for item in face_sets.read_non_face_images(data / "faces")[::4]
        )
        <= 5
    )


def test_repeated_detection_gives_identical_landmarks():
    image = render_face_scene((0, 160, 120, 100), size=(320, 240))
    assert len({detect(image)[0].landmarks.tobytes() for _ in range(8)}) == 1
