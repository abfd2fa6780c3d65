"""Faces in video: track coverage and stability, identity switches, and the live frame rate.

Run as `python -m benchmarks.faces_live [PART...] [--model neural|DIRECTORY]`; by default, all
parts. A neural model is calibrated on FairFace.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import VISIONSUB, get_data_directory, print_table
from visionsub.arrays import ImageArray
from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import count_detected
from visionsub.datasets.mjpeg_server import MjpegServer
from visionsub.faces import EnrollmentSession, FaceModel, FaceTracker, Gallery, GallerySnapshot
from visionsub.faces.models.loading import calibrate_model, load_uncalibrated_model
from visionsub.media.image_ops import resize_image, to_rgb
from visionsub.media.photo import read_photo
from visionsub.media.video import Frame, Video

PARTS = ("tracking", "swaps", "loop")
FPS = 30  # frames/s
ENROLLMENT_FRAMES = slice(300, 400)  # of david.mpg, once the light is on
TRANSITION_FRAME_COUNT = 20
SWAP_PAIR_COUNT = 40
BIOID_MIN_SIZE_PX = 60  # its faces are about twice that
LOOP_FRAMES = slice(200, 400)

Row = Sequence[object]


def measure_tracking(gallery: Gallery, frames: list[Frame]) -> Iterator[Row]:
    """Track David against 100 people of LFW: as an impostor, then after one enrollment session."""
    truth = face_sets.read_david(get_data_directory() / "faces").truth
    assert truth is not None
    for role in ("stranger", "enrolled"):
        tracker = FaceTracker(gallery.roster())
        faces_by_frame = [tracker.update(frame.pixels, frame.time) for frame in frames]
        subject_faces = [
            next((face for face in faces if count_detected(face.face.box, box)), None)
            for faces, box in zip(faces_by_frame, truth, strict=False)
        ]
        found = [face for face in subject_faces if face]
        names = [face.name for face in found]
        yield (
            role,
            100 * len(found) / len(subject_faces),
            sum(map(len, faces_by_frame)) - len(found),
            len({face.track for face in found}),
            100 * names.count("David") / len(found),
            100 * sum(name not in (None, "David") for name in names) / len(found),
            sum(first != second for first, second in pairwise(names)),
        )
        if role == "stranger":
            _enroll_david(gallery, frames)


def _enroll_david(gallery: Gallery, frames: list[Frame]) -> None:
    tracker, session = FaceTracker(gallery.roster()), EnrollmentSession(gallery.model)
    for frame in frames[ENROLLMENT_FRAMES]:
        if not session.is_finished:
            session.add_frame(tracker.update(frame.pixels, frame.time), frame.time)
    gallery.add_samples("David", session.select_samples())


def render_cut(first: ImageArray, second: ImageArray, fraction: float) -> ImageArray:
    return second


def render_fade(first: ImageArray, second: ImageArray, fraction: float) -> ImageArray:
    return np.asarray(cv2.addWeighted(first, 1 - fraction, second, fraction, 0), np.uint8)


def render_wipe(first: ImageArray, second: ImageArray, fraction: float) -> ImageArray:
    """Slide the second image over the first from the left."""
    edge = round(fraction * first.shape[1])
    return np.hstack([second[:, second.shape[1] - edge :], first[:, edge:]])


def measure_swaps(model: FaceModel) -> Iterator[Row]:
    """Replace an enrolled BioID person by another whose eyes are at the same pixels."""
    photos = [p for p in face_sets.read_bioid(get_data_directory() / "faces") if p.role != "unsure"]
    index_pairs = np.random.default_rng(0).integers(len(photos), size=(4 * SWAP_PAIR_COUNT, 2))
    pairs = [(photos[a], photos[b]) for a, b in index_pairs if photos[a].person != photos[b].person]
    scenes = []
    for first, second in pairs[:SWAP_PAIR_COUNT]:
        gallery = Gallery(":memory:", model=model)
        gallery.enroll("First", first.path)
        scenes.append((gallery.roster(), _read_gray(first.path), _align_to_eyes(first, second)))
    for name, render_transition in {
        "cut": render_cut,
        "fade": render_fade,
        "step_in": render_wipe,
    }.items():
        results = [_run_swap(render_transition, *scene) for scene in scenes]
        yield name, len(results), *np.sum(results, axis=0).tolist()


def _run_swap(
    render_transition: Callable[[ImageArray, ImageArray, float], ImageArray],
    roster: GallerySnapshot,
    first: ImageArray,
    second: ImageArray,
) -> tuple[bool, bool]:
    """Return whether the second person inherits the track, and whether they inherit the name."""
    steps = [
        render_transition(first, second, (n + 1) / TRANSITION_FRAME_COUNT)
        for n in range(TRANSITION_FRAME_COUNT)
    ]
    tracker = FaceTracker(roster, BIOID_MIN_SIZE_PX)
    images = [first] * TRANSITION_FRAME_COUNT + steps
    faces_by_frame = [tracker.update(image, n / FPS) for n, image in enumerate(images)]
    after = [
        face
        for faces, image in zip(faces_by_frame, images, strict=True)
        if np.array_equal(image, second)
        for face in faces
    ]
    is_lookalike = any(face.name for face in roster.identify(second))
    subject = next(faces[0] for faces in faces_by_frame if faces)  # may be unconfirmed at first
    after = [face for face in after if count_detected(face.face.box, subject.face.box)]
    has_track_passed = any(face.track == subject.track for face in after)
    return has_track_passed, any(face.name for face in after) and not is_lookalike


def _align_to_eyes(first: face_sets.LabeledImage, second: face_sets.LabeledImage) -> ImageArray:
    assert first.truth is not None and second.truth is not None
    (a, b), (c, d) = (eyes @ np.array([1, 1j]) for eyes in (second.truth, first.truth))
    similarity = (d - c) / (b - a)
    shift = c - similarity * a
    matrix = np.array(
        [
            [similarity.real, -similarity.imag, shift.real],
            [similarity.imag, similarity.real, shift.imag],
        ]
    )
    gray = _read_gray(second.path)
    moved = cv2.warpAffine(gray, matrix, gray.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.uint8)


def _read_gray(path: Path) -> ImageArray:
    return read_photo(path, grey=True).pixels


def measure_loop(gallery: Gallery, model_name: str, frames: list[Frame]) -> Iterator[Row]:
    """The real command on an MJPEG stream; lag runs from a frame's exposure to its record."""
    clip = [frame.pixels for frame in frames[LOOP_FRAMES]]
    scenes: dict[str, Callable[[ImageArray], ImageArray]] = {
        "640×480": lambda gray: resize_image(gray, (640, 480)),
        "1280×720": lambda gray: np.pad(
            resize_image(gray, (960, 720)), [(0, 0), (160, 160)], "edge"
        ),
        "1280×720, crowd": lambda gray: np.tile(
            resize_image(gray[20:160, 60:260], (256, 180)), (4, 5)
        ),
    }
    for name, scene in scenes.items():
        images = [to_rgb(scene(gray)) for gray in clip]
        command_times = _time_watch_command(images, gallery, model_name)
        yield name, *_time_tracker(images, gallery.roster()), *command_times


