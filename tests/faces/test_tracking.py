import cv2
import numpy as np
import pytest

from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import count_detected
from visionsub.datasets.face_scenes import render_face_scene
from visionsub.errors import ParameterError
from visionsub.faces import EnrollmentSession, FaceTracker, Gallery, detect
from visionsub.faces.alignment import compute_sharpness
from visionsub.media.video import Video

ADA, BOB, IMPOSTOR = 0, 1, 2
FPS = 15
EMPTY_ROSTER = Gallery(":memory:").roster()


def render_frame(person, x=160, seed=0):
    return render_face_scene((person, x, 120, 100), size=(320, 240), seed=seed)


EMPTY_FRAME = render_face_scene(size=(320, 240))


@pytest.fixture(scope="module")
def roster(tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("tracking") / "gallery.sqlite")
    gallery.enroll("Ada", render_frame(ADA, seed=99))
    gallery.enroll("Bob", render_frame(BOB, seed=99))
    return gallery.roster()


def run_tracker(roster, images):
    tracker = FaceTracker(roster, min_size=60)
    results = [tracker.update(image, index / FPS) for index, image in enumerate(images)]
    return [[(face.track, face.name) for face in faces] for faces in results]


def test_moving_face_keeps_track_and_name(roster):
    images = [render_frame(ADA, 70 + 12 * step, seed=step) for step in range(15)]
    assert run_tracker(roster, images) == [[(0, None)]] + [[(0, "Ada")]] * 14


def test_single_matching_frame_gives_no_name(roster):
    tracker = FaceTracker(roster, min_size=60)
    [face] = tracker.update(render_frame(ADA), 0)
    assert (face.name, face.nearest, face.is_pending) == (None, "Ada", True)
    [face] = tracker.update(render_frame(IMPOSTOR), 1 / FPS)
    assert (face.name, face.is_pending) == (None, False)


def test_track_survives_only_a_short_absence(roster):
    brief, long = (
        [render_frame(ADA)] * 3 + [EMPTY_FRAME] * gap + [render_frame(ADA, 190)]
        for gap in (FPS, 4 * FPS)
    )
    assert run_tracker(roster, brief)[3:] == [[]] * FPS + [[(0, "Ada")]]
    assert run_tracker(roster, [*long, long[-1]])[-2:] == [[(1, None)], [(1, "Ada")]]


def test_name_survives_blurred_frames(roster):
    blurs = [
        cv2.GaussianBlur(render_frame(ADA), (0, 0), sigma)
        for sigma in (2, 4, 6, 8, 9, 9, 8, 6, 4, 2)
    ]
    assert not any(face.name for face in roster.identify(blurs[4]))
    assert (
        run_tracker(roster, [render_frame(ADA)] * 12 + blurs + [render_frame(ADA)])
        == [[(0, None)]] + [[(0, "Ada")]] * 22
    )


@pytest.mark.parametrize(("person", "name"), [(BOB, "Bob"), (IMPOSTOR, None)])
@pytest.mark.parametrize("transition", ["cut", "gap", "dissolve"])
def test_name_is_not_inherited_by_a_replacing_face(roster, person, name, transition):
    first, second = render_frame(ADA), render_frame(person)
    blends = [cv2.addWeighted(first, 1 - s, second, s, 0) for s in np.linspace(0, 1, 8)]
    between = {"cut": [], "gap": [EMPTY_FRAME] * 3, "dissolve": blends[:-1]}[transition]
    results = run_tracker(roster, [first] * 12 + between + [second] * 4)
    for [(track, assigned_name)] in results[-4:]:
        assert track != 0
        assert assigned_name != "Ada"
    assert assigned_name == name


@pytest.mark.parametrize("frames", [12, 40])
def test_name_is_dropped_during_a_slow_dissolve(roster, frames):
    first, second = render_frame(ADA), render_frame(IMPOSTOR)
    blends = [cv2.addWeighted(first, 1 - s, second, s, 0) for s in np.linspace(0, 1, frames)]
    [(_, name)] = run_tracker(roster, [first] * 12 + blends)[-1]
    assert name is None


def test_crossing_faces_keep_their_names(roster):
    steps = range(70, 420, 14)
    results = run_tracker(
        roster, [render_face_scene((ADA, x, 170, 100), (BOB, 480 - x, 190, 100)) for x in steps]
    )
    assert sorted(results[1]) == sorted(results[-1])
    assert {name for _, name in results[-1]} == {"Ada", "Bob"}
    for faces in results[1:]:  # while occluded, Ada may have another track for a moment
        assert all(dict(results[1]).get(track, "Ada") == name for track, name in faces if name)
        assert len({name for _, name in faces}) == len(faces)


def test_small_jittering_face_keeps_one_track():
    def render_jittered_frame(step):
        scene = render_face_scene((ADA, 80, 50 + 10 * (step % 3), 36), size=(160, 120))
        noise = np.random.default_rng(step).normal(0, 12, scene.shape)
        return (cv2.blur(scene, (1, 1 + 2 * (step % 2))) + noise).clip(0, 255).astype(np.uint8)

    tracker = FaceTracker(EMPTY_ROSTER, min_size=30)
    results = [
        face.track
        for step in range(20)
        for face in tracker.update(render_jittered_frame(step), step / 30)
    ]
    assert len(results) >= 15
    assert set(results) == {0}


