import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from whichever modules are loaded, so the examples of a test would
# depend on the tests before it. It has no setting for this.
providers._get_local_constants = lambda: providers._local_constants

# A shell starts a background job with SIGINT ignored, which the commands would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets; tests that need it are skipped without it."""
    if "VISIONSUB_DATA" not in os.environ:
        pytest.skip("VISIONSUB_DATA is not set")
    return Path(os.environ["VISIONSUB_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def isolate_user_directories(tmp_path_factory):
    """Keep the tests out of the user's own gallery, cache and record of outputs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        yield


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The output of `visionsub demo`, which tests must not modify."""
    directory = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, "-m", "visionsub_apps", "demo"], cwd=directory, check=True)
    return directory / "visionsub-out" / "demo"


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(tmp_path):
    """Run the real command in `tmp_path`, with no display and a home directory of its own."""

    def run(*arguments, env=None, **options):
        inherited = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY")}
        done = subprocess.run(
            [sys.executable, "-m", "visionsub_apps", *map(str, arguments)],
            cwd=tmp_path,
            env=inherited
            | {"XDG_DATA_HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
            | (env or {}),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return Run(done.returncode, done.stdout, done.stderr)

    return run
