import io
import os
import signal
import socket
import struct
import subprocess
import sys
import zipfile

import httpx2
import pytest
from starlette.websockets import WebSocketDisconnect
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from visionsub_apps.web.limits import MAX_FRAME_BYTES, MAX_JSON_BYTES, MAX_UPLOAD_BYTES

ORIGIN = "http://127.0.0.1:8730"
FILE_ROUTES = ["files", "files/image", "files/output", "video", "video/frame", "perspective/source"]


@pytest.fixture
def browser_client(client):
    """A client that has exchanged the token for the cookie."""
    token = client.headers.pop("Authorization").removeprefix("Bearer ")
    response = client.get("/", params={"token": token}, follow_redirects=False)
    assert (response.status_code, response.headers["location"]) == (303, "/")
    assert "httponly" in response.headers["set-cookie"].lower()
    return client


@pytest.fixture
def outside_directory(root, sample_directory):
    """A photo beside the served directory, and symbolic links to it."""
    directory = root.parent / "served-private"
    directory.mkdir()
    (directory / "secret.jpg").write_bytes((sample_directory / "portrait.jpg").read_bytes())
    (root / "link.jpg").symlink_to(directory / "secret.jpg")
    (root / "linked").symlink_to(directory)
    return directory


def test_every_route_needs_the_token(client):
    del client.headers["Authorization"]
    routes = client.app.openapi()["paths"]
    assert len(routes) > 25
    for path, methods in [*routes.items(), ("/", ["GET"]), ("/js/main.js", ["GET"])]:
        for method in methods:
            assert client.request(method, path).status_code == 401, path
    for token in ["", "wrong", "é"]:
        assert client.get("/", params={"token": token}).status_code == 401
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/api/camera/live"):
        pass


@pytest.mark.parametrize("host", ["example.test", "127.0.0.1.example.test", "localhost:1@a", ""])
def test_foreign_host_header_is_refused(client, host):
    assert client.get("/api/jobs", headers={"Host": host}).status_code == 403


@pytest.mark.parametrize("origin", ["http://example.test", "http://127.0.0.1:8731", "null"])
def test_foreign_origin_is_refused(browser_client, origin):
    headers = {"Origin": origin}
    assert browser_client.get("/api/jobs", headers=headers).status_code == 403
    assert browser_client.delete("/api/files/sources/video", headers=headers).status_code == 403
    url = "ws://127.0.0.1:8730/api/camera/live"
    with browser_client.websocket_connect(url, headers={"Origin": ORIGIN}):
        pass
    with pytest.raises(WebSocketDisconnect), browser_client.websocket_connect(url, headers=headers):
        pass


