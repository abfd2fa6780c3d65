"""`visionsub motion`: its options, its inputs and its summary."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter, validators

from visionsub.errors import ParameterError
from visionsub_apps.cli.console import format_count, print_warning
from visionsub_apps.cli.options import DEFAULT_BATCH_ARGUMENTS, BatchArguments, Show, parse_save

if TYPE_CHECKING:
    from visionsub_apps.batch.jobs import Job

EVENT_ROW_FORMAT = "  {:>5}  {:>10}  {:>10}  {:>9}  {}"
MIN_SEQUENCE_LENGTH = 2  # a single image beside directories of frames is a cover or a preview
MAX_LISTED_IDS = 6  # in a row of the table, so that it fits 80 columns

Videos = Annotated[
    list[Path],
    Parameter(
        name="VIDEO",
        help="Videos, directories of numbered frames, track files (.csv, Hopkins .mat), "
        "or directories to search for videos.",
    ),
]
MotionCount = Annotated[int | None, Parameter(validator=validators.Number(gte=1))]
Regions = Annotated[list[str] | None, Parameter(negative=(), allow_leading_hyphen=True)]

app = App(name="motion", help="Segment the moving objects in video.")


@app.command(name="segment")
def segment_videos(
    videos: Videos,
    /,
    *,
    motions: MotionCount = None,
    start: str | None = None,
    end: str | None = None,
    region: Regions = None,
    exclude_region: Regions = None,
    line: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    save: str = "overlay",
    clip_padding: str = "1",
    show: Show = False,
    batch: BatchArguments = DEFAULT_BATCH_ARGUMENTS,
) -> int:
    """Find the moving objects, list when they move, and draw them over the video.

    Parameters
    ----------
    motions
        The number of motions, including the background. By default it is estimated.
    start
        The start time, in seconds or as 1:23.5.
    end
        The end time, in the same format.
    region
        Report only objects in this region: X,Y,... in pixels, two opposite corners of a rectangle
        or the vertices of a polygon. Repeat it for several regions.
    exclude_region
        Ignore objects in this region, in the same format.
    line
        Count the objects that cross the line X1,Y1,X2,Y2, by direction.
    save
        Any of overlay, tracks, masks, clips, mot, matte, colmap and background, separated by
        commas, or none.
    clip_padding
        The seconds before and after an event that its clip includes.
    """
    start_s, end_s = _parse_time_range(start, end)

    from visionsub_apps.cli.batches import run_batch
    from visionsub_apps.tasks.motion import OUTPUT_KINDS, MotionOptions, segment_motion

    options = MotionOptions(
        n_motions=motions,
        start=start_s,
        end=end_s,
        regions=tuple(_parse_coordinates(text, "--region") for text in region or ()),
        excluded_regions=tuple(
            _parse_coordinates(text, "--exclude-region") for text in exclude_region or ()
        ),
        line=None if line is None else _parse_coordinates(line, "--line"),
        save=parse_save(save, OUTPUT_KINDS),
        clip_padding=_parse_time(clip_padding, "--clip-padding"),
        preview=show,
    )
    jobs = _plan_video_jobs(videos, batch.output)
    return run_batch(segment_motion, options, jobs, batch, format_report, show=show)


def format_report(record: Mapping[str, Any]) -> str:
    """Return the summary line of one JSON record, its table of events and its line counts."""
    lines = [format_summary(record)]
    if record["events"]:
        lines.append(EVENT_ROW_FORMAT.format("Event", "Start", "End", "Duration", "Objects"))
    for number, event in enumerate(record["events"], 1):
        start, end = _format_time(event["start"]), _format_time(event["end"])
        duration, ids = f"{event['end'] - event['start']:.1f} s", _format_ids(event["ids"])
        lines.append(EVENT_ROW_FORMAT.format(number, start, end, duration, ids))
    if "counts" in record:
        counts = (f"{count:,} {direction}" for direction, count in record["counts"].items())
        lines.append(f"  Line crossings: {', '.join(counts)}")
    return "\n".join(lines)


def format_summary(record: Mapping[str, Any]) -> str:
    """Return the summary line of one JSON record."""
    object_count, cut_count = len(record["motions"]) - 1, len(record["cuts"])
    objects = format_count(object_count, "moving object") if object_count else "only background"
    cuts = f", {format_count(cut_count, 'cut')}" if cut_count else ""
    return f"{objects} in {format_count(record['frames'], 'frame')}{cuts}"


def _format_time(time_s: float) -> str:
    minutes, tenths = divmod(round(10 * time_s), 600)
    return f"{minutes // 60}:{minutes % 60:02d}:{tenths / 10:04.1f}"


def _format_ids(ids: Sequence[int]) -> str:
    listed = ", ".join(map(str, ids[:MAX_LISTED_IDS]))
    return (
        listed if len(ids) <= MAX_LISTED_IDS else f"{listed} and {len(ids) - MAX_LISTED_IDS} more"
    )


def _plan_video_jobs(inputs: Sequence[Path], output_directory: Path) -> list[Job]:
    """Expand a directory to its videos, else its own frames, else its directories of frames."""
    from visionsub.media.inputs import VIDEO_SUFFIXES, find_files
    from visionsub_apps.batch.planning import plan_jobs

    suffixes = VIDEO_SUFFIXES | {".mat"}  # a CSV can hold any table, so it must be given by name
    excluded = [output_directory]

    def find_frame_directories(path: Path) -> list[Path]:
        if not path.is_dir() or any(find_files(path, suffixes, exclude=excluded)):
            return []
        counts = Counter(image.parent for image in find_files(path, exclude=excluded))
        if counts[path] < MIN_SEQUENCE_LENGTH <= max(counts.values(), default=0):
            selected = [directory for directory in counts if directory != path]
        else:
            selected = [path] if path in counts else list(counts)
        for directory in counts:
            if directory not in selected:
                print_warning(f"skipped the images in {directory}: not frames of {selected[0]}")
        return selected

    sources = [source for path in inputs for source in find_frame_directories(path) or [path]]
    return plan_jobs(
        sources, output_directory, suffixes, whole_directories=True, on_warning=print_warning
    )


def _parse_coordinates(text: str, option: str) -> tuple[float, ...]:
    try:
        pairs = batched(map(float, text.split(",")), 2, strict=True)
        return tuple(chain.from_iterable(pairs))
    except ValueError:
        raise ParameterError(
            f"{option} takes pairs X,Y of pixel coordinates, such as 0,80,320,240, but not {text!r}"
        ) from None


def _parse_time_range(start: str | None, end: str | None) -> tuple[float, float]:
    start_s = 0.0 if start is None else _parse_time(start, "--start")
    end_s = math.inf if end is None else _parse_time(end, "--end")
    if start_s >= end_s:
        raise ParameterError(f"--end ({end_s:g} s) must be after --start ({start_s:g} s)")
    return start_s, end_s


def _parse_time(text: str, option: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)s?", text):
        raise ParameterError(f"{option} {text!r} is not a time; give seconds (83.5) or 1:23.5")
    return reduce(lambda total, part: 60 * total + float(part), text.rstrip("s").split(":"), 0.0)
