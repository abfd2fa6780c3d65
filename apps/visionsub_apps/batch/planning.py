"""Expanding the input paths of a batch into jobs with distinct output names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePath

from visionsub.media.inputs import IMAGE_SUFFIXES, find_files
from visionsub.media.outputs import OutputWriter, normalize_path
from visionsub_apps.batch.jobs import Job

MAX_STEM_BYTES = 220  # leaves room for output suffixes in the 255 that file systems allow


def plan_jobs(
    inputs: Sequence[Path],
    output_directory: Path,
    suffixes: Collection[str] = IMAGE_SUFFIXES,
    *,
    whole_directories: bool = False,
    on_warning: Callable[[str], None] = lambda _: None,
) -> list[Job]:
    """Return a job for each file in `inputs`, and for each matching file under a directory in it.

    Parameters
    ----------
    inputs : sequence of Path
        Files and directories, as the user gave them.
    output_directory : Path
        Where the outputs go.
    suffixes : collection of str
        The lower-case suffixes of the files to search for.
    whole_directories : bool
        Whether a directory without a matching file is itself one input, such as a frame sequence.
    on_warning : callable
        Called with a message about each input that gives no job, and about skipped media.
    """
    sources: list[Path] = []
    names: list[Path] = []
    for path in inputs:
        if not os.path.isdir(path):  # noqa: PTH112  Unlike Path.is_dir, it never raises.
            sources.append(path)
            names.append(Path(path.stem))
            continue
        search = partial(find_files, path, exclude=[output_directory])
        if whole_directories and not any(search(suffixes)):
            list(search(IMAGE_SUFFIXES, on_warning=on_warning))  # reports media other than frames
            sources.append(path)
            names.append(Path(path.resolve().name))
        elif files := list(search(suffixes, on_warning=on_warning)):
            sources += files
            names += [file.relative_to(path).with_suffix("") for file in files]
        else:
            on_warning(f"{path} holds no files of the kind that this command reads")
    run_inputs = _select_inputs_under(output_directory, sources)
    return [
        Job(source, OutputWriter(output_directory / name, (source,), run_inputs))
        for source, name in zip(sources, _disambiguate_names(sources, names), strict=True)
    ]


def create_collection_writer(
    stem: Path, inputs: Sequence[Path], jobs: Sequence[Job] = ()
) -> OutputWriter:
    """Return the writer of outputs that are computed from all the `jobs` of `inputs` together."""
    run_inputs = _select_inputs_under(stem.parent, [job.source for job in jobs])
    first_file = jobs[0].source if jobs else None
    return OutputWriter(stem, tuple(inputs), run_inputs, first_file=first_file)


def find_common_parts(paths: Sequence[PurePath]) -> list[str]:
    """Return the leading parts that all `paths` share: none, if they are on different drives."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels)]


def _select_inputs_under(directory: Path, sources: Sequence[Path]) -> frozenset[str]:
    prefix = normalize_path(directory) + os.sep
    return frozenset(key for key in map(normalize_path, sources) if key.startswith(prefix))


def _disambiguate_names(sources: Sequence[Path], names: Sequence[Path]) -> Iterator[Path]:
    """Distinguish equal names by their directories, else by their suffixes, else by a number."""
    sources_by_name = defaultdict(list)
    for source, name in zip(sources, names, strict=True):
        sources_by_name[_fold_case(name)].append(source.resolve())
    qualified_names = {
        key: _qualify_names(paths) for key, paths in sources_by_name.items() if len(paths) > 1
    }
    name_counts: Counter[str] = Counter()
    for name in names:
        if _fold_case(name) in qualified_names:
            name = next(qualified_names[_fold_case(name)])
        name = name.parent / (_truncate_name(name.name) or "input")
        name_counts[_fold_case(name)] += 1
        occurrence = name_counts[_fold_case(name)]
        yield name if occurrence == 1 else Path(f"{name}~{occurrence}")


def _qualify_names(paths: Sequence[Path]) -> Iterator[Path]:
    common_count = len(find_common_parts([path.parent for path in paths]))
    stem_counts = Counter(_fold_case(path.with_suffix("")) for path in paths)
    for path in paths:
        parts = path.parts[common_count:]
        name = Path(*parts) if common_count else Path(re.sub(r"\W", "", parts[0]), *parts[1:])
        yield name if stem_counts[_fold_case(path.with_suffix(""))] > 1 else name.with_suffix("")


def _truncate_name(name: str) -> str:
    while len(os.fsencode(name)) > MAX_STEM_BYTES:
        name = name[:-1]
    return name


def _fold_case(name: Path) -> str:
    return str(name).casefold()  # many file systems ignore case
