"""Fixed cameras, beside MOG2 and KNN: python -m benchmarks.motion_fixed [masks] [pets] [speed]"""

import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.harness import VISIONSUB, get_data_directory, print_table, run_process
from benchmarks.motion_counting import read_true_frames
from benchmarks.motion_opencv import subtract_background
from visionsub.datasets.motion_video import (
    AnnotatedClip,
    compute_pixel_f_measure,
    find_annotated_clips,
)
from visionsub.datasets.tracking_metrics import compute_box_ious, compute_tracking_scores
from visionsub.media.video import Frame, Video
from visionsub.media.video_writer import VideoWriter
from visionsub.motion import segment_frames
from visionsub.motion.frames import Box
from visionsub.motion.working_frame import MASK_SIDE_PX

type Condition = Callable[[list[Frame]], list[Frame]]

PEERS = {
    "MOG2": ("MOG2", None),
    "KNN": ("KNN", None),
    f"MOG2 at {MASK_SIDE_PX} px": ("MOG2", MASK_SIDE_PX),
    f"KNN at {MASK_SIDE_PX} px": ("KNN", MASK_SIDE_PX),
}
MIN_LINK_IOU = 0.2  # of the peers' boxes in consecutive frames
SPEED_REPEATS, QUIET_FRAMES = 3, 1000
DECODING_SOURCE = "import cv2, sys\nvideo = cv2.VideoCapture(sys.argv[1])\nwhile video.grab(): pass"


def reduce_frame_rate(frames: list[Frame]) -> list[Frame]:
    return frames[::12]


def simulate_night(frames: list[Frame]) -> list[Frame]:
    """A quarter of the light, with sensor noise of 3 gray levels in each channel."""
    rng = np.random.default_rng(0)
    noises = (3 * rng.standard_normal(frame.pixels.shape, np.float32) for frame in frames)
    return [_with_pixels(f, f.pixels / 4 + noise) for f, noise in zip(frames, noises, strict=True)]


def switch_lamp(frames: list[Frame]) -> list[Frame]:
    """In the middle third, a lamp lights one side, and the rest is at half its brightness."""
    height, width = frames[0].pixels.shape[:2]
    y, x = np.ogrid[:height, :width]
    gain = 0.5 + 0.7 * np.exp(-((np.hypot(x - 0.3 * width, y - height / 2) / (0.3 * width)) ** 2))
    third = len(frames) // 3
    lit = [_with_pixels(frame, frame.pixels * gain[..., None]) for frame in frames[third:-third]]
    return frames[:third] + lit + frames[-third:]


def _with_pixels(frame: Frame, values: Any) -> Frame:
    return replace(frame, pixels=values.clip(0, 255).astype(np.uint8))


def score_masks(clip: AnnotatedClip, condition: Condition) -> list[float]:
    """Return the pixel F of visionsub, MOG2 and KNN."""
    frames, truth = condition(list(Video(clip.path))), clip.read_masks()

    def score(masks: Iterable[Any]) -> float:
        pairs = zip(masks, (truth.get(frame.index) for frame in frames), strict=True)
        return compute_pixel_f_measure((mask, true) for mask, true in pairs if true is not None)

    ours = (frame.mask for frame in segment_frames(frames, masks=True))
    peers = (subtract_background((f.pixels for f in frames), name) for name in ("MOG2", "KNN"))
    return [score(ours), *(score(mask for mask, _ in results) for results in peers)]


def report_masks() -> None:
    sbi, highway, ucsd = (
        find_annotated_clips(get_data_directory() / "motion" / name)
        for name in ("sbi", "cdnet", "ucsd")
    )
    sets: dict[str, tuple[Sequence[AnnotatedClip], Condition]] = {
        **{clip.path.stem: ([clip], list) for clip in sbi + highway},
        "highway at 2 frames/s": (highway, reduce_frame_rate),
        "highway at night": (highway, simulate_night),
        "highway with a lamp": (highway, switch_lamp),
        "UCSD": (ucsd, list),
    }
    rows = (
        [name, *np.mean([score_masks(clip, condition) for clip in clips], axis=0)]
        for name, (clips, condition) in sets.items()
    )
    print_table(["Pixel F", "visionsub", "MOG2", "KNN"], rows)


def link_boxes(frames: Iterable[list[Any]]) -> Iterator[Mapping[int, Box]]:
    """Give each box the id of the previous frame's box that it overlaps most, if that is free."""
    new_ids = count(1)
    previous: dict[int, Box] = {}
    for boxes in frames:
        current: dict[int, Box] = {}
        for box, ious in zip(boxes, compute_box_ious(boxes, previous.values()), strict=True):
            best = list(previous)[ious.argmax()] if ious.max(initial=0) > MIN_LINK_IOU else None
            current[next(new_ids) if best is None or best in current else best] = box
        yield (previous := current)


def report_pets() -> None:
    directory = get_data_directory() / "motion/pets"
    truth, video = (
        [frame.boxes for frame in read_true_frames(directory)],
        Video(directory / "S2L1.mp4"),
    )
    results: dict[str, Iterable[Mapping[int, Box]]] = {
        "visionsub": (f.boxes for f in segment_frames(video))
    }
    for label, peer in PEERS.items():
        subtracted = subtract_background((frame.pixels for frame in video), *peer)
        results[label] = link_boxes(boxes for _, boxes in subtracted)
    rows = (
        [label, *compute_tracking_scores(zip(boxes, truth, strict=True))]
        for label, boxes in results.items()
    )
    print_table(["PETS", "MOTA", "IDF1"], rows)


def write_quiet_clip(source: Path, path: Path) -> Path:
    image = cv2.blur(next(iter(Video(source))).pixels, (2, 2))
    with VideoWriter(path) as writer:
        for pixels in repeat(image, QUIET_FRAMES):
            writer.write(np.asarray(pixels, np.uint8))
    return path


def time_commands(clip: Path, output_directory: Path) -> Iterator[list[object]]:
    """Time each program from the file to its boxes, including start-up."""
    peer_command = (sys.executable, "-m", "benchmarks.motion_opencv", clip)
    options = ("--save", "none", "--json", "-o", output_directory)
    commands = {
        "visionsub": (*VISIONSUB, "motion", "segment", clip, *options),
        "Decoding only": (sys.executable, "-c", DECODING_SOURCE, clip),
        **{label: (*peer_command, name, side or 0) for label, (name, side) in PEERS.items()},
    }
    for label, command in commands.items():
        runs = [run_process(*command) for _ in range(SPEED_REPEATS)]
        yield [clip.stem, label, statistics.median(run.seconds for run in runs), runs[0].peak_mb]


def report_speed() -> None:
    pets = get_data_directory() / "motion/pets/S2L1.mp4"
    with tempfile.TemporaryDirectory() as name:
        clips = pets, write_quiet_clip(pets, Path(name) / "quiet.mp4")
        rows = (row for clip in clips for row in time_commands(clip, Path(name) / "out"))
        print_table(["Clip", "Program", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    parts = {"masks": report_masks, "pets": report_pets, "speed": report_speed}
    for part in sys.argv[1:] or parts:
        parts[part]()
