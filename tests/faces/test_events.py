import io
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.datasets.face_scenes import render_face_scene
from visionsub.errors import InputError, ParameterError
from visionsub.faces import EventRecorder, Gallery, TrackedFace, enroll_visit
from visionsub.faces.events.visit_tracker import VisitTracker
from visionsub.faces.extraction import extract_faces
from visionsub.media import Frame, Video, read_photo
from visionsub_apps.cli.faces.people import forget_person

FPS = 10
START_TIME = datetime(2026, 5, 1, 12, tzinfo=UTC)
PEOPLE = {"Ada": 0, "Bob": 1, "Eve": 2}
IMAGES = {n: render_face_scene((i, 80, 60, 60), size=(160, 120)) for n, i in PEOPLE.items()}
EXTRACTED = {name: extract_faces(image) for name, image in IMAGES.items()}


def make_face(person, track, name):
    extracted = EXTRACTED[person]
    return TrackedFace(extracted.faces[0], name, name, 0.8, track, extracted.crops[0])


ADA, BOB, EVE = make_face("Ada", 0, "Ada"), make_face("Bob", 1, "Bob"), make_face("Eve", 2, None)


class Scene:
    """Feeds a recorder with scripted tracks."""

    def __init__(self, gallery, start_time=START_TIME, **options):
        self.events, self.frame_count, self.start_time = [], 0, start_time
        self.recorder = EventRecorder(gallery, self.events.append, **options)

    def __enter__(self):
        self.recorder.__enter__()
        return self

    def __exit__(self, *details):
        self.recorder.__exit__(*details)

    def play(self, duration_s, *faces):
        for _ in range(round(duration_s * FPS)):
            time = self.frame_count / FPS
            pixels = IMAGES["Ada"] if faces else np.zeros_like(IMAGES["Ada"])
            wall_time = self.start_time + timedelta(seconds=time)
            self.recorder.process_frame(Frame(self.frame_count, time, pixels), faces, wall_time)
            self.frame_count += 1

    def get_summary(self):
        return [(event.type, event.visit.name) for event in self.events]


@pytest.fixture
def gallery(tmp_path):
    gallery = Gallery(tmp_path / "gallery")
    for name in ("Ada", "Bob"):
        gallery.enroll(name, IMAGES[name])
    return gallery


def list_media(gallery):
    return {p for p in gallery.events.directory.iterdir() if p.suffix in (".jpg", ".mp4")}


def test_visit_has_wall_times_and_private_files_with_pre_roll(gallery):
    with Scene(gallery, snapshots=True, clips=True) as scene:
        scene.play(4)
        scene.play(2, ADA)
        scene.play(6)
        assert scene.get_summary() == [("new", "Ada"), ("end", "Ada")]
    [visit] = gallery.events.list_visits()
    assert visit == scene.events[1].visit and scene.events[0].visit.end_time is None
    assert visit.start_time == START_TIME + timedelta(seconds=4)
    assert visit.end_time == START_TIME + timedelta(seconds=5.9)
    assert read_photo(visit.files["snapshot"]).size == (160, 120)
    assert read_photo(gallery.events.read_thumbnail(visit.id)).size[0] < 160
    first_face = next(frame for frame in Video(visit.files["clip"]) if frame.pixels.mean() > 20)
    assert first_face.time == pytest.approx(2, abs=0.3)
    directory = gallery.events.directory
    assert all(path.stat().st_mode & 0o077 == 0 for path in [directory, *directory.iterdir()])


def test_brief_false_name_is_never_published(gallery):
    with Scene(gallery) as scene:
        for _ in range(4):
            scene.play(0.4, make_face("Eve", 2, "Ada"))
            scene.play(0.4, EVE)
    assert scene.get_summary() == [("new", None), ("end", None)]


def test_late_name_is_an_update_and_another_name_is_another_visit(gallery):
    with Scene(gallery) as scene:
        scene.play(2, make_face("Ada", 0, None))
        scene.play(1, ADA)
        scene.play(1, make_face("Bob", 0, "Bob"))
    expected = [("new", None), ("update", "Ada"), ("new", "Bob"), ("end", "Ada"), ("end", "Bob")]
    assert scene.get_summary() == expected