def test_unconfirmed_track_is_not_reported(roster):
    blurs = (cv2.GaussianBlur(render_frame(IMPOSTOR), (0, 0), s) for s in np.arange(2, 9, 0.25))
    marginal = next(blur for blur in blurs if 0 < sum(f.score for f in detect(blur, 60)) < 0.25)
    results = run_tracker(roster, [marginal] * 5 + [render_frame(IMPOSTOR)])
    assert [len(faces) for faces in results] == [0] * 5 + [1]


def test_twenty_faces_have_twenty_tracks(roster):
    def render_crowd(shift):
        placements = [
            (n % 2, 90 + 190 * (n % 5) + shift, 90 + 150 * (n // 5), 90) for n in range(20)
        ]
        return render_face_scene(*placements, size=(960, 640))

    first, *_, second = run_tracker(roster, [render_crowd(shift) for shift in range(0, 64, 8)])
    assert dict(first).keys() == dict(second).keys()
    assert sorted(name for _, name in second) == ["Ada"] * 10 + ["Bob"] * 10


def test_frame_size_may_change_but_time_must_increase(roster):
    tracker = FaceTracker(roster)
    tracker.update(render_frame(ADA), 0)
    assert tracker.update(np.zeros((3, 5), np.uint8), 1) == []
    with pytest.raises(ParameterError, match="in order"):
        tracker.update(EMPTY_FRAME, 0.5)


def run_enrollment_session(roster, images):
    tracker, session = FaceTracker(roster, min_size=60), EnrollmentSession()
    for index, image in enumerate(images):
        session.add_frame(tracker.update(image, index / 5), index / 5)
        if session.is_finished:
            return session.select_samples()
    raise AssertionError("the session did not end")


def test_session_selects_sharp_diverse_samples(roster):
    sharp, blurred = render_frame(ADA), cv2.GaussianBlur(render_frame(ADA), (0, 0), 3)
    [only] = run_enrollment_session(roster, [sharp, blurred] * 10)
    [best] = run_enrollment_session(roster, [sharp] * 20)
    assert compute_sharpness(only.crop) == pytest.approx(compute_sharpness(best.crop), rel=0.1)
    squeezed = [cv2.resize(sharp, (width, 240))[:, :270] for width in (320, 300, 280, 300)]
    assert len(run_enrollment_session(roster, squeezed * 5)) > 1


def test_session_samples_come_from_one_subject(roster):
    samples = run_enrollment_session(roster, [render_frame(ADA)] * 5 + [render_frame(BOB)] * 25)
    assert {roster.names[roster.compute_scores(p.descriptor).argmax()] for p in samples} == {"Bob"}
    two_equal_faces = render_face_scene((ADA, 130, 180, 100), (BOB, 350, 180, 100))
    assert run_enrollment_session(roster, [two_equal_faces] * 5 + [EMPTY_FRAME] * 80) == []


def test_session_rejects_a_face_that_its_own_samples_cannot_match(data):
    tracker, session = FaceTracker(EMPTY_ROSTER), EnrollmentSession()
    for frame in Video(data / "faces/video/jumping.mpg", grey=True):  # 32 px wide, and blurred
        session.add_frame(tracker.update(frame.pixels, frame.time), frame.time)
        if session.is_finished:
            break
    assert session.progress == 1
    assert session.select_samples() == []


def test_david_tracking_coverage(data, roster):
    david, tracker = face_sets.read_david(data / "faces"), FaceTracker(roster)
    found = [
        count_detected([face.face.box for face in tracker.update(frame.pixels, frame.time)], box)
        for frame, box in zip(Video(david.path, grey=True), david.truth, strict=False)
    ]
    assert np.mean(found) >= 0.85


def test_blinking_lamp_is_searched_locally_and_a_small_face_is_found_at_once(monkeypatch):
    room = render_face_scene(size=(640, 480))
    lit_room = cv2.circle(room.copy(), (100, 100), 10, (255, 255, 255), cv2.FILLED)
    areas, detect_faces = [], EMPTY_ROSTER.model.detect_faces

    def record_area(image, min_size):
        areas.append(image.shape[0] * image.shape[1] / (640 * 480))
        return detect_faces(image, min_size)

    monkeypatch.setattr(EMPTY_ROSTER.model, "detect_faces", record_area)
    tracker = FaceTracker(EMPTY_ROSTER)
    for index in range(17):
        assert tracker.update(lit_room if index % 2 else room, index / 30) == []
    assert len(areas) == 5 and sum(areas) < 3.2  # three periodic searches, and two of the lamp
    image = render_face_scene((ADA, 450, 300, 50), size=(640, 480))
    [face] = tracker.update(image, 17 / 30)
    assert areas[-1] < 1 and face.xyxy == pytest.approx(detect(image)[0].xyxy, abs=3)
