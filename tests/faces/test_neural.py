"""The tests that run networks need a `models` directory beside `VISIONSUB_DATA`."""

import hashlib
import pickle
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from skimage.data import astronaut

from visionsub import faces
from visionsub.engine.subspace import normalize_rows
from visionsub.errors import InputError, ParameterError, UnavailableError
from visionsub.faces.calibration import Calibration
from visionsub.faces.models import download
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.media.image_ops import resize_image
from visionsub.media.photo import write_image

CONTENT = b"a network"
FILE = download.HubFile("owner/repository", "network.onnx", hashlib.sha256(CONTENT).hexdigest())


def make_embeddings(count, bias=0.25, seed=0):
    """Return unit vectors with a common component, and one axis of high variance."""
    rows = np.random.default_rng(seed).normal(size=(count, 128)) / 128**0.5
    rows[:, 0], rows[:, 1] = rows[:, 0] + bias, 4 * rows[:, 1]
    return normalize_rows(rows).astype(np.float32)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A mock of the hub on loopback, whose `status` and `content` a test may change."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.paths.append(self.path)
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.content)))
            self.send_header("ETag", f'"{FILE.sha256}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.content, server.paths = 200, CONTENT, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(download.platformdirs, "user_cache_path", lambda _: tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def directory(data):
    if not (data.parent / "models").is_dir():
        pytest.skip("there are no networks beside VISIONSUB_DATA")
    return data.parent / "models"


@pytest.fixture(scope="module")
def calibrated_path(directory, data, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibrated") / "gallery.sqlite"
    faces.calibrate_model(faces.load_model(directory), data / "faces/fairface", path)
    return path


def test_download_is_cached_and_a_corrupt_copy_is_replaced(hub):
    path = download.fetch_file(FILE)
    assert "/owner/repository/resolve/main/network.onnx" in hub.paths
    hub.paths.clear()
    assert (download.fetch_file(FILE).read_bytes(), hub.paths) == (CONTENT, [])
    path.write_bytes(b"damaged")
    assert download.fetch_file(FILE).read_bytes() == CONTENT
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("status", "content", "message"),
    [(200, b"a netw0rk", "is corrupt"), (403, b"", "cannot download"), (404, b"", "cannot down")],
)
def test_failed_download_is_an_error_and_leaves_no_file(hub, tmp_path, status, content, message):
    hub.status, hub.content = status, content
    with pytest.raises(UnavailableError, match=f"{message}.*--model DIRECTORY"):
        download.fetch_file(FILE)
    assert not list((tmp_path / "models").iterdir())


def test_download_without_the_extra_names_it(hub, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UnavailableError, match=r"visionsub\[neural\]"):
        download.fetch_file(FILE)


def test_invalid_models_are_rejected(tmp_path):
    for name, message in (("nueral", "must be builtin"), ("", "must be"), (tmp_path, "0 files")):
        with pytest.raises(ParameterError, match=message):
            faces.load_model(name)
    with pytest.raises(ParameterError, match="needs no calibration"):
        faces.calibrate_model(faces.load_model(), [])
    for name in ("face_detection_yunet.onnx", "face_recognition.onnx"):
        (tmp_path / name).write_text("a Git LFS pointer")
    with pytest.raises(UnavailableError, match="damaged"):
        faces.detect(astronaut(), model=faces.load_model(tmp_path))


def test_calibration_removes_the_common_directions_of_unseen_faces():
    calibration = Calibration.from_embeddings(make_embeddings(300))
    raw = make_embeddings(200, seed=1)
    descriptors, pairs = calibration.compute_descriptors(raw), np.triu_indices(200, 1)
    before, after = (raw @ raw.T)[pairs], (descriptors @ descriptors.T)[pairs]
    assert abs(after.mean()) < 0.01 < 0.04 < before.mean()
    assert after.std() < 0.85 * before.std()
    assert after.std() == pytest.approx(calibration.impostor_std, rel=0.1)


@pytest.mark.parametrize(
    ("embeddings", "message"),
    [
        (np.empty(0), "too small"),
        (make_embeddings(60), "too small"),
        (np.tile(make_embeddings(30), (10, 1)), "too alike.*about 30 different"),
        (make_embeddings(400, bias=0.7), "too alike.*mean similarity"),
    ],
)
def test_unsuitable_cohort_is_refused(embeddings, message):
    with pytest.raises(InputError, match=message):
        Calibration.from_embeddings(embeddings)


def test_uncalibrated_network_gives_builtin_descriptors_at_any_face_size(directory):
    model = faces.load_model(directory)
    assert model.model_id == BUILTIN_MODEL.model_id
    portrait = astronaut()[:250, 100:350]
    [expected] = faces.encode_faces(portrait)
    for side in (150, 1500):
        [descriptor] = faces.encode_faces(resize_image(portrait, (side, side)), model=model)
        assert faces.compare_faces(descriptor, expected).is_match
    assert faces.encode_faces(np.zeros((1, 300), np.uint8), model=model).shape == (0, 1921)


def test_calibrated_model_serves_a_gallery_of_the_builtin_model(directory, calibrated_path, data):
    model, album = faces.load_model(directory, calibrated_path), data / "faces/album"
    assert pickle.dumps(model) == pickle.dumps(replace(model))  # a checkpoint's key
    faces.Gallery(calibrated_path).enroll("Ada", album / "person1/0.jpg")
    gallery = faces.Gallery(calibrated_path, model=model)
    assert gallery.roster().descriptor_sums.shape == (1, 257)
    paths = [album / f"person{person}/{index}.jpg" for person in (1, 2) for index in (2, 3, 4)]
    assert [gallery.identify(path)[0].name for path in paths] == ["Ada"] * 3 + [None] * 3
    groups = [image[0][1] for image in faces.group(paths, model=model)]
    assert groups == [groups[0]] * 3 + [1 - groups[0]] * 3
    assert gallery.identify(np.zeros((50, 50), np.uint8)) == []


def test_workers_give_the_same_records(cli, directory, calibrated_path, data):
    album, options = data / "faces/album/person4", ["--model", directory, "--json"]
    enrolled = cli("faces", "enroll", "Eve", album / "0.jpg", *options)
    assert enrolled.err.count("faces calibrate") == 1
    options += ["--gallery", calibrated_path]
    faces.Gallery(calibrated_path).enroll("Eve", album / "0.jpg")
    serial, parallel = (cli("faces", "identify", album, *options, "--jobs", n) for n in (1, 2))
    assert (serial.records, serial.err) == (parallel.records, "")
    assert [record["faces"][0]["name"] for record in serial.records] == ["Eve"] * 4


@pytest.fixture(scope="module")
def scheduler_address():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("model", ["builtin", "neural"])
def test_dask_cluster_gives_the_same_records(cli, scheduler_address, model, request, tmp_path):
    gallery_path, portrait = tmp_path / "gallery.sqlite", astronaut()[:250, 100:350]
    if model == "neural":
        model = request.getfixturevalue("directory")
        request.getfixturevalue("calibrated_path").copy(gallery_path)
    faces.Gallery(gallery_path).enroll("Eileen", [portrait])
    for index in range(3):
        write_image(tmp_path / "photos" / f"{index}.jpg", portrait[5 * index :, ::-1])
    options = ["photos", "--model", model, "--json"]
    for command in ("detect", "identify", "cluster"):
        gallery_option = [] if command == "detect" else ["--gallery", gallery_path]
        arguments = ["faces", command, *options, *gallery_option]
        local = cli(*arguments, "--jobs", 1)
        empty_cache = {"XDG_CACHE_HOME": str(tmp_path / f"cache-{command}")}  # no face index
        remote = cli(*arguments, "--scheduler", scheduler_address, env=empty_cache)
        assert (local.code, remote.code) == (0, 0), local.err + remote.err
        assert len(local.records) >= 3
        assert remote.records == local.records