@pytest.mark.parametrize(
    ("first", "second", "gap_s", "visit_count"),
    [
        (ADA, make_face("Ada", 9, "Ada"), 3.2, 1),
        (ADA, make_face("Ada", 9, "Ada"), 6, 2),
        (EVE, make_face("Eve", 9, None), 3.2, 1),
        (EVE, make_face("Bob", 9, None), 3.2, 2),
        (ADA, make_face("Ada", 9, None), 0, 1),
        (EVE, make_face("Eve", 9, "Bob"), 0, 1),
        (ADA, EVE, 0, 2),
        (EVE, ADA, 0, 2),
    ],
)
def test_new_track_continues_the_same_persons_visit(gallery, first, second, gap_s, visit_count):
    with Scene(gallery) as scene:
        scene.play(2, first)
        scene.play(gap_s)
        scene.play(2, second)
    types = [event.type for event in scene.events]
    assert len(gallery.events.list_visits()) == visit_count
    assert types.count("new") == types.count("end") == visit_count


def test_short_tracks_at_a_visitors_position_are_no_visits(gallery):
    with Scene(gallery) as scene:
        scene.play(0.5, make_face("Bob", 7, None))
        scene.play(2, EVE)
        for track in (8, 9):
            scene.play(0.5, make_face("Bob", track, None))
        scene.play(2, EVE)
    assert scene.get_summary() == [("new", None), ("end", None)]
    assert scene.events[0].visit.start_time == START_TIME


def test_outage_ends_open_visits(gallery):
    with Scene(gallery) as scene:
        scene.play(1, EVE)
        scene.recorder.set_online(False)
        scene.recorder.set_online(True)
        scene.play(1, ADA)
    types = [event.type for event in scene.events]
    assert types == ["new", "end", "offline", "online", "new", "end"]


def test_forget_during_a_visit_erases_it_finally(gallery):
    with Scene(gallery, snapshots=True, clips=True) as scene:
        scene.play(1, BOB)
        scene.play(1, ADA)
        Gallery(gallery.path).forget("Ada")
        scene.play(1, ADA)  # the tracker has not reloaded the gallery yet
        scene.play(3, make_face("Ada", 0, None))
    [visit] = gallery.events.list_visits()
    assert visit.name == "Bob" and list_media(gallery) == set(visit.files.values()) != set()
    assert b"Ada" not in (gallery.events.directory / "events.sqlite").read_bytes()
    assert scene.get_summary()[2:] == [("end", "Bob"), ("end", None)]


def test_name_from_an_outdated_roster_is_not_stored(gallery):
    with Scene(gallery, snapshots=True, clips=True) as scene:
        gallery.forget("Ada")
        scene.play(1, ADA)
    assert gallery.events.list_visits() == [] and list_media(gallery) == set()


def test_forget_erases_the_files_of_companions(gallery):
    with Scene(gallery, snapshots=True, clips=True) as scene:
        scene.play(2, ADA, EVE)
        gallery.forget("Ada")
        scene.play(3, EVE)
    assert [visit.name for visit in gallery.events.list_visits()] == [None]
    assert list_media(gallery) == set()


def test_forget_erases_unnamed_visits_of_the_same_face_only(gallery):
    with Scene(gallery, snapshots=True) as scene:
        scene.play(2, make_face("Ada", 0, None))
        scene.play(2, EVE)
    gallery.forget("Ada")
    assert gallery.events.list_visits() == [scene.events[-1].visit]
    assert len(list_media(gallery)) == 1


def test_forget_prompt_counts_everything_that_it_erases(gallery, monkeypatch, capsys):
    with Scene(gallery, snapshots=True) as scene:
        scene.play(2, ADA, BOB)
    with Scene(gallery) as scene:
        scene.play(2, make_face("Ada", 0, None))
    visits = gallery.events.list_visits()
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    forget_person("Ada", gallery=gallery.path)
    assert "2 visits, and the snapshots and clips of 1 visit by others" in capsys.readouterr().err
    assert gallery.events.list_visits() == visits


def test_moving_the_last_photo_keeps_the_visits_and_their_files(gallery):
    with Scene(gallery, snapshots=True) as scene:
        scene.play(2, ADA, BOB)
    gallery.move_photos([photo.id for photo in gallery.list_photos("Ada")], "Ida")
    assert {visit.name for visit in gallery.events.list_visits()} == {None, "Bob"}
    assert len(list_media(gallery)) == 2
    gallery.forget("Ida")
    assert [visit.name for visit in gallery.events.list_visits()] == ["Bob"]


