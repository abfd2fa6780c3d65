from pathlib import Path

import numpy as np
import pytest

from visionsub.faces import Face
from visionsub.faces.enrollment import EnrollmentCandidate
from visionsub.faces.extraction import ExtractedFaces
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub_apps.tasks.faces.nested_people import split_nested_people
from visionsub_apps.tasks.faces.people_directory import PersonImages

FACE = Face((0, 0, 50, 50), np.zeros((5, 2)), 1, (50, 50))


def make_candidate(path):
    """The stem of `path` is the number of the person whom it shows."""
    descriptors = np.eye(10, dtype=np.float32)[[int(path.stem)]]
    return EnrollmentCandidate(str(path), ExtractedFaces([FACE], [], descriptors, b""))


@pytest.mark.parametrize(
    ("tree", "expected", "skipped_count"),
    [
        ("Family/Ada/0 Family/Bob/1 Family/2", {"Ada": "0", "Bob": "1"}, 1),
        ("Ada/Holiday/0 Ada/Work/0 Ada/0", {"Ada": "000"}, 0),
        ("Ada/2019/0 Ada/2020-05/1", {"Ada": "01"}, 0),
        ("Ada/Holiday/0", {"Ada": "0"}, 0),
        ("All/Family/Ada/Holiday/0 All/Family/Ada/Work/0 All/Bob/1", {"Ada": "00", "Bob": "1"}, 0),
        ("A/Cy/2 Family/Ada/0 Family/Bob/1", {"Cy": "2", "Ada": "0", "Bob": "1"}, 0),
        ("Ada/0 Work/Ada/1 Work/Bob/2", {"Ada": "0", "Work/Ada": "1", "Bob": "2"}, 0),
    ],
)
def test_nested_directories_are_split_only_between_people(tree, expected, skipped_count):
    paths, warnings = [Path("root", name) for name in tree.split()], []
    entries = [
        PersonImages(name, Path("root", name), tuple(p for p in paths if p.parts[1] == name))
        for name in dict.fromkeys(path.parts[1] for path in paths)
    ]
    people = split_nested_people(
        entries, map(make_candidate, paths), BUILTIN_MODEL, warnings.append
    )
    assert {name: "".join(item.source[-1] for item in items) for name, items in people} == expected
    assert len(warnings) == skipped_count
