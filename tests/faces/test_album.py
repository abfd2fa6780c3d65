import os

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from visionsub.errors import InputError
from visionsub.faces import Album, FaceIndex, Gallery
from visionsub.faces.color_crops import extract_enrollment_faces
from visionsub.faces.extraction import extract_faces
from visionsub.media import read_photo

HEAD = astronaut()[20:220, 150:300]


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    paths = [tmp_path / "photos" / f"portrait-{index}.png" for index in range(3)]
    for index, path in enumerate(paths):
        Image.fromarray(HEAD[3 * index :]).save(path)
    return paths


@pytest.fixture
def album(paths, tmp_path):
    album = Album(paths[0].parent, Gallery(tmp_path / "gallery.sqlite"))
    album.scan_photos()
    return album


def list_analyzed_paths(index, paths):
    analyzed = []

    def analyze_photos(new_paths):
        analyzed.extend(new_paths)
        yield from map(index.analyze_photo, new_paths)

    list(index.load_photos(paths, analyze_photos))
    return analyzed


def summarize_groups(album):
    return [(group.name, len(group.faces)) for group in album.list_groups()]


def test_index_returns_the_extracted_faces_and_is_private(paths):
    index = FaceIndex()
    [fresh], [cached] = index.load_photos(paths[:1]), index.load_photos(paths[:1])
    expected = extract_faces(paths[0])
    np.testing.assert_array_equal(cached.descriptors, expected.descriptors)
    assert cached.faces[0].face.to_dict() == expected.faces[0].to_dict()
    assert (cached.faces[0].id, cached.faces[0].crop) == (fresh.faces[0].id, fresh.faces[0].crop)
    assert index.path.stat().st_mode & 0o077 == 0


def test_only_changed_photos_and_other_settings_are_analyzed(paths):
    assert list_analyzed_paths(FaceIndex(), paths) == paths
    status = paths[1].stat()
    paths[1].write_bytes(paths[1].read_bytes())
    os.utime(paths[1], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list_analyzed_paths(FaceIndex(), paths) == [paths[1]]
    assert list_analyzed_paths(FaceIndex(cropped=True), paths) == paths


def test_deleted_photo_leaves_nothing(album, paths):
    assert b"portrait-1" in album.index.path.read_bytes()
    face_id = album.photos[1].faces[0].id.encode()
    paths.pop(1).unlink()
    album.scan_photos()
    content = album.index.path.read_bytes()
    assert (b"portrait-1" in content, face_id in content) == (False, False)


def test_corrupt_index_is_rebuilt(album, paths):
    album.index.path.write_bytes(b"corrupt" * 1000)
    assert list_analyzed_paths(album.index, paths) == paths
    assert list_analyzed_paths(album.index, paths) == []


def test_running_search_stores_nothing_after_forget(paths, tmp_path):
    gallery, index = Gallery(tmp_path / "gallery.sqlite"), FaceIndex()
    gallery.enroll("Ada", paths[0])
    photos = index.load_photos(paths)
    next(photos)
    gallery.forget("Ada")
    assert [len(photo.faces) for photo in photos] == [1, 1]
    assert list(index.path.parent.iterdir()) == [index.path]
    assert b"portrait" not in index.path.read_bytes()


def test_forget_photo_erases_only_its_entry(album, paths):
    album.gallery.enroll("Ada", paths)
    album.gallery.forget_photo("Ada", album.gallery.list_photos("Ada")[1].id)
    assert list_analyzed_paths(album.index, paths) == [paths[1]]


def test_cancelled_scan_keeps_the_finished_photos(paths):
    def cancel_scan(completed, total):
        raise KeyboardInterrupt

    album = Album(paths[0].parent, Gallery(":memory:"))
    with pytest.raises(KeyboardInterrupt):
        album.scan_photos(cancel_scan)
    assert list_analyzed_paths(album.index, paths) == paths[1:]


def test_each_crop_is_in_color_and_enrolls_its_own_face(tmp_path):
    left, right = HEAD[:, :125], HEAD[:, ::-1][:, 25:]
    Image.fromarray(np.hstack([left, right])).save(tmp_path / "pair.png")
    index = FaceIndex()
    photo = index.analyze_photo(tmp_path / "pair.png")
    assert len(photo.faces) == 2
    for face, descriptor in zip(photo.faces, photo.descriptors, strict=True):
        assert np.ptp(read_photo(face.crop).pixels, axis=2).mean() > 10
        extracted = extract_enrollment_faces(face.crop, cropped=False, model=index.model)
        assert [item.box for item in extracted.faces] == [pytest.approx((48, 48, 96, 96), abs=2)]
        assert extracted.descriptors[0] @ descriptor > 0.9


def test_faces_can_be_named_moved_and_removed(album, paths):
    first, second, third = (photo.faces[0].id for photo in album.photos)
    assert summarize_groups(album) == [(None, 3)]
    album.name_faces([first, second], "Ada")
    assert album.find_photos("Ada") == paths
    album.name_faces([second], "Grace")
    album.remove_faces([third])
    reopened = Album(album.directory, Gallery(album.gallery.path))
    reopened.scan_photos()
    assert summarize_groups(reopened) == [("Ada", 1), ("Grace", 1)]
    assert [face.id for face in reopened.list_removed_faces()] == [third]
    assert reopened.export_xmp(reopened.photos[2]) is None
    reopened.name_faces([second, third], "Ada")
    assert summarize_groups(reopened) == summarize_groups(album) == [("Ada", 3)]
    with pytest.raises(InputError, match="'0123'"):
        album.name_faces(["0123"], "Ada")