def test_cookie_authorizes_only_requests_of_the_page(browser_client):
    path = "/api/files/sources/video"
    assert browser_client.delete(path).status_code == 403
    assert browser_client.delete(path, headers={"Origin": ORIGIN}).status_code == 200
    assert browser_client.get(path, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    headers = browser_client.get("/").headers
    assert "frame-ancestors 'self'" in headers["content-security-policy"]
    assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")


def test_paths_outside_the_directory_are_refused(client, root, outside_directory):
    (root / ".hidden.jpg").write_bytes((root / "link.jpg").read_bytes())
    paths = ["../served-private/secret.jpg", "%2e%2e/served-private/secret.jpg", "link.jpg"]
    paths += ["linked/secret.jpg", str(outside_directory / "secret.jpg"), ".hidden.jpg", "a%00"]
    for path in paths:
        for route in FILE_ROUTES:
            response = client.get(f"/api/{route}", params={"path": path, "side": 64})
            assert response.status_code == 403, (route, path)
        assert client.post("/api/files/sources/people", json={"paths": [path]}).status_code == 403
    listing = client.call_api("GET", "files")
    assert (listing["directories"], listing["files"]) == ([], [])


def test_search_skips_links_that_lead_outside(client, root, outside_directory, copy_samples):
    copy_samples("portrait.jpg")
    (root / "portrait.jpg.xmp").symlink_to(outside_directory / "new.xmp")
    client.add_sources("people", "")
    client.run_job("people/scan")
    assert client.call_api("GET", "people")["photo_count"] == 1
    [warning] = client.run_job("people/export-xmp")["report"]["warnings"]
    assert "leads out" in warning
    assert not (outside_directory / "new.xmp").exists()


def test_nothing_is_written_through_a_link(client, root, outside_directory, copy_samples):
    copy_samples("street.jpg")
    for name in ("visionsub-out", "visionsub-uploads"):
        (root / name).symlink_to(outside_directory)
    upload = client.post("/api/files/upload?page=people&name=a.jpg", content=b"a")
    assert upload.status_code == client.post("/api/files/samples/perspective").status_code == 403
    assert client.run_job("perspective/export", path="street.jpg")["state"] == "failed"
    assert [path.name for path in outside_directory.iterdir()] == ["secret.jpg"]


def test_only_outputs_are_downloadable(client, root, outside_directory):
    (root / "notes.txt").write_text("private")
    (directory := root / "visionsub-out" / "a.clips").mkdir(parents=True)
    (directory / "1.mp4").write_bytes(b"clip")
    (directory / "2.mp4").symlink_to(outside_directory / "secret.jpg")
    assert client.get("/api/files/output?path=notes.txt").status_code == 403
    response = client.get("/api/files/output?path=visionsub-out/a.clips")
    archive = zipfile.ZipFile(io.BytesIO(response.content))
    assert {name: archive.read(name) for name in archive.namelist()} == {"a.clips/1.mp4": b"clip"}


def test_upload_never_replaces_a_file(client, root):
    def upload_file(name, content):
        query = {"page": "people", "name": name}
        return client.post("/api/files/upload", params=query, content=content)

    names = [upload_file("a.jpg", content).json()["name"] for content in (b"1", b"2", b"1")]
    assert names == ["a.jpg", "a~2.jpg", "a.jpg"]
    assert upload_file("../b.jpg", b"3").status_code == 403
    assert upload_file("page.html", b"3").status_code == 400
    contents = {path.name: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    assert contents == {"a.jpg": b"1", "a~2.jpg": b"2"}


def test_oversized_requests_are_refused(client, root):
    upload_path = "/api/files/upload?page=people&name=a.jpg"
    for path, limit in [(upload_path, MAX_UPLOAD_BYTES), ("/api/people/name", MAX_JSON_BYTES)]:
        assert client.post(path, headers={"Content-Length": str(limit + 1)}).status_code == 413
    assert not any(path.is_file() for path in root.rglob("*"))
    body = bytes(MAX_JSON_BYTES + 1)
    assert client.post("/api/people/name", content=iter([body])).status_code == 413
    assert client.post(upload_path, content=body).status_code == 200


@pytest.mark.parametrize("frame", [b"", struct.pack("<HH", 9000, 9000), struct.pack("<HH", 2, 2)])
def test_malformed_frame_ends_the_session(client, frame):
    with client.websocket_connect("/api/camera/live") as websocket:
        websocket.send_json({"source": "webcam"})
        websocket.send_bytes(frame)
        assert "frame" in websocket.receive_json()["message"]


@pytest.mark.parametrize(
    "url", ["http://ada:hunter2@{}/?key=hunter2", "ada:hunter2@{}", "file://hunter2", ["hunter2"]]
)
def test_stream_password_is_never_echoed(client, url):
    with socket.socket() as refusing, client.websocket_connect("/api/camera/live") as websocket:
        refusing.bind(("127.0.0.1", 0))  # without `listen`, it refuses connections
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        websocket.send_json(
            {"source": "stream", "url": url.format(address) if isinstance(url, str) else url}
        )
        message = websocket.receive_json()
    assert message["type"] == "error"
    assert "hunter2" not in message["message"]


@pytest.mark.skipif(sys.platform != "linux", reason="it uses a shell script as the browser")
def test_command_keeps_the_token_out_of_logs_and_command_lines(root, tmp_path):
    os.mkfifo(pipe := tmp_path / "browser-arguments")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {pipe}\n')
    browser.chmod(0o700)
    with subprocess.Popen(
        [sys.executable, "-m", "visionsub_apps", "serve", root, "--port", "0"],
        env=os.environ | {"BROWSER": str(browser)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = httpx2.URL(process.stdout.readline().strip())
            token, arguments = url.params["token"], pipe.read_text()
            assert url.host == "127.0.0.1"
            assert arguments.startswith("file://")
            assert token not in arguments
            assert httpx2.get(url, follow_redirects=True, trust_env=False, timeout=60).is_success
            with (
                connect(
                    f"ws://127.0.0.1:{url.port}/api/camera/live",
                    additional_headers={"Authorization": f"Bearer {token}"},
                    proxy=None,
                ) as websocket,
                pytest.raises(ConnectionClosedError),
            ):
                websocket.send(bytes(MAX_FRAME_BYTES + 1))
                websocket.recv(60)
        finally:
            process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (0, "")
    assert token not in stderr
    assert "Traceback" not in stderr


def test_command_reports_a_busy_port_and_a_missing_directory(cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        run = cli("serve", "--no-browser", "--port", listener.getsockname()[1])
    assert (run.code, run.out) == (3, "")
    assert "choose another --port" in run.err
    assert "is not a directory" in cli("serve", "missing", "--no-browser").err
