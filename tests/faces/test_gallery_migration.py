"""Commit e7a1319 wrote `files/gallery_v1.sqlite` from scikit-image's public-domain astronaut.

It enrolled the photo as "Eileen", the photo and its mirror image as "Eileen " with a trailing
space, and a region of the suit with `cropped=True` as " Zoe\u0308".
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from skimage.data import astronaut

from visionsub.errors import GalleryError
from visionsub.faces import Gallery, Person, gallery_schema, gallery_store

EXPECTED_PEOPLE = [Person("Eileen", 3), Person("Zoe\u0308", 1)]


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("files") / "gallery_v1.sqlite", tmp_path))


def read_photos(path):
    with closing(sqlite3.connect(path)) as database:
        return set(database.execute("SELECT digest, crop FROM photos"))


def test_version_1_migrates_with_all_photos_and_trimmed_names(path):
    expected_photos = read_photos(path)
    gallery = Gallery(path)
    assert read_photos(path) == expected_photos
    assert gallery.list_people() == EXPECTED_PEOPLE
    assert [photo.is_aligned for photo in gallery.list_photos("Eileen")] == [True] * 3
    assert [photo.is_aligned for photo in gallery.list_photos("Zo\u00eb")] == [False]
    assert gallery.identify(astronaut())[0].name == "Eileen"
    assert gallery.enroll("Eileen", astronaut()).added == 0
    gallery.forget("Eileen")
    assert b"Eileen" not in path.read_bytes()


def test_interrupted_migration_leaves_version_1_unchanged(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(gallery_schema, "move_photos", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Gallery(path)
    assert path.read_bytes() == before


def test_read_only_version_1_is_readable(path, monkeypatch):
    connect, before = gallery_store._connect, path.read_bytes()

    def connect_read_only(target):  # file permissions do not restrict root
        database = connect(target)
        database.execute(f"PRAGMA query_only = {target != gallery_store.MEMORY_PATH}")
        return database

    monkeypatch.setattr(gallery_store, "_connect", connect_read_only)
    assert Gallery(path).list_people() == EXPECTED_PEOPLE
    assert Gallery(path).identify(astronaut())[0].name == "Eileen"
    with pytest.raises(GalleryError, match="permissions"):
        Gallery(path).forget("Eileen")
    assert path.read_bytes() == before
