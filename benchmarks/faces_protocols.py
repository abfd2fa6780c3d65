"""Evaluation protocols for face detectors and recognizers. Peers share them, on any OpenCV."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import time_call
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import IdentificationTrial, count_detected, match_eyes
from visionsub.datasets.face_sets import LabeledImage

type BoxDetector = Callable[[ImageArray, int], FloatArray]  # (image, min_size) to boxes

DETECTION_HEADER = (
    "Detector",
    "BioID %",
    "Group photos, of 43",
    "David %",
    "False boxes a 100 photos",
)
SPEED_HEADER = "ms to find and name", "640×480", "1280×720", "20 faces, 1280×720", "48 MP"
MIN_FACE_SIZE_PX, MIN_GROUP_FACE_SIZE_PX = 40, 24


def read_gray(path: Path) -> ImageArray:
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), np.uint8)


def measure_detection(name: str, detect_boxes: BoxDetector, directory: Path) -> list[object]:
    bioid = [
        match_eyes(detect_boxes(read_gray(item.path), MIN_FACE_SIZE_PX), item.truth).any()
        for item in face_sets.read_bioid(directory)
    ]
    groups = [
        count_detected(detect_boxes(read_gray(item.path), MIN_GROUP_FACE_SIZE_PX), item.truth)
        for item in face_sets.read_group_photos(directory)
    ]
    video = face_sets.read_david(directory)
    david = [
        count_detected(detect_boxes(frame, MIN_GROUP_FACE_SIZE_PX), box)
        for frame, box in zip(_read_frames(video.path), video.truth, strict=True)
    ]
    false_positive_counts = [
        len(detect_boxes(read_gray(item.path), MIN_FACE_SIZE_PX))
        for item in face_sets.read_non_face_images(directory)
    ]
    return [
        name,
        100 * np.mean(bioid),
        sum(groups),
        100 * np.mean(david),
        100 * np.mean(false_positive_counts),
    ]


def iterate_splits(
    directory: Path,
) -> Iterator[tuple[str, list[LabeledImage], list[LabeledImage], bool]]:
    """Yield each data set's name, gallery images and probes, and whether they are cropped."""
    for name, images in (
        ("LFW", face_sets.read_lfw(directory)),
        ("BioID", face_sets.read_bioid(directory)),
    ):
        gallery_images = [item for item in images if item.role == "enroll"]
        enrolled_people = {item.person for item in gallery_images}
        probe_images = [
            item
            for item in images
            if item.role == "probe"
            or (item.person not in enrolled_people and item.role != "unsure")
        ]
        yield name, gallery_images, probe_images, False
    yale = face_sets.read_yale_b(directory)
    first, last = ([item for item in yale if item.role == subset] for subset in "15")
    yield "Yale B, subset 1 → 5", first, last, True


def list_people(images: Sequence[LabeledImage]) -> list[str]:
    return sorted({item.person for item in images})


def create_trial(
    scores: FloatArray, gallery_images: Sequence[LabeledImage], probe_images: Sequence[LabeledImage]
) -> IdentificationTrial:
    return IdentificationTrial(
        scores, np.array([[item.person] for item in probe_images]) == list_people(gallery_images)
    )


def measure_speed(
    name: str, identify: Callable[[ImageArray, int], object], directory: Path
) -> list[object]:
    """Time detection and identification on one thread, without tracking or decoding."""
    cv2.setNumThreads(1)
    frames = [read_gray(item.path) for item in face_sets.read_bioid(directory)[::25][:20]]
    crowd = np.block([frames[row * 5 : row * 5 + 5] for row in range(4)])
    cases = [
        (frames[0], (640, 480), 60, 21),
        (frames[0][35:251], (1280, 720), 90, 21),
        (crowd, (1280, 720), 60, 7),
        (crowd, (8000, 6000), 160, 3),
    ]
    row: list[object] = [name]
    for image, size, min_size, repeats in cases:
        scene = np.asarray(cv2.resize(image, size), np.uint8)
        row.append(1000 * time_call(partial(identify, scene, min_size), repeats)[1])
    return row


def _read_frames(path: Path) -> Iterator[ImageArray]:
    capture = cv2.VideoCapture(str(path))
    while (read := capture.read())[0]:
        yield np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2GRAY), np.uint8)
