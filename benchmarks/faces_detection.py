"""Face detection: python -m benchmarks.faces_detection [--model MODEL] [--peer PYTHON].

PYTHON is an interpreter that has opencv-contrib-python-headless<5. Its table follows ours.
"""

import argparse
import subprocess
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks import faces_protocols as protocols
from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import count_detected
from visionsub.datasets.face_sets import LabeledImage
from visionsub.faces import FaceModel, detect
from visionsub.faces.models.loading import load_model
from visionsub.media.photo import ImageSource, read_photo

WIDER_MIN_SIZE_PX = 24
FAIRFACE_BOX = (100, 100, 120, 120)  # the tiles are aligned, so the subject is always here
SCENE_DIRECTORIES = ("vanishing/yud", "vanishing/pano_handheld")  # rooms, streets and nature


def detect_boxes(model: FaceModel, source: ImageSource, min_size: int | None) -> FloatArray:
    return np.reshape([face.box for face in detect(source, min_size, model=model)], (-1, 4))


def measure_recall(model: FaceModel, directory: Path) -> Iterator[list[object]]:
    """Yield each set's name, number of faces, and percentage found."""
    wider = face_sets.read_wider(directory, WIDER_MIN_SIZE_PX)
    for name, photos, quarter_turns in (
        ("WIDER, tuning half", wider[::2], 0),
        ("WIDER, held-out half", wider[1::2], 0),
        ("WIDER, held-out half, sideways", wider[1::2], 1),
    ):
        face_count = sum(len(photo.truth) for photo in photos)
        found_count = sum(_count_found(model, photo, quarter_turns) for photo in photos)
        yield [name, face_count, 100 * found_count / face_count]
    tiles = face_sets.read_fairface_split(directory, "test")
    found = [
        count_detected(detect_boxes(model, _to_rgb(tile), protocols.MIN_FACE_SIZE_PX), FAIRFACE_BOX)
        for tile in tiles
    ]
    yield ["FairFace, held-out third", len(tiles), 100 * np.mean(found)]


def measure_false_positives(model: FaceModel, root: Path) -> Iterator[list[object]]:
    """Yield each set's name, number of photos, and boxes per 100 photos at the default size."""
    negatives = [item.path for item in face_sets.read_non_face_images(root / "faces")]
    scenes = [path for name in SCENE_DIRECTORIES for path in sorted((root / name).rglob("*.jpg"))]
    sets: dict[str, Sequence[Path]] = {
        "no_faces, tuning half": negatives[::2],
        "no_faces, held-out half": negatives[1::2],
        "York Urban and panorama views, held out": scenes,
    }
    for name, paths in sets.items():
        counts = [len(detect(path, model=model)) for path in paths]
        yield [name, len(paths), 100 * np.mean(counts)]


def _count_found(model: FaceModel, photo: LabeledImage, quarter_turns: int) -> int:
    """Count the detected faces of `photo` after rotating it counterclockwise."""
    pixels, truth = read_photo(photo.path, grey=not model.needs_color).pixels, photo.truth
    for _ in range(quarter_turns):
        x, y, width, height = truth.T
        truth = np.column_stack([y, pixels.shape[1] - x - width, height, width])
        pixels = np.rot90(pixels)
    return count_detected(detect_boxes(model, pixels, WIDER_MIN_SIZE_PX), truth)


def _to_rgb(bgr: ImageArray) -> ImageArray:
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--peer", metavar="PYTHON")
    arguments, root = parser.parse_args(), get_data_directory()
    model, directory = load_model(arguments.model), root / "faces"
    print_table(("Set", "Faces", "Found %"), measure_recall(model, directory))
    print_table(("Set", "Photos", "False boxes a 100 photos"), measure_false_positives(model, root))
    row = protocols.measure_detection("visionsub", partial(detect_boxes, model), directory)
    print_table(protocols.DETECTION_HEADER, [row])
    if arguments.peer:
        subprocess.run([arguments.peer, "-m", "benchmarks.faces_opencv", "detection"], check=True)


if __name__ == "__main__":
    main()
