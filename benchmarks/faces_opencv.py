"""OpenCV's Haar detector with its Eigen, Fisher and LBPH recognizers, run with `--peer`."""

import importlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import faces_protocols as protocols
from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets.face_metrics import find_central_box
from visionsub.datasets.face_sets import LabeledImage

cv2: Any = importlib.import_module("cv2")  # OpenCV 4 with contrib, whose types are not installed
HAAR = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")
SCALE_STEP, MIN_NEIGHBOR_COUNT = 1.1, 3  # OpenCV's defaults
CROP_SIZE = (100, 100)


def detect_boxes(gray: ImageArray, min_size: int) -> FloatArray:
    boxes = HAAR.detectMultiScale(
        gray, SCALE_STEP, MIN_NEIGHBOR_COUNT, minSize=(min_size, min_size)
    )
    return np.reshape(boxes, (-1, 4)).astype(float)


def crop_face(gray: ImageArray, box: FloatArray) -> ImageArray:
    x, y, width, height = box.astype(int)
    return np.asarray(cv2.equalizeHist(cv2.resize(gray[y : y + height, x : x + width], CROP_SIZE)))


def crop_central_faces(images: Sequence[LabeledImage], cropped: bool) -> dict[int, ImageArray]:
    """Return the crop of each image in which a face is detected, by its index."""
    crops = {}
    for index, item in enumerate(images):
        gray = protocols.read_gray(item.path)
        full_box = np.array([[0.0, 0, *gray.shape[::-1]]])
        if len(boxes := full_box if cropped else detect_boxes(gray, protocols.MIN_FACE_SIZE_PX)):
            crops[index] = crop_face(gray, boxes[find_central_box(boxes, gray.shape)])
    return crops


def train_recognizer(
    kind: str, gallery_images: Sequence[LabeledImage], crops: dict[int, ImageArray]
) -> Any:
    people = protocols.list_people(gallery_images)
    labels = np.array([people.index(gallery_images[index].person) for index in crops], np.int32)
    recognizer = getattr(cv2.face, f"{kind}FaceRecognizer_create")()
    recognizer.train(list(crops.values()), labels)
    return recognizer


def measure_recognition(directory: Path) -> Iterator[list[object]]:
    for name, gallery_images, probe_images, cropped in protocols.iterate_splits(directory):
        people = protocols.list_people(gallery_images)
        probe_images = [item for item in probe_images if item.person in people]
        gallery_crops, probes = (
            crop_central_faces(gallery_images, cropped),
            crop_central_faces(probe_images, cropped),
        )
        row: list[object] = [name]
        for kind in ("Eigen", "Fisher", "LBPH"):
            recognizer = train_recognizer(kind, gallery_images, gallery_crops)
            scores = np.full((len(probe_images), len(people)), -np.inf)
            for index, crop in probes.items():
                scores[index, recognizer.predict(crop)[0]] = 1
            row.append(
                100
                * protocols.create_trial(
                    scores, gallery_images, probe_images
                ).compute_rank_one_rate()
            )
        yield row


def measure_speed(directory: Path) -> list[object]:
    _, gallery_images, _, _ = next(protocols.iterate_splits(directory))
    recognizer = train_recognizer(
        "LBPH", gallery_images[::5], crop_central_faces(gallery_images[::5], cropped=False)
    )

    def identify(gray: ImageArray, min_size: int) -> object:
        return [recognizer.predict(crop_face(gray, box)) for box in detect_boxes(gray, min_size)]

    return protocols.measure_speed("Haar + LBPH", identify, directory)


def main(parts: Sequence[str]) -> None:
    directory = get_data_directory() / "faces"
    if "detection" in parts:
        print_table(
            protocols.DETECTION_HEADER,
            [protocols.measure_detection("Haar (alt2)", detect_boxes, directory)],
        )
    if "recognition" in parts:
        print_table(("Rank-1 %", "Eigen", "Fisher", "LBPH"), measure_recognition(directory))
    if "speed" in parts:
        print_table(protocols.SPEED_HEADER, [measure_speed(directory)])


if __name__ == "__main__":
    main(sys.argv[1:])
