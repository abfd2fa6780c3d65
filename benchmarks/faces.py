"""Face recognition and speed: python -m benchmarks.faces [PART...] [--peer PYTHON].

PYTHON is an interpreter that has opencv-contrib-python-headless<5. Its tables follow ours.
"""

import argparse
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import faces_protocols as protocols
from benchmarks.harness import get_data_directory, print_table
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets.face_metrics import find_central_box
from visionsub.datasets.face_sets import LabeledImage
from visionsub.faces import GallerySnapshot, encode_faces
from visionsub.faces.extraction import extract_faces
from visionsub.faces.models.builtin import BUILTIN_MODEL

PARTS = ("recognition", "speed")
RECOGNITION_HEADER = (
    "Set", "Photos a person", "Rank-1 %", "Named right %", "Strangers named %",
    "Alone: owner named %", "Alone: others named %",
)  # fmt: skip


def describe_central_faces(images: Sequence[LabeledImage], cropped: bool) -> FloatArray:
    """Describe the most central face of each image; zero where none is detected."""
    rows = np.zeros((len(images), BUILTIN_MODEL.descriptor_size), np.float32)
    for index, item in enumerate(images):
        gray = protocols.read_gray(item.path)
        extracted = extract_faces(gray, cropped=cropped, min_size=protocols.MIN_FACE_SIZE_PX)
        if boxes := [face.box for face in extracted.faces]:
            rows[index] = extracted.descriptors[find_central_box(boxes, gray.shape)]
    return rows


def measure_recognition(directory: Path) -> Iterator[list[object]]:
    for name, gallery_images, probe_images, cropped in protocols.iterate_splits(directory):
        gallery_descriptors, probes = (
            describe_central_faces(gallery_images, cropped),
            describe_central_faces(probe_images, cropped),
        )
        people = np.array([item.person for item in gallery_images])
        descriptors_by_person = {
            person: gallery_descriptors[(people == person) & gallery_descriptors.any(axis=1)]
            for person in np.unique(people)
        }
        for max_count in (max(map(len, descriptors_by_person.values())), 1):
            snapshot = _create_snapshot(
                {person: rows[:max_count] for person, rows in descriptors_by_person.items()}
            )
            single_snapshots = [
                _create_snapshot({person: rows[:max_count]})
                for person, rows in descriptors_by_person.items()
            ]
            trial, single_trial = (
                protocols.create_trial(
                    _compute_scores(snapshots, probes), gallery_images, probe_images
                )
                for snapshots in ([snapshot], single_snapshots)
            )
            thresholds, single_thresholds = (
                _stack_thresholds([snapshot], probes, cropped),
                _stack_thresholds(single_snapshots, probes, cropped),
            )
            rates = (
                trial.compute_rank_one_rate(),
                trial.compute_tpir(thresholds),
                trial.compute_fpir(thresholds),
            )
            percents = [
                rate and 100 * rate
                for rate in (*rates, *single_trial.compute_verification_rates(single_thresholds))
            ]
            yield [name, max_count, *percents]


def _create_snapshot(descriptors: dict[str, FloatArray]) -> GallerySnapshot:
    sums = np.array([rows.sum(axis=0) for rows in descriptors.values()])
    return GallerySnapshot(tuple(descriptors), sums, tuple(map(len, descriptors.values())))


def _compute_scores(snapshots: Sequence[GallerySnapshot], probes: FloatArray) -> FloatArray:
    scores = np.hstack([snapshot.compute_scores(probes) for snapshot in snapshots])
    return np.where(probes.any(axis=1, keepdims=True), scores, -np.inf)


def _stack_thresholds(
    snapshots: Sequence[GallerySnapshot], probes: FloatArray, cropped: bool
) -> FloatArray:
    return np.hstack([item.compute_thresholds(probes, cropped=cropped) for item in snapshots])


def measure_speed(directory: Path) -> list[object]:
    _, gallery_images, _, _ = next(protocols.iterate_splits(directory))
    gallery = describe_central_faces(gallery_images[::5], cropped=False)

    def identify(gray: ImageArray, min_size: int) -> object:
        return (encode_faces(gray, min_size=min_size) @ gallery.T).argmax(axis=1)

    return protocols.measure_speed("visionsub", identify, directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--peer", metavar="PYTHON")
    arguments, directory = parser.parse_args(), get_data_directory() / "faces"
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if "recognition" in arguments.parts:
        print_table(RECOGNITION_HEADER, measure_recognition(directory))
    if "speed" in arguments.parts:
        print_table(protocols.SPEED_HEADER, [measure_speed(directory)])
    if arguments.peer:
        peer = [arguments.peer, "-m", "benchmarks.faces_opencv", *arguments.parts]
        subprocess.run(peer, check=True)


if __name__ == "__main__":
    main()