def _time_tracker(images: list[ImageArray], roster: GallerySnapshot) -> tuple[float, float]:
    """Return the faces and the CPU milliseconds per frame."""
    tracker, start_time = FaceTracker(roster), time.process_time()
    faces = [len(tracker.update(image, n / FPS)) for n, image in enumerate(images)]
    return float(np.mean(faces)), 1000 * (time.process_time() - start_time) / len(images)


def _time_watch_command(
    images: list[ImageArray], gallery: Gallery, model_name: str
) -> tuple[float, float, float, float]:
    """Return frames/s, the median and maximum latency, and the seconds to the first name."""
    with MjpegServer(images, FPS) as camera:
        options = "--no-window", "--json", "--gallery", str(gallery.path), "--model", model_name
        command = [*VISIONSUB, "faces", "watch", camera.url, *options]
        start_time, arrivals = time.monotonic(), []
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            for line in process.stdout:
                arrivals.append((time.monotonic(), json.loads(line)))
                if arrivals[-1][1]["frame"] >= len(images):
                    process.kill()
                    break
    lags = [arrival_time - camera.send_times[record["frame"]] for arrival_time, record in arrivals]
    named = (
        arrival_time
        for arrival_time, record in arrivals
        if any(face["name"] for face in record["faces"])
    )
    rate = (len(arrivals) - 1) / (arrivals[-1][0] - arrivals[0][0])
    return rate, float(np.median(lags)), max(lags), next(named, np.nan) - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--model", default="builtin")
    arguments, data_directory = parser.parse_args(), get_data_directory() / "faces"
    parts, model = arguments.parts or PARTS, load_uncalibrated_model(arguments.model)
    frames = list(Video(face_sets.read_david(data_directory).path, grey=True))
    with tempfile.TemporaryDirectory() as directory:
        gallery_path = Path(directory, "gallery.sqlite")
        if arguments.model != "builtin":
            model = calibrate_model(model, data_directory / "fairface", gallery_path)
        gallery = Gallery(gallery_path, model=model)
        if "tracking" in parts:
            for person in sorted((data_directory / "lfw/enroll").iterdir()):
                gallery.enroll(person.name, sorted(person.iterdir()))
            header = ["David", "Found %", "Other boxes", "Tracks", "Named %", "Misnamed %"]
            print_table([*header, "Changes of name"], measure_tracking(gallery, frames))
        if "swaps" in parts:
            print_table(["Change", "Pairs", "Track passed", "Name passed"], measure_swaps(model))
        if "loop" in parts:
            _enroll_david(gallery, frames)
            header = ["Frame", "Faces", "CPU ms", "Frames/s", "Median lag s", "Worst lag s"]
            print_table([*header, "First name s"], measure_loop(gallery, arguments.model, frames))


if __name__ == "__main__":
    main()
