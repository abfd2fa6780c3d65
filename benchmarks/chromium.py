"""A minimal DevTools client for headless Chromium.

Playwright would distort the timings: it copies every request and WebSocket frame to its driver.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from websockets.sync.client import ClientConnection, connect

FLAGS = [
    *("--headless", "--no-sandbox", "--remote-debugging-port=0", "--disable-dev-shm-usage"),
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--disable-extensions"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
]
TIMEOUT_S = 120
POLL_INTERVAL_S = 0.1
VIEWPORT = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}


@dataclass(frozen=True)
class DevToolsSession:
    """The connection to a tab or to the browser. It enables no events, so each reply is next."""

    connection: ClientConnection

    def send_command(self, method: str, **parameters: object) -> Any:
        self.connection.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while "id" not in (reply := json.loads(self.connection.recv(TIMEOUT_S))):
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            raise RuntimeError(f"{method} failed: {reply}")
        return reply["result"]

    def evaluate_script(self, script: str) -> Any:
        """Return the value of `script`, after awaiting it if it is a promise."""
        reply = self.send_command(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        return reply["result"].get("value")

    def wait_for_element(self, selector: str, text: str = "") -> str:
        """Return a script for the first displayed match that contains `text`, once it exists."""
        script = (
            f"[...document.querySelectorAll({json.dumps(selector)})].find((element) => "
            f"element.checkVisibility() && element.textContent.includes({json.dumps(text)}))"
        )
        deadline = time.monotonic() + TIMEOUT_S
        while not self.evaluate_script(f"Boolean({script})"):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no element matches {selector=} and {text=}")
            time.sleep(POLL_INTERVAL_S)
        return script

    def click_element(self, selector: str, text: str) -> None:
        self.evaluate_script(f"{self.wait_for_element(selector, text)}.click()")


@contextmanager
def open_tab(profile_directory: Path, webcam_path: Path) -> Iterator[DevToolsSession]:
    """Start Chromium with `webcam_path` as its camera, and yield its tab."""
    command = ["chromium", *FLAGS, f"--user-data-dir={profile_directory}"]
    command += [f"--use-file-for-fake-video-capture={webcam_path}", "about:blank"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            port, browser_path = _read_endpoint(profile_directory / "DevToolsActivePort")
            with _connect_session(port, browser_path) as browser:
                target = browser.send_command("Target.createTarget", url="about:blank")
                with _connect_session(port, f"/devtools/page/{target['targetId']}") as tab:
                    tab.send_command("Emulation.setDeviceMetricsOverride", **VIEWPORT)
                    yield tab
        finally:
            process.terminate()


def _read_endpoint(path: Path) -> list[str]:
    """Wait for the port and the URL path that Chromium writes once it listens."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (path.exists() and (endpoint := path.read_text().split())):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Chromium did not write {path}")
        time.sleep(POLL_INTERVAL_S)
    return endpoint


@contextmanager
def _connect_session(port: str, path: str) -> Iterator[DevToolsSession]:
    url = f"ws://127.0.0.1:{port}{path}"
    with connect(url, proxy=None, max_size=None, open_timeout=TIMEOUT_S) as connection:
        yield DevToolsSession(connection)
