import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from fastapi.testclient import TestClient

from visionsub.media import write_image
from visionsub_apps.tasks import samples
from visionsub_apps.web.context import Services
from visionsub_apps.web.server import create_app
from visionsub_apps.web.services import worker
from visionsub_apps.web.workspace import Workspace

TOKEN = "test-token"
JOB_TIMEOUT_S = 120


class ApiClient(TestClient):
    def call_api(self, method, path, body=None, /, **query):
        response = self.request(method, f"/api/{path}", params=query, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def run_job(self, path, body=None, /, **query):
        return self.wait_for_job(self.call_api("POST", path, body, **query))

    def wait_for_job(self, job, is_ready=lambda job: False):
        deadline = time.monotonic() + JOB_TIMEOUT_S
        while job["state"] in ("queued", "running") and not is_ready(job):
            assert time.monotonic() < deadline
            time.sleep(0.02)
            [job] = (item for item in self.call_api("GET", "jobs") if item["id"] == job["id"])
        return job

    def add_sources(self, page, *paths):
        self.call_api("POST", f"files/sources/{page}", {"paths": paths})


@pytest.fixture(autouse=True)
def keep_worker_priority(monkeypatch):
    """On a loaded machine, a worker with a lower priority would exceed the timeouts."""
    monkeypatch.setattr(worker, "WORKER_NICENESS", 0)


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    """portrait.jpg, wall.jpg (three faces), street.jpg and blank.png; not to be modified."""
    directory = tmp_path_factory.mktemp("samples")
    samples.write_face_photos(directory)
    samples.write_street_photo(directory)
    write_image(directory / "blank.png", np.full((240, 320), 128, np.uint8))
    return directory


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty served directory, with the same private directories as the `cli` fixture."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def copy_samples(root, sample_directory):
    def copy_files(*names):
        for name in names:
            (root / name).write_bytes((sample_directory / name).read_bytes())

    return copy_files


@pytest.fixture
def open_client(root):
    """Start an in-process server of `root`. Leaving the block stops it."""

    @contextmanager
    def open_server():
        with closing(Services(Workspace(root))) as services:
            headers = {"Authorization": f"Bearer {TOKEN}", "Host": "127.0.0.1:8730"}
            app = create_app(services, TOKEN)
            with ApiClient(app, base_url="http://127.0.0.1:8730", headers=headers) as client:
                yield client

    return open_server


@pytest.fixture
def client(open_client):
    with open_client() as client:
        yield client
