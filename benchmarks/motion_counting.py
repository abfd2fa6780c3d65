"""Line crossings on PETS 2009 S2L1: python -m benchmarks.motion_counting [jitter] [pipeline]"""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import get_data_directory, print_table
from visionsub.media.video import Video
from visionsub.motion import LineCounter, SegmentedFrame, segment_frames

type Line = tuple[int, int, int, int]

LINES: tuple[Line, ...] = (
    *((x, 0, x, 576) for x in (200, 300, 384, 500, 600, 680)),
    *((0, y, 768, y) for y in (220, 288, 350)),
    (250, 100, 650, 500),
    (450, 230, 450, 450),
)
JITTER_STD = 0.1  # of each box edge in each frame, relative to the box's side
DROPOUT_RATE = 0.1  # of the boxes
JITTER_SEEDS = range(10)


def read_true_frames(directory: Path) -> list[SegmentedFrame]:
    """Return frames that hold the annotated boxes, and no tracks."""
    rows = np.loadtxt(directory / "S2L1_boxes.csv", delimiter=",", skiprows=1)
    fps, no_ids = Video(directory / "S2L1.mp4").fps, np.empty(0, int)
    frames = []
    for index in range(int(rows[:, 0].max()) + 1):
        boxes = {int(row[1]): tuple(row[2:]) for row in rows[rows[:, 0] == index].tolist()}
        frame = SegmentedFrame(index, index / fps, no_ids, np.empty((0, 2)), False, no_ids)
        frames.append(replace(frame, mask_boxes=boxes))
    return frames


def add_jitter(frames: Iterable[SegmentedFrame], seed: int) -> list[SegmentedFrame]:
    """Move each edge of each box independently, and drop some boxes."""
    rng, noisy_frames = np.random.default_rng(seed), []
    for frame in frames:
        boxes = {}
        for label, (x, y, width, height) in frame.boxes.items():
            left, top, right, bottom = rng.normal(0, JITTER_STD, 4) * np.tile([width, height], 2)
            if rng.random() >= DROPOUT_RATE:
                boxes[label] = x + left, y + top, width + right - left, height + bottom - top
        noisy_frames.append(replace(frame, mask_boxes=boxes))
    return noisy_frames


def count_crossings(frames: Iterable[SegmentedFrame], line: Line) -> list[int]:
    """Return the counts of `LineCounter` in both directions."""
    counter = LineCounter(line)
    for frame in frames:
        counter.add(frame)
    return list(counter.counts.values())


def count_intersections(frames: Iterable[SegmentedFrame], line: Line) -> list[int]:
    """Return how often a box's center passes the segment in each direction, with no hysteresis."""
    start, step = complex(*line[:2]), complex(line[2] - line[0], line[3] - line[1])
    is_vertical = abs(step.imag) >= abs(step.real)
    sign = -np.sign(step.imag) if is_vertical else np.sign(step.real)
    positions: dict[int, complex] = {}  # in coordinates in which the segment is [0, 1]
    counts = Counter[bool]()
    for frame in frames:
        for label, (x, y, width, height) in frame.boxes.items():
            new = (complex(x + width / 2, y + height / 2) - start) / step
            old, positions[label] = positions.get(label, new), new
            if (old.imag > 0) != (new.imag > 0):
                intersection = old + (new - old) * old.imag / (old.imag - new.imag)
                counts[sign * (new.imag - old.imag) > 0] += 0 <= intersection.real <= 1
    return [counts[False], counts[True]]


def print_counts(columns: dict[str, Sequence[Sequence[float]]]) -> None:
    """Print the counts of each line, and each column's error relative to the first column."""
    rows = [
        [",".join(map(str, line)), *(f"{first:g} + {second:g}" for first, second in counts)]
        for line, *counts in zip(LINES, *columns.values(), strict=True)
    ]
    truth = np.array(next(iter(columns.values())))
    errors = [np.abs(counts - truth).sum() / truth.sum() for counts in columns.values()]
    rows.append(["Absolute error", *(f"{error:.1%}" for error in errors)])
    print_table(["Line (left + right, or up + down)", *columns], rows)


def report_jitter(directory: Path) -> None:
    """Count on the annotated boxes; a column with jitter has each line's worst seed."""
    frames = read_true_frames(directory)
    noisy_runs = [add_jitter(frames, seed) for seed in JITTER_SEEDS]
    truth = [count_intersections(frames, line) for line in LINES]
    columns = {"Truth": truth, "Exact boxes": [count_crossings(frames, line) for line in LINES]}
    for name, count in {"Jitter": count_crossings, "No hysteresis": count_intersections}.items():
        counts = np.array([[count(run, line) for run in noisy_runs] for line in LINES])
        worst_seeds = np.abs(counts - np.array(truth)[:, None]).sum(axis=2).argmax(axis=1)
        columns[name] = counts[np.arange(len(LINES)), worst_seeds].tolist()
    print_counts({**columns})


def report_pipeline(directory: Path) -> None:
    true_frames, frames = read_true_frames(directory), list(segment_frames(directory / "S2L1.mp4"))
    print_counts(
        {
            "Truth": [count_intersections(true_frames, line) for line in LINES],
            "From video": [count_crossings(frames, line) for line in LINES],
        }
    )


if __name__ == "__main__":
    parts = {"jitter": report_jitter, "pipeline": report_pipeline}
    for part in sys.argv[1:] or parts:
        parts[part](get_data_directory() / "motion" / "pets")
