import numpy as np
import pytest

from visionsub.datasets.face_scenes import render_face_scene
from visionsub.faces import EnrollmentOutcome, Gallery
from visionsub.faces.enrollment_checks import PersonSum, find_consistent_faces
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.media.photo import write_image

ADA, BOB, CY = 0, 1, 2


def render_portrait(person, seed=0):
    return render_face_scene((person, 240, 180, 120), seed=seed)


def render_pair(left, right, widths=(110, 110)):
    return render_face_scene((left, 130, 180, widths[0]), (right, 350, 180, widths[1]))


def get_outcomes(report):
    return [result.outcome for result in report.results]


def identify_all(gallery):
    return [gallery.identify(render_portrait(person, seed=9))[0].name for person in (ADA, BOB, CY)]


@pytest.fixture
def gallery(tmp_path):
    return Gallery(tmp_path / "gallery.sqlite")


def test_one_photo_enrolls_a_person(gallery):
    assert gallery.enroll("Ada", render_portrait(ADA)).added == 1
    assert identify_all(gallery) == ["Ada", None, None]


def test_each_skipped_photo_has_its_reason(gallery, tmp_path):
    write_image(tmp_path / "ada.png", render_portrait(ADA))
    (tmp_path / "bad.jpg").write_text("no photo")
    photos = [
        tmp_path / "ada.png",
        render_portrait(ADA),
        render_face_scene(),
        render_pair(BOB, CY),
        tmp_path / "bad.jpg",
    ]
    report = gallery.enroll("Ada", photos)
    assert get_outcomes(report) == [
        EnrollmentOutcome[name]
        for name in ("ADDED", "DUPLICATE", "NO_FACE", "SEVERAL_FACES", "UNREADABLE")
    ]
    assert "bad.jpg" in report.skipped[-1].error
    before = gallery.path.read_bytes()
    assert get_outcomes(gallery.enroll("Ada", photos[0])) == [EnrollmentOutcome.DUPLICATE]
    assert gallery.path.read_bytes() == before


def test_face_of_another_enrolled_person_is_skipped_unless_forced(gallery):
    gallery.enroll("Ada", render_portrait(ADA))
    report = gallery.enroll("Bob", [render_portrait(ADA), render_portrait(ADA, seed=1)])
    assert get_outcomes(report) == [EnrollmentOutcome.OTHER_PERSON] * 2
    assert all(result.to_dict()["skipped"].endswith(", Ada") for result in report.results)
    assert gallery.enroll("Bob", render_portrait(ADA), force=True).added == 1


def test_group_photo_may_be_enrolled_for_each_of_its_people(gallery):
    for name, person in (("Ada", ADA), ("Bob", BOB)):
        assert gallery.enroll(name, [render_portrait(person), render_pair(ADA, BOB)]).added == 2


def test_wrong_person_is_skipped_unless_forced(gallery, data):
    own = [data / f"faces/orl/s1/{index}.pgm" for index in (1, 2, 3)]
    wrong = [data / f"faces/orl/s11/{index}.pgm" for index in (1, 2)]
    assert [item.source for item in gallery.enroll("Ada", [wrong[0], *own]).skipped] == [
        str(wrong[0])
    ]
    assert get_outcomes(gallery.enroll("Ada", wrong)) == [EnrollmentOutcome.MISMATCH] * 2
    assert gallery.enroll("Ada", wrong, force=True).added == 2


def test_wrong_faces_do_not_confirm_each_other():
    own, wrong = np.eye(2, 50, dtype=np.float32)
    faces, person = np.array([wrong, own, wrong, wrong]), PersonSum("Ada", 2 * own, 2)
    is_accepted = find_consistent_faces(faces, person, BUILTIN_MODEL, cropped=False)
    assert is_accepted.tolist() == [False, True, False, False]
    np.testing.assert_array_equal(
        find_consistent_faces(faces, None, BUILTIN_MODEL, cropped=False), ~is_accepted
    )


def test_no_person_is_created_without_a_usable_photo(gallery):
    assert gallery.enroll("Ada", [render_face_scene(), render_pair(ADA, BOB)]).added == 0
    assert gallery.list_people() == []


def test_dominant_face_is_enrolled(gallery):
    gallery.enroll("Ada", render_pair(BOB, ADA, (70, 150)))
    assert identify_all(gallery) == ["Ada", None, None]


@pytest.mark.parametrize("is_single_call", [True, False])
def test_matching_face_is_preferred_to_a_larger_one(gallery, is_single_call):
    group = render_pair(ADA, BOB, (80, 150))
    for photos in (
        [[group, render_portrait(ADA)]] if is_single_call else [render_portrait(ADA), group]
    ):
        gallery.enroll("Ada", photos)
    assert gallery.get_person("Ada").photo_count == 2
    assert identify_all(gallery) == ["Ada", None, None]


def test_arrays_of_any_dtype_are_duplicates_and_unmodified(gallery):
    image = render_portrait(ADA)
    gallery.enroll("Ada", image)
    for equivalent in (image / 255, image.astype(np.uint16) * 257, np.dstack([image] * 3)):
        equivalent.flags.writeable = False
        assert get_outcomes(gallery.enroll("Ada", equivalent)) == [EnrollmentOutcome.DUPLICATE]


def test_boxes_are_in_full_size_pixels(gallery):
    [identity] = gallery.identify(render_face_scene((ADA, 2400, 300, 400), size=(3000, 600)))
    x, y, width, height = identity.face.box
    np.testing.assert_allclose([x + width / 2, y + height / 2], [2400, 300], atol=40)
