import cv2
import numpy as np
import pytest
from skimage import data as sample_images

from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import IdentificationTrial, find_central_box
from visionsub.faces import gabor_descriptor
from visionsub.faces.alignment import CROP_GRID, CROP_SHAPE, aligned_crop, make_unaligned_crop
from visionsub.faces.description import describe
from visionsub.faces.detection import detect
from visionsub.faces.geometry import MEAN_LANDMARKS, Face, transform_points
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.weights import WEIGHTS_PATH
from visionsub.faces.strangers import threshold, thresholds
from visionsub.faces.templates import Templates
from visionsub.media.image_ops import to_gray
from visionsub.media.photo import read_photo

PORTRAIT = to_gray(sample_images.astronaut())[:256, 96:352].copy()


def crop_central_face(gray):
    faces = detect(gray, 70)
    if not faces:
        return None
    return aligned_crop(gray, faces[find_central_box([face.box for face in faces], gray.shape)])


def describe_images(photos, crop):
    """An undetected face gets the zero vector."""
    crops = [crop(read_photo(item.path, grey=True).pixels) for item in photos]
    padded = [np.zeros(CROP_SHAPE, np.uint8) if item is None else item for item in crops]
    rows = describe(padded, is_aligned=crop is not make_unaligned_crop)
    return rows * [[item is not None] for item in crops]


def run_trial(gallery_images, probe_images, crop):
    known, probes = (describe_images(part, crop) for part in (gallery_images, probe_images))
    people, owners = np.unique([item.person for item in gallery_images], return_inverse=True)
    templates = Templates(np.array([known[owners == row].sum(0) for row in range(len(people))]))
    trial = IdentificationTrial(
        probes @ templates.vectors.T, np.array([[item.person] for item in probe_images]) == people
    )
    return trial, templates, np.bincount(owners)


def test_aligned_crop_is_idempotent():
    crop = crop_central_face(PORTRAIT)
    assert np.array_equal(
        aligned_crop(
            crop,
            Face.from_landmarks(transform_points(MEAN_LANDMARKS, CROP_GRID.pose), 1, CROP_SHAPE),
        ),
        crop,
    )


def test_aligned_crop_of_large_face_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (2000, 1000))
    crop = aligned_crop(
        stripes,
        Face.from_landmarks(
            transform_points(MEAN_LANDMARKS, np.array([1000 + 1000j, 777 + 90j])), 1, (2000, 2000)
        ),
    )
    assert np.ptp(crop) <= 2


@pytest.mark.parametrize("center", [0, -500 - 500j, 900 + 100j])
def test_face_outside_the_image_has_a_crop(center):
    face = Face.from_landmarks(
        transform_points(MEAN_LANDMARKS, np.array([center, 100 + 0j])), 1, (256, 256)
    )
    assert aligned_crop(PORTRAIT, face).shape == CROP_SHAPE


def test_descriptors_are_unit_vectors_independent_of_the_batch():
    crops = np.stack(
        [crop_central_face(PORTRAIT), make_unaligned_crop(PORTRAIT), np.zeros(CROP_SHAPE, np.uint8)]
    )
    rows = describe(crops)
    assert rows.dtype == np.float32
    assert np.linalg.norm(rows, axis=1) == pytest.approx(1, abs=1e-5)
    assert describe(crops[:1])[0] @ rows[0] == pytest.approx(1, abs=1e-4)
    assert describe([]).shape == (0, rows.shape[1])


def test_descriptor_is_nearly_mirror_invariant():
    crop = crop_central_face(PORTRAIT)
    first, second = describe([crop, crop[:, ::-1]])
    assert first @ second > 0.95


def simulate_rotation(crop, shift_x, shift_y):
    """Warp by the parallax of an ellipsoid whose nearest point shifts by so many pixels."""
    rows, columns = np.indices(CROP_SHAPE, np.float32)
    depth = 1 - ((columns - 63.5) ** 2 + (rows - 72) ** 2 / 2) / 18**2
    depth = depth.clip(-3) + np.exp(-((columns - 63.5) ** 2 + (rows - 74) ** 2) / 150)
    maps = columns - shift_x * depth / 2, rows - shift_y * depth / 2
    return cv2.remap(crop, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@pytest.mark.parametrize("shift", [(4, 0), (-4, 0), (0, 4)])
def test_frontalization_increases_similarity(shift, monkeypatch):
    front = crop_central_face(PORTRAIT)
    crops = [front, simulate_rotation(front, *shift)]
    frontalized_score = np.dot(*describe(crops))
    monkeypatch.setattr(gabor_descriptor, "estimate_nose_offset", lambda crop, stage: 0)
    assert frontalized_score > np.dot(*describe(crops)) + 0.03


def test_unaligned_crop_is_not_frontalized(monkeypatch):
    monkeypatch.setattr(gabor_descriptor, "estimate_nose_offset", None)
    assert describe([make_unaligned_crop(PORTRAIT)], is_aligned=False).any()


def test_descriptor_tolerates_illumination_and_scale():
    side_lit = (PORTRAIT * np.linspace(0.15, 1, 256)).astype(np.uint8)
    small = cv2.resize(PORTRAIT, (190, 190), interpolation=cv2.INTER_AREA)
    crops = [
        *map(crop_central_face, (PORTRAIT, side_lit, small)),
        make_unaligned_crop(to_gray(sample_images.cat())),
    ]
    reference, *others = describe(crops)
    assert list(np.array(others) @ reference > threshold(1)) == [True, True, False]


def test_weights_file_is_small_and_finite():
    assert WEIGHTS_PATH.stat().st_size < 12e6
    with np.load(WEIGHTS_PATH, allow_pickle=False) as file:
        assert all(np.isfinite(array).all() for array in file.values())
    assert len(BUILTIN_MODEL.model_id) == 16


def test_lfw_identification_rates(data):
    photos = face_sets.read_lfw(data / "faces")
    probe_images = photos[500:700:2] + photos[1000::5]
    trial, templates, counts = run_trial(photos[:200], probe_images, crop_central_face)
    min_scores = thresholds(templates, counts)
    assert trial.compute_rank_one_rate() >= 0.85
    assert trial.compute_tpir(min_scores) >= 0.6
    assert trial.compute_fpir(min_scores) <= 0.03


def test_yale_b_rank_one_rate_under_grazing_light(data):
    faces = face_sets.read_yale_b(data / "faces")
    first, last = ([item for item in faces if item.role == subset] for subset in "15")
    assert run_trial(first, last[::3], make_unaligned_crop)[0].compute_rank_one_rate() >= 0.96


def test_yale_b_false_positive_identification_rate(data):
    faces = [item for item in face_sets.read_yale_b(data / "faces") if item.role == "1"]
    known = [item for item in faces if int(item.person) <= 10]
    trial, templates, counts = run_trial(known, faces[len(known) :], make_unaligned_crop)
    assert trial.compute_fpir(thresholds(templates, counts, cropped=True)) <= 0.03
