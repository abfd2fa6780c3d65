import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionsub.errors import GalleryError, InputError, ParameterError
from visionsub.faces import Gallery, Person, encode_faces
from visionsub.faces.models.builtin import BuiltinFaceModel

# Batches of different sizes round float32 differently, and the descriptor's square root magnifies
# that in entries near zero. A typical entry is 0.02.
TOLERANCE = 2e-4


def make_crop(seed):
    return np.random.default_rng(seed).integers(256, size=(96, 80), dtype=np.uint8)


def enroll_crops(gallery, name, *seeds):
    return gallery.enroll(name, [make_crop(seed) for seed in seeds], cropped=True, force=True)


def execute_sql(path, script):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(script)


@pytest.fixture
def gallery(tmp_path):
    gallery = Gallery(tmp_path / "private" / "a ?#%20 é.sqlite")
    enroll_crops(gallery, "Ada", 1, 2)
    enroll_crops(gallery, "Bob", 3)
    return gallery


def test_reading_creates_no_file(tmp_path):
    gallery = Gallery(tmp_path / "new.sqlite")
    assert gallery.list_people() == []
    [face] = gallery.identify(make_crop(0), cropped=True)
    assert (face.name, face.nearest, face.score) == (None, None, None)
    assert not list(tmp_path.iterdir())


def test_gallery_is_one_private_file(gallery):
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    assert gallery.path.stat().st_mode & 0o077 == gallery.path.parent.stat().st_mode & 0o077 == 0
    assert Gallery(gallery.path).list_people() == [Person("Ada", 2), Person("Bob", 1)]


def test_incremental_enrollment_gives_the_same_mean(gallery):
    enroll_crops(gallery, "Cy", 1)
    enroll_crops(gallery, "Cy", 2, 1)
    ada, _, cy = gallery.roster().templates.means
    np.testing.assert_allclose(ada, cy, atol=TOLERANCE)


def test_threshold_increases_with_gallery_size_and_lower_rate(gallery):
    two = gallery.roster().thresholds[0]
    assert gallery.roster(0.001).thresholds[0] > two
    enroll_crops(gallery, "Cy", 4)
    assert gallery.roster().thresholds[0] > two
    with pytest.raises(ParameterError, match="stranger_rate"):
        gallery.roster(5)


@given(name=st.text(min_size=1).filter(str.strip))
def test_names_may_be_any_text(name, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("names") / "g")
    enroll_crops(gallery, name, 1)
    assert gallery.identify(make_crop(1), cropped=True)[0].name == name.strip()
    gallery.rename(name, f"'); {name}")
    assert gallery.list_people() == [Person(f"'); {name}".strip(), 1)]


def test_names_are_compared_in_nfc(gallery):
    enroll_crops(gallery, "Zoe\u0301", 4)
    enroll_crops(gallery, "Zo\u00e9", 5)
    assert gallery.get_person("Zo\u00e9") == Person("Zoe\u0301", 2)


def test_invalid_names_leave_the_file_unchanged(gallery):
    before = gallery.path.read_bytes()
    for call, error in [
        (lambda: enroll_crops(gallery, " ", 4), ParameterError),
        (lambda: enroll_crops(gallery, "caf\udce9", 4), InputError),
        (lambda: gallery.rename("Ada", "Bob"), InputError),
        (lambda: gallery.rename("Ada", ""), ParameterError),
        (lambda: gallery.rename("Cy", "Di"), InputError),
        (lambda: gallery.forget("%"), InputError),
    ]:
        with pytest.raises(error):
            call()
    assert gallery.path.read_bytes() == before


def test_forget_leaves_no_trace(gallery):
    for number in range(60):  # enough rows to split pages, which leaves copies behind
        enroll_crops(gallery, f"Person {number:02} " + "x" * 100, 100 + number)
        if number == 30:
            enroll_crops(gallery, "Person 15 Maiden", 7)
    gallery.rename("Person 15 Maiden", "Person 45 Married")
    mean = gallery.roster().templates.means[gallery.roster().names.index("Person 45 Married")]
    with closing(sqlite3.connect(gallery.path)) as database:
        query = (
            "SELECT digest, descriptor_sum FROM photos NATURAL JOIN descriptor_sums WHERE person=?"
        )
        digest, descriptor = database.execute(query, ["Person 45 Married"]).fetchone()
    np.testing.assert_allclose(np.frombuffer(descriptor[:-4], "<f4"), mean, atol=TOLERANCE)
    traces = [b"Married", digest, descriptor[-200:-150], make_crop(7)[40].tobytes()[:40]]
    assert all(trace in gallery.path.read_bytes() for trace in traces)

    gallery.forget("Person 45 Married")
    assert not any(trace in gallery.path.read_bytes() for trace in [b"Maiden", *traces])
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    assert len(gallery.list_people()) == 62


