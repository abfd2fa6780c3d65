import io
import json
from dataclasses import replace

import numpy as np
import pytest

from visionsub import faces
from visionsub.datasets.face_scenes import render_face_scene
from visionsub.errors import InputError, ParameterError
from visionsub.faces.description import describe
from visionsub.faces.drawing import NAMED_COLOR, UNKNOWN_COLOR
from visionsub.faces.models import weights
from visionsub.faces.models.builtin import BuiltinFaceModel
from visionsub.media.photo import encode_image, read_photo, write_image

ADA, ADA_AGAIN, BOB = (
    render_face_scene((person, 120, 100, 100), size=(240, 200), seed=seed)
    for seed, person in enumerate([0, 0, 1])
)
PAIR = render_face_scene((0, 130, 180, 110), (1, 350, 180, 110))


class UnseekableFile:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


@pytest.fixture
def gallery():
    gallery = faces.Gallery(":memory:")
    gallery.enroll("Ada", ADA)
    return gallery


def test_compare_faces_agrees_with_a_gallery_of_one(gallery):
    genuine, impostor = faces.compare_faces(ADA, ADA_AGAIN), faces.compare_faces(ADA, BOB)
    assert (genuine.is_match, impostor.is_match, bool(impostor)) == (True, False, False)
    assert genuine.score == pytest.approx(gallery.identify(ADA_AGAIN)[0].score, abs=1e-4)
    assert genuine.threshold == pytest.approx(
        gallery.roster().compute_thresholds(faces.encode_faces(ADA_AGAIN)).item()
    )


def test_difference_between_the_halves_of_a_face_lowers_the_threshold():
    [face] = faces.face_crops(ADA)
    clean = np.hstack([face[:, :40], face[:, 39::-1]])
    clean_pair, noisy_pair = (faces.compare_faces(clean, b, cropped=True) for b in (clean, face))
    assert noisy_pair.threshold < clean_pair.threshold - 0.01


def test_name_goes_to_the_best_face_of_an_image_and_to_its_near_copies():
    gallery = faces.Gallery(":memory:")
    gallery.enroll("Ada", ADA)
    roster = gallery.roster(stranger_rate=0.9999)  # everybody passes the threshold
    assert roster.identify(BOB)[0].name == "Ada"
    image = render_face_scene(*((n % 2, 90 + 150 * n, 180, 100) for n in range(3)))
    tracker = faces.FaceTracker(roster)
    for identities in [roster.identify(image), *(tracker.update(image, t) for t in range(4))][::4]:
        left_to_right = sorted(identities, key=lambda identity: identity.xyxy)
        assert [identity.name for identity in left_to_right] == ["Ada", None, "Ada"]


def test_compare_faces_accepts_descriptors():
    first, second = faces.encode_faces(ADA), faces.encode_faces(BOB)
    expected = faces.compare_faces(ADA, BOB).score
    assert faces.compare_faces(first, second[0]).score == pytest.approx(expected, abs=1e-5)
    assert faces.encode_faces(render_face_scene()).shape == (0, first.shape[1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: faces.compare_faces(ADA, render_face_scene()), InputError, "no face .* in b"),
        (lambda: faces.compare_faces(PAIR, ADA), InputError, "a has 2 faces"),
        (lambda: faces.compare_faces(faces.encode_faces(PAIR), ADA), InputError, "one row"),
        (lambda: faces.detect(5), InputError, "int"),
        (lambda: faces.detect(ADA, model="neural"), ParameterError, "model='neural'"),
        (lambda: faces.group(None), InputError, "NoneType"),
        (lambda: faces.draw_faces(ADA, [(1, 2, 3, 4)]), InputError, "tuple"),
        (lambda: faces.Gallery(5), ParameterError, "path=5"),
        (lambda: faces.Gallery(":memory:").enroll(ADA, "Ada"), ParameterError, "name"),
        (lambda: faces.Gallery(":memory:").enroll("Ada", 5), InputError, "int"),
        (lambda: faces.Gallery(":memory:").roster("low"), ParameterError, "stranger_rate"),
        (lambda: faces.FaceTracker(faces.Gallery(":memory:")), ParameterError, "roster"),
        (lambda: describe([ADA]), InputError, "aligned_crop"),
    ],
)
def test_invalid_arguments_raise_our_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("wrap", [bytes, io.BytesIO, UnseekableFile, read_photo])
def test_images_may_be_in_memory(wrap, gallery):
    ada, bob = encode_image(ADA, ".png"), encode_image(BOB, ".png")
    assert gallery.enroll("Bob", wrap(bob)).added == 1
    assert gallery.identify(wrap(ada))[0].name == "Ada"
    assert len(faces.group(wrap(ada))) == 1
    assert faces.Eigenfaces(1).fit([wrap(ada), wrap(bob)], "ab").predict(wrap(bob)) == "b"


