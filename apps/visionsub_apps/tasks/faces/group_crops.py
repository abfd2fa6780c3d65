"""Directories of color crops, one for each group, which `faces import` reads once renamed."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from visionsub.faces.index import IndexedFace
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.protocol import Progress, ProgressCallback

SINGLETONS_NAME = "group-singles"
GROUP_OUTPUT_NAME = re.compile(r"group-(\d{3,}|singles)(-page\d+)?(~\d+)?(\.sheet\.jpg)?")
MAX_STEM_LENGTH = 55  # characters of up to 4 bytes, in a file name of at most 255 bytes


def index_groups_by_name(groups: Sequence[int]) -> dict[str, list[int]]:
    """Map each output name to the indices of its faces. All singletons share one name."""
    sizes, indices_by_name = Counter(groups), defaultdict(list)
    for index, group in enumerate(groups):
        indices_by_name[f"group-{group:03}" if sizes[group] > 1 else SINGLETONS_NAME].append(index)
    return indices_by_name


def write_group_crops(
    faces: Sequence[IndexedFace],
    groups: Sequence[int],
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> list[Path]:
    """Write a directory for each group and one for all singletons; return each face's file."""
    indices_by_name = index_groups_by_name(groups)
    output_writer = output_writer.with_common_number(indices_by_name, "")
    paths: dict[int, Path] = {}
    for name, indices in indices_by_name.items():
        # The index keeps file names distinct when the user moves crops between groups.
        file_names = {i: f"{faces[i].path.stem[:MAX_STEM_LENGTH]}.{i}.face.jpg" for i in indices}
        writer = output_writer.with_name(name)
        with writer.open_output("", is_directory=True, private=True) as output:
            for index, file_name in file_names.items():
                path = output.temporary_path / file_name.lstrip(".")
                path.touch(0o600)  # it stays private when it is moved out of the directory
                path.write_bytes(faces[index].crop)
        paths |= {index: output.path / name.lstrip(".") for index, name in file_names.items()}
        on_progress(Progress(len(paths), len(faces)))
    output_writer.remove_stale_outputs("group-*/", keep={path.parent for path in paths.values()})
    return [paths[index] for index in range(len(faces))]