def test_nearly_full_disk_stops_the_files_but_not_the_events(gallery, monkeypatch):
    warnings = []
    with Scene(gallery, snapshots=True, clips=True, on_warning=warnings.append) as scene:
        scene.play(1, ADA)
        monkeypatch.setattr("visionsub.faces.events.visit_writer.MIN_FREE_BYTES", float("inf"))
        scene.play(4, ADA, BOB)
    ada, bob = gallery.events.list_visits()
    assert Video(ada.files["clip"]).expected_frame_count <= 3 * FPS
    assert (bob.name, bob.files, len(scene.events), len(warnings)) == ("Bob", {}, 4, 2)


def test_visits_follow_rename_and_merge(gallery):
    with Scene(gallery) as scene:
        scene.play(1, ADA)
        gallery.rename("Ada", "Ida")
        scene.play(1, ADA)
        scene.play(1, make_face("Ada", 0, "Ida"))
    assert scene.get_summary() == [("new", "Ada"), ("update", "Ida"), ("end", "Ida")]
    gallery.merge("Ida", "Bob")
    assert len(gallery.events.list_visits(name="Bob")) == 1


def test_enroll_visit_names_the_visit_and_the_face(gallery):
    with Scene(gallery) as scene:
        scene.play(2, EVE)
    visit_id = scene.events[0].visit.id
    assert enroll_visit(gallery, "Eve", visit_id).added > 0
    assert gallery.events.get_visit(visit_id).name == "Eve"
    assert gallery.identify(IMAGES["Eve"])[0].name == "Eve"
    with pytest.raises(InputError, match="12345"):
        enroll_visit(gallery, "Eve", "12345")


def test_retention_erases_only_this_cameras_old_visits_while_running(gallery, monkeypatch):
    now = datetime.now(UTC)
    for camera in ("door", "desk"):
        with Scene(gallery, now, camera=camera, snapshots=True) as scene:
            scene.play(1, ADA)
    (own_file := gallery.events.directory / "notes.jpg").write_text("not written by visionsub")
    with Scene(gallery, camera="door", retain_days=7) as scene:
        assert len(gallery.events.list_visits()) == 2
        monkeypatch.setattr("time.time", (now + timedelta(days=8)).timestamp)
        scene.play(0.1)
    [visit] = gallery.events.list_visits()
    assert visit.camera == "desk" and list_media(gallery) == {own_file, visit.files["snapshot"]}


def test_next_recorder_ends_the_visit_of_a_killed_one_but_not_of_a_running_one(gallery):
    script = (
        f"import os, runpy; m = runpy.run_path({__file__!r}); "
        f"scene = m['Scene'](m['Gallery']({str(gallery.path)!r}), clips=True).__enter__(); "
        "scene.play(5, m['ADA']); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    [visit] = gallery.events.list_visits()
    assert visit.end_time >= START_TIME + timedelta(seconds=2.9)
    assert Video(visit.files["clip"]).expected_frame_count >= 3 * FPS
    with Scene(gallery) as scene:
        scene.play(1, BOB)
        with Scene(gallery) as other_scene:
            assert gallery.events.list_visits(name="Bob")[0].end_time is None
    assert scene.get_summary() == [("end", "Ada"), ("new", "Bob"), ("end", "Bob")]
    assert other_scene.events == []


def test_memory_does_not_grow_with_the_visit_count(gallery):
    sizes = []
    with Scene(gallery) as scene:
        tracemalloc.start()
        for track in range(20):
            scene.play(0.7, make_face("Ada", track, "Ada"))
            scene.frame_count += 6 * FPS
            scene.events.clear()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[-1] - sizes[4] < 3 * IMAGES["Ada"].nbytes


@given(st.lists(st.tuples(st.floats(0.01, 3), st.sampled_from([None, "Ada", "Bob"])), max_size=30))
def test_visit_never_changes_its_name(steps):
    tracker, time, names = VisitTracker(Gallery(":memory:").model), 0, {}
    for duration_s, name in steps:
        time += duration_s
        tracker.update([make_face("Ada", 0, name)], IMAGES["Ada"], time)
        for visit in tracker.visits:
            assert names.get(visit) in (None, visit.name)
            names[visit] = visit.name


def test_gallery_without_a_recorder_creates_no_event_store(gallery):
    gallery.forget("Ada")
    assert gallery.events.list_visits() == [] and not gallery.events.directory.exists()
    with pytest.raises(ParameterError, match="in memory"), EventRecorder(Gallery(":memory:")):
        pass