def test_in_memory_gallery_writes_no_file_and_is_not_shared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gallery = faces.Gallery(":memory:")
    revision = gallery.get_revision()
    gallery.enroll("Ada", ADA)
    gallery.enroll("Bob", BOB)
    with pytest.raises(InputError):
        gallery.rename("Ada", "Bob")  # must roll back, so that later transactions can begin
    gallery.forget("Bob")
    assert gallery.list_people() == [faces.Person("Ada", 1)]
    assert gallery.get_revision() != revision
    assert faces.Gallery(":memory:").list_people() == []
    assert not list(tmp_path.iterdir())


def test_enroll_searches_a_directory(gallery, tmp_path):
    write_image(tmp_path / "2024" / "a.png", ADA_AGAIN)
    write_image(tmp_path / "b.png", ADA)
    report = gallery.enroll("Ada", tmp_path)
    assert (report.added, [item.source for item in report.skipped]) == (1, [f"{tmp_path}/b.png"])


def test_xyxy_is_integer_and_clipped():
    [face] = faces.detect(ADA)
    corners = replace(face, box=(-5.2, 20.6, 300.0, 50.0)).xyxy
    assert corners == (0, 21, 240, 71)
    assert {type(value) for value in corners} == {int}


def test_draw_faces_returns_a_new_rgb_image(gallery):
    image = np.dstack([PAIR] * 3)
    drawn = faces.draw_faces(image, gallery.identify(image))
    assert (image == PAIR[..., None]).all()
    assert (drawn[:, :240] == NAMED_COLOR).all(axis=2).any()
    assert (drawn[:, 240:] == UNKNOWN_COLOR).all(axis=2).any()


def test_results_have_a_short_repr_and_json_fields(gallery):
    [identity], [tracked] = (
        gallery.identify(ADA),
        faces.FaceTracker(gallery.roster()).update(ADA, 0),
    )
    for result, keys in [
        (identity.face, "box landmarks"),
        (identity, "box landmarks name nearest score"),
        (tracked, "box landmarks name nearest score track"),
        (gallery.enroll("Bob", BOB), "name added photos"),
        (gallery.get_person("Ada"), "name photos"),
        (faces.compare_faces(ADA, BOB), "score threshold is_match"),
    ]:
        assert list(json.loads(json.dumps(result.to_dict()))) == keys.split()
        assert len(repr(result)) < 80


def test_detect_and_identify_give_the_same_boxes_in_a_large_image(gallery):
    image = render_face_scene((0, 2400, 300, 400), size=(3000, 600))
    assert [face.box for face in faces.detect(image)] == [gallery.identify(image)[0].face.box]


def test_pipeline_uses_the_given_model():
    class ColorModel(BuiltinFaceModel):
        model_id, descriptor_size, needs_color = "color", 961, True

        def align_face(self, image, face):
            assert image.ndim == 3
            return np.dstack([super().align_face(image, face)] * 3)

        def compute_descriptors(self, crops, *, is_aligned=True):
            halves = super().compute_descriptors(crops, is_aligned=is_aligned)[:, ::2]
            return halves / np.linalg.norm(halves, axis=1, keepdims=True)

    gallery = faces.Gallery(":memory:", model=(model := ColorModel()))
    gallery.enroll("Ada", ADA)
    assert faces.encode_faces(PAIR, model=model).shape == (2, 961)
    assert gallery.identify(ADA_AGAIN)[0].name == "Ada"
    assert faces.FaceTracker(gallery.roster()).update(ADA_AGAIN, 0)[0].nearest == "Ada"


def test_weights_round_trip(tmp_path):
    source, target = weights.WEIGHTS_PATH, tmp_path / "model.npz"
    detector, nuisance = weights.load_detector(source), weights.load_nuisance_subspace(source)
    weights.save_weights(target, detector, nuisance)
    with np.load(source) as expected, np.load(target) as actual:
        assert list(actual) == list(expected)
        assert all(np.array_equal(actual[key], expected[key]) for key in expected)
