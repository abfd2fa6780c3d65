"""A client of the JSON API of `visionsub serve`."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from benchmarks.harness import VISIONSUB

POLL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class WebClient:
    """The connection to a server of `directory`."""

    connection: HTTPConnection
    token: str
    directory: Path

    def copy_input(self, path: Path) -> str:
        """Copy a file or a directory into the served directory, and return its file id."""
        return path.copy_into(self.directory).name

    def call_api(self, method: str, route: str, body: object = None, **query: str) -> Any:
        """Return the JSON of the response; exit if its status is not 200."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(self.connection):  # reopened by the next request, so it never times out
            content = None if body is None else json.dumps(body)
            self.connection.request(method, f"/api/{route}?{urlencode(query)}", content, headers)
            response = self.connection.getresponse()
            if response.status != 200:
                sys.exit(f"{method} {route} failed with {response.status}: {response.read()!r}")
            return json.load(response)

    def run_job(self, route: str, body: object = None, **query: str) -> None:
        """Start a background job and wait for it; exit if it fails."""
        job = self.call_api("POST", route, body, **query)
        while job["state"] in ("queued", "running"):
            time.sleep(POLL_INTERVAL_S)
            job = {status["id"]: status for status in self.call_api("GET", "jobs")}[job["id"]]
        if job["state"] != "done":
            sys.exit(f"the job of {route} failed: {job['report']}")


@contextmanager
def serve_directory(directory: Path) -> Iterator[WebClient]:
    """Run a server on a free loopback port, and yield its client once it answers."""
    command = [*VISIONSUB, "serve", str(directory), "--port", "0", "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdout is not None
            url = urlsplit(process.stdout.readline().strip())
            if not url.netloc:
                sys.exit(f"{command} printed no URL")
            [token] = parse_qs(url.query)["token"]
            client = WebClient(HTTPConnection(url.netloc), token, directory)
            client.call_api("GET", "jobs")
            yield client
        finally:
            process.terminate()