def test_another_model_recomputes_and_stores_descriptors(gallery, monkeypatch):
    class NegatedModel(BuiltinFaceModel):
        model_id = "negated"

        def compute_descriptors(self, crops, *, is_aligned=True):
            return -super().compute_descriptors(crops, is_aligned=is_aligned)

    before = gallery.roster().templates.means
    gallery = Gallery(gallery.path, model=NegatedModel())
    np.testing.assert_allclose(gallery.roster().templates.means, -before, atol=TOLERANCE)
    for model_class in (NegatedModel, BuiltinFaceModel):  # both results were stored
        monkeypatch.setattr(model_class, "compute_descriptors", None)
    np.testing.assert_array_equal(Gallery(gallery.path).roster().templates.means, before)
    np.testing.assert_allclose(gallery.roster().templates.means, -before, atol=TOLERANCE)


def test_photo_ids_are_stable_and_never_reused(gallery):
    assert [photo.id for photo in gallery.list_photos("Ada")] == [1, 2]
    gallery.forget("Bob")
    gallery.forget_photo("Ada", 1)
    gallery.rename("Ada", "Eve")
    enroll_crops(gallery, " Eve\t", 4)
    assert [photo.to_dict() for photo in gallery.list_photos("Eve")] == [
        {"id": photo_id, "name": "Eve", "source": None, "cropped": True} for photo_id in (2, 4)
    ]


def test_forget_photo_removes_it_from_the_template_and_the_file(gallery):
    with pytest.raises(InputError, match="no photo with the id 3"):
        gallery.forget_photo("Ada", 3)
    gallery.forget_photo("Ada", 1)
    assert make_crop(1)[40].tobytes()[:40] not in gallery.path.read_bytes()
    expected = encode_faces(make_crop(2), cropped=True)[0]
    np.testing.assert_allclose(gallery.roster().descriptor_sums[0], expected, atol=TOLERANCE)
    gallery.forget_photo("Ada", 2)
    assert gallery.list_people() == [Person("Bob", 1)]


def test_merge_moves_photos_and_sums_descriptors(gallery):
    expected = gallery.roster().descriptor_sums.sum(axis=0)
    with pytest.raises(InputError, match="two different people"):
        gallery.merge("Ada", "Ada ")
    assert gallery.merge("Ada", "Bob") == Person("Bob", 3)
    assert [photo.id for photo in gallery.list_photos("Bob")] == [1, 2, 3]
    np.testing.assert_allclose(gallery.roster().descriptor_sums, [expected], atol=TOLERANCE)


KILLED_WRITER_SCRIPT = """
import os, signal, sys, numpy as np
from visionsub.faces import Gallery
from visionsub.faces.enrollment import FaceSample
def generate_samples():
    for index in range(200):  # more than SQLite's page cache holds
        yield FaceSample(np.zeros((128, 128), np.uint8), np.ones(8), b"%d" % index)
    os.kill(os.getpid(), signal.SIGKILL)
Gallery(sys.argv[1]).add_samples("Ada", generate_samples())
"""


def test_kill_during_the_first_enrollment_leaves_an_empty_gallery(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "g"], check=False)
    assert (tmp_path / "g").stat().st_size > 1e6
    assert Gallery(tmp_path / "g").list_people() == []
    assert enroll_crops(Gallery(tmp_path / "g"), "Ada", 1).added == 1


