"""Moving objects in real video: python -m benchmarks.motion_video [accuracy] [speed]"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.harness import VISIONSUB, get_data_directory, print_table, run_process
from visionsub.datasets.motion_video import (
    AnnotatedClip,
    compute_mask_iou,
    compute_object_f_measure,
    find_annotated_clips,
)
from visionsub.media.video import Video
from visionsub.media.video_writer import VideoWriter
from visionsub.motion import Summary, segment_frames

PARTS = ("accuracy", "speed")
FRAME_COUNTS = (200, 1000)


def score_clip(clip: AnnotatedClip) -> tuple[float, float, int]:
    """Return object F, mask J and the number of motions reported."""
    truth, summary = clip.read_masks(), Summary()
    annotated, ious = [], []
    for frame in segment_frames(Video(clip.path), masks=True):
        summary.add(frame)
        if frame.index in truth and frame.mask is not None:
            ious.append(compute_mask_iou(frame.mask, truth[frame.index]))
            annotated.append(replace(frame, mask=None))
    return compute_object_f_measure(annotated, truth), float(np.mean(ious)), len(summary.motions())


def score_set(name: str, clips: Sequence[AnnotatedClip]) -> Iterator[list[object]]:
    scores = []
    for clip in clips:
        scores.append(score_clip(clip))
        yield [clip.path.stem, *scores[-1]]
    f_measures, ious, counts = np.transpose(scores)
    yield [f"**{name}**: mean, mean, median", f_measures.mean(), ious.mean(), np.median(counts)]


def report_accuracy() -> None:
    davis, bms = (
        find_annotated_clips(get_data_directory() / "motion" / name) for name in ("davis", "bms")
    )
    street = [clip for clip in bms if clip.path.stem.startswith(("cars", "people"))]
    others = [clip for clip in bms if clip not in street]
    for name, clips in {"DAVIS": davis, "BMS cars and people": street, "other BMS": others}.items():
        print_table(["Clip", "Object F", "Mask J", "Motions"], score_set(name, clips))


def write_loop(source: Path, path: Path, length: int) -> Path:
    """Loop the source forward and backward, so that the work per frame is constant."""
    images = [frame.pixels for frame in Video(source)]
    with VideoWriter(path) as writer:
        for image in islice(cycle(images + images[-2:0:-1]), length):
            writer.write(image)
    return path


def time_frame_counts(
    source: Path, directory: Path, baseline: Path | None
) -> Iterator[list[object]]:
    runs = []
    for length in FRAME_COUNTS:
        clip = write_loop(source, directory / f"{length}.mp4", length)
        arguments = ["motion", "segment", clip, "-o"]
        runs.append(run := run_process(*VISIONSUB, *arguments, directory / "out"))
        row: list[object] = [length, run.seconds, length / run.seconds, run.peak_mb]
        if baseline is not None:
            # Isolated mode ignores PYTHONPATH and the current directory, which hold this checkout.
            other = run_process(baseline, "-I", *VISIONSUB[1:], *arguments, directory / "baseline")
            row += [length / other.seconds, other.peak_mb, other.seconds / run.seconds]
        yield row
    yield ["ratio", runs[1].seconds / runs[0].seconds, None, runs[1].peak_mb / runs[0].peak_mb]


def report_speed(baseline: Path | None) -> None:
    """Time the whole command, from an 854 × 480 file to its overlay, including startup."""
    with tempfile.TemporaryDirectory() as directory:
        source = get_data_directory() / "motion/davis/soapbox.mp4"
        header = ["Frames", "Seconds", "Frames/s", "Peak MB"]
        if baseline is not None:
            header += ["Baseline, frames/s", "Baseline, peak MB", "Speedup"]
        print_table(header, time_frame_counts(source, Path(directory), baseline))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.motion_video")
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: both")
    parser.add_argument(
        "--baseline",
        type=Path,
        metavar="PYTHON",
        help="the interpreter of another installation, which the speed part times too",
    )
    arguments = parser.parse_args()
    if "accuracy" in (arguments.parts or PARTS):
        report_accuracy()
    if "speed" in (arguments.parts or PARTS):
        report_speed(arguments.baseline)


if __name__ == "__main__":
    main()
