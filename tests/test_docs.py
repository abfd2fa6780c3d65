"""Every Python example in the manual runs, and every command in it is one that we accept."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from visionsub_apps.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ").splitlines()
    words = (
        shlex.split(line.removeprefix("$ "), comments=True)
        for line in lines
        if "visionsub " in line
    )
    return [line[1:] for line in words if line[:1] == ["visionsub"]]


def test_the_demo_makes_all_three_results(demo_directory):
    made = {path.name for path in demo_directory.iterdir()}
    assert made == {"faces", "motion", "vanishing", "overview.jpg"}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_python_examples_run(page, demo_directory, tmp_path):
    shutil.copytree(demo_directory.parent, tmp_path / "visionsub-out")
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(find_code_blocks(page, "python"))],
        cwd=tmp_path,
        env=os.environ | {"XDG_DATA_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("words", [w for page in PAGES for w in find_commands(page)], ids=" ".join)
def test_commands_are_accepted(words):
    command, _, _ = app.parse_args(words, exit_on_error=False)
    assert callable(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
