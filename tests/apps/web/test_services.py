import os
import stat
import subprocess
import sys
import threading
from base64 import b64decode

import numpy as np
import pytest

from visionsub.faces import Gallery
from visionsub.media import Video, VideoWriter, read_photo
from visionsub_apps.web.jobs import JobReport
from visionsub_apps.web.services import people

GUIDES = {"method": "guides", "guides": [[[200, 80], [180, 400]], [[450, 80], [470, 400]]]}


def count_faces_by_name(client):
    groups = client.call_api("GET", "people")["groups"]
    return {group["name"]: len(group["faces"]) for group in groups if group["name"]}


def scan_faces(client):
    assert client.run_job("people/scan")["state"] == "done"
    groups = client.call_api("GET", "people")["groups"]
    return [face["id"] for group in groups for face in group["faces"]]


def test_server_starts_without_the_image_libraries():
    source = "import sys, visionsub_apps.web.server; print({'numpy', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "set()"


def test_browser_is_opened_before_the_web_framework_is_imported():
    source = "import sys, visionsub_apps.web.launcher; print('fastapi' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True).strip() == "False"


def test_names_and_corrections_survive_a_restart_until_the_command_forgets(
    open_client, copy_samples, cli, tmp_path
):
    copy_samples("portrait.jpg", "wall.jpg")
    with open_client() as client:
        client.add_sources("people", "")
        first, *others = scan_faces(client)
        client.run_job("people/name", {"faces": [first, *others], "name": "Zoë Quux"})
        client.call_api("POST", "people/remove", {"faces": [first]})
    with open_client() as client:
        scan_faces(client)
        assert count_faces_by_name(client) == {"Zoë Quux": len(others)}
        assert [face["id"] for face in client.call_api("GET", "people")["removed"]] == [first]
        assert cli("faces", "forget", "Zoë Quux", "--yes").code == 0
        assert count_faces_by_name(client) == {}
    stored = [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600}
    assert not any(b"Quux" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_gallery_photo_outside_the_album_can_be_moved_and_erased(client, sample_directory):
    Gallery().enroll("Ada", sample_directory / "portrait.jpg")
    [face_id] = scan_faces(client)
    crops = client.call_api("POST", "people/crops", {"faces": [face_id, "enrolled-99", "ab"]})
    assert [read_photo(b64decode(crop)).size for crop in crops.values()] == [(128, 128)]
    client.run_job("people/name", {"faces": [face_id], "name": "Eileen"})
    assert [photo.source for photo in Gallery().list_photos("Eileen")] == ["portrait.jpg"]
    assert count_faces_by_name(client) == {"Eileen": 1}
    client.call_api("POST", "people/remove", {"faces": scan_faces(client)})
    assert Gallery().list_people() == []


def test_forget_cancels_the_queued_naming_of_that_person(client, copy_samples):
    copy_samples("wall.jpg")
    client.add_sources("people", "")
    first, *others = scan_faces(client)
    client.run_job("people/name", {"faces": [first], "name": "Ada"})
    forgotten, jobs = threading.Event(), client.app.state.services.jobs
    jobs.submit_job("edits", "people", "Blocking", lambda _: (forgotten.wait(60), JobReport())[1])
    job = client.call_api("POST", "people/name", {"faces": others, "name": "Ada"})
    client.call_api("POST", "people/forget", {"name": "Ada"})
    forgotten.set()
    assert client.wait_for_job(job)["state"] == "cancelled"
    assert Gallery().list_people() == []


def test_removing_the_last_face_discards_the_checkpoints(client, sample_directory, monkeypatch):
    discarded_paths = []
    monkeypatch.setattr(people, "discard_checkpoints", discarded_paths.append)
    Gallery().enroll("Ada", sample_directory / "portrait.jpg")
    client.call_api("POST", "people/remove", {"faces": scan_faces(client)})
    assert discarded_paths == [Gallery().path]


def test_photos_with_the_same_stem_keep_their_own_exports(client, root, sample_directory):
    downloads = set()
    for name in ("a.jpg", "a.jpeg"):
        (root / name).write_bytes((sample_directory / "street.jpg").read_bytes() + name.encode())
        job = client.run_job("perspective/export", path=name, fspy=True)
        downloads.add(job["report"]["download"]["id"])
    assert len(downloads) == 2


def test_cancelled_scan_keeps_the_finished_and_the_indexed_photos(
    client, copy_samples, monkeypatch
):
    copy_samples("blank.png", "portrait.jpg", "street.jpg", "wall.jpg")
    client.add_sources("people", "wall.jpg")
    wall_ids = scan_faces(client)
    client.call_api("DELETE", "files/sources/people")
    client.add_sources("people", "portrait.jpg", "")
    started, cancelled = threading.Event(), threading.Event()

    def analyze_after_cancellation(index, _, paths):
        started.set()
        cancelled.wait(60)
        yield from map(index.analyze_photo, paths)

    monkeypatch.setattr(people, "analyze_on_workers", analyze_after_cancellation)
    job = client.call_api("POST", "people/scan")
    started.wait(60)
    client.call_api("POST", f"jobs/{job['id']}/cancel")
    cancelled.set()
    assert client.wait_for_job(job)["state"] == "cancelled"
    overview = client.call_api("GET", "people")
    assert (overview["unscanned_count"], overview["errors"]) == (2, [])
    assert sum(len(group["faces"]) for group in overview["groups"]) == len(wall_ids) + 1


def test_stopped_server_keeps_the_analyzed_part_of_a_video(open_client, root):
    image = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    with VideoWriter(root / "a.mp4") as writer:
        for _ in range(3000):
            writer.write(image)
    with open_client() as client:
        job = client.call_api("POST", "video/segment", {"save": []}, path="a.mp4")
        client.wait_for_job(job, lambda job: job["completed"])
    with open_client() as client:
        result = client.call_api("GET", "video", path="a.mp4")["result"]
        assert (result["is_complete"], result["warnings"]) == (False, [])
        assert 0 < result["frames"] == len(list(Video(root / result["files"]["overlay"])))
        os.utime(root / "a.mp4", (0, 0))
        assert client.call_api("GET", "video", path="a.mp4")["result"] is None


def test_guides_survive_a_restart_and_export_as_previewed(open_client, copy_samples, root):
    copy_samples("street.jpg", "blank.png")
    settings = GUIDES | {"strength": 0.8, "aspect": "1:1"}
    with open_client() as client:
        client.add_sources("perspective", "street.jpg", "blank.png")
        client.call_api("PUT", "perspective/settings", settings, path="street.jpg")
        preview = client.post("/api/perspective/preview?path=street.jpg", json=settings).content
    with open_client() as client:
        client.run_job("perspective/scan")
        refused, accepted = client.call_api("GET", "perspective")
        report = client.run_job("perspective/export-all")["report"]
    assert (refused["file"]["name"], accepted["refusal"]) == ("blank.png", None)
    assert report["warnings"] == [f"blank.png: {refused['refusal']}"]
    expected = read_photo(preview).pixels
    exported = read_photo(root / "visionsub-out/street.upright.jpg", max_side=len(expected)).pixels
    assert exported.shape[0] == exported.shape[1]
    assert np.abs(exported.astype(int) - expected).mean() < 4


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems require Unicode names")
def test_file_name_may_be_any_bytes(client, root, sample_directory):
    name = os.fsdecode(b"caf\xe9 100% #1+.jpg")
    (root / name).write_bytes((sample_directory / "street.jpg").read_bytes())
    [file] = client.call_api("GET", "files")["files"]
    download = client.run_job("perspective/export", path=file["id"])["report"]["download"]
    assert download["name"] == "caf? 100% #1+.upright.jpg"
    assert read_photo(client.get("/api/files/output", params={"path": download["id"]}).content)