def test_foreign_files_are_rejected_unmodified(tmp_path):
    (tmp_path / "text").write_text("Ada")
    execute_sql(tmp_path / "other", "PRAGMA journal_mode = WAL; CREATE TABLE people (name)")
    (tmp_path / "directory").mkdir()
    os.mkfifo(tmp_path / "pipe")

    def read_directory_state():
        return {p: (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in tmp_path.iterdir()}

    before = read_directory_state()
    for path in before:
        with pytest.raises(GalleryError, match="not a visionsub gallery"):
            enroll_crops(Gallery(path), "Ada", 1)
    assert read_directory_state() == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 3", "newer format"),
        ("CREATE TRIGGER t AFTER INSERT ON people BEGIN DELETE FROM photos; END", "damaged"),
        ("UPDATE people SET name = x'00'", "damaged"),
        ("UPDATE people SET name = CAST(x'ff' AS TEXT)", "damaged"),
        ("DELETE FROM descriptor_sums; UPDATE photos SET crop = 7", "damaged"),
    ],
)
def test_modified_gallery_is_rejected(gallery, change, message):
    execute_sql(gallery.path, change)
    with pytest.raises(GalleryError, match=message):
        Gallery(gallery.path).roster()


def test_corrupt_gallery_is_rejected_or_correct(gallery, tmp_path):
    original, expected = gallery.path.read_bytes(), gallery.roster()
    rng, rejected_count = np.random.default_rng(0), 0
    for trial in range(int(os.environ.get("VISIONSUB_FUZZ", 150))):
        content = np.frombuffer(original, np.uint8).copy()
        page = 4096 * rng.integers(rng.choice([6, len(content) // 4096]))
        offsets = page + rng.integers(*rng.choice([(0, 120), (3600, 4096), (0, 4096)]), size=3)
        content[offsets] = rng.integers(256, size=3)
        path = tmp_path / "damaged"
        path.write_bytes(content[: offsets[0] + 1 if trial % 10 == 0 else None].tobytes())
        try:
            roster = Gallery(path).roster()
        except GalleryError:
            rejected_count += 1
            continue
        for name, mean in zip(roster.names, roster.templates.means, strict=True):
            np.testing.assert_allclose(
                mean, expected.templates.means[expected.names.index(name)], atol=TOLERANCE
            )
        with suppress(GalleryError, InputError):
            enroll_crops(Gallery(path), "Ada", 9)
            Gallery(path).rename("Ada", "Eve")
            Gallery(path).forget("Bob")
    assert rejected_count


def test_concurrent_threads_lose_no_enrollment(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: enroll_crops(Gallery(tmp_path / "g"), "Ada", seed), range(12)))
    assert Gallery(tmp_path / "g").list_people() == [Person("Ada", 12)]


WRITER_SCRIPT = """
import itertools, sys, numpy as np
from visionsub.faces import Gallery
for n in itertools.count():
    crops = np.random.default_rng(n).integers(256, size=(2, 96, 80), dtype=np.uint8)
    Gallery(sys.argv[1]).enroll(f"{sys.argv[2]} {n}", crops, cropped=True, force=True)
    print(sys.argv[2], n, flush=True)
"""


def test_killed_writers_lose_no_confirmed_enrollment(tmp_path):
    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "g"]
    writers = [subprocess.Popen([*command, n], stdout=subprocess.PIPE, text=True) for n in "ab"]
    try:
        confirmed = [writer.stdout.readline() for _ in range(10) for writer in writers]
    finally:
        for writer in writers:
            writer.kill()
    confirmed += [line for writer in writers for line in writer.communicate()[0].splitlines()]
    people = Gallery(tmp_path / "g").list_people()
    assert {line.strip() for line in confirmed} <= {person.name for person in people}
    assert {person.photo_count for person in people} == {2}


def test_cropped_impostors_stay_unknown(tmp_path, data):
    gallery, orl = Gallery(tmp_path / "cropped.sqlite"), data / "faces/orl"
    for person in range(1, 11):
        gallery.enroll(f"s{person}", sorted(orl.glob(f"s{person}/[1-5].pgm")), cropped=True)
    roster = gallery.roster()

    def compute_named_fraction(people):
        photos = [path for person in people for path in orl.glob(f"s{person}/[6-9].pgm")]
        return np.mean([roster.identify(path, cropped=True)[0].name is not None for path in photos])

    assert compute_named_fraction(range(1, 11)) > 0.7
    assert compute_named_fraction(range(11, 41)) < 0.04
