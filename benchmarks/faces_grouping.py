"""Grouping faces by person: accuracy, and the time and memory of the command on many photos.

python -m benchmarks.faces_grouping [accuracy] [large]
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.cluster import SpectralClustering

from benchmarks.harness import VISIONSUB, get_data_directory, print_table, run_process, time_call
from visionsub.arrays import FloatArray
from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import find_central_box
from visionsub.engine.labels import clustering_accuracy, compute_bcubed_scores
from visionsub.faces.extraction import extract_faces
from visionsub.faces.grouping import cluster_descriptors
from visionsub.media.photo import read_photo, write_image

MIN_FACE_SIZE_PX = 40
LARGE_PHOTO_COUNT = 20_000
MAX_SHIFT_PX, NOISE_STD = 2, 3.0  # make each copy of a Yale B image a different file


def print_accuracy_table() -> None:
    """Precision and recall are BCubed. The peer clusters our descriptors."""
    header = ["Faces", "Found", "People", "Groups", "Precision %", "Recall %", "s"]
    given = ["People given: error %", "s", "SpectralClustering: error %"]
    print_table([*header, *given], _measure_accuracy(get_data_directory() / "faces"))


def _measure_accuracy(directory: Path) -> Iterator[list[object]]:
    descriptors, people = _describe_central_faces(face_sets.read_yale_b(directory), cropped=True)
    yield _evaluate_clustering("Yale B, cropped", descriptors, people, cropped=True)
    labeled = [
        item for item in face_sets.read_bioid(directory) if item.person and item.role != "unsure"
    ]
    yield _evaluate_clustering("BioID", *_describe_central_faces(labeled))
    descriptors, people = _describe_central_faces(face_sets.read_lfw(directory))
    is_repeated = np.array(["/" not in person for person in people])
    yield _evaluate_clustering(
        "LFW, 10 photos each", descriptors[is_repeated], np.array(people)[is_repeated].tolist()
    )
    yield _evaluate_clustering("LFW, and 700 people seen once", descriptors, people)


def _describe_central_faces(
    images: Sequence[face_sets.LabeledImage], *, cropped: bool = False
) -> tuple[FloatArray, list[str]]:
    """Return the descriptor and the person of each image's central face, if it is detected."""
    descriptors, people = [], []
    for image in images:
        pixels = read_photo(image.path, grey=True).pixels
        extracted = extract_faces(pixels, cropped=cropped, min_size=MIN_FACE_SIZE_PX)
        if extracted.faces:
            index = find_central_box([face.box for face in extracted.faces], pixels.shape)
            descriptors.append(extracted.descriptors[index])
            people.append(image.person or image.path.as_posix())
    return np.array(descriptors), people


def _evaluate_clustering(
    name: str, descriptors: FloatArray, people: list[str], cropped: bool = False
) -> list[object]:
    count = len(set(people))
    estimated, seconds = time_call(lambda: cluster_descriptors(descriptors, cropped=cropped))
    given, given_seconds = time_call(
        lambda: cluster_descriptors(descriptors, count, cropped=cropped)
    )
    peer = SpectralClustering(
        count, affinity="nearest_neighbors", assign_labels="cluster_qr", random_state=0
    )
    error, peer_error = (
        100 * (1 - clustering_accuracy(people, labels))
        for labels in (given, peer.fit_predict(descriptors))
    )
    scores = [100 * score for score in compute_bcubed_scores(people, estimated)]
    counts = [len(people), count, estimated.max() + 1]
    return [name, *counts, *scores, seconds, error, given_seconds, peer_error]


def print_scaling_table() -> None:
    images, rng = face_sets.read_yale_b(get_data_directory() / "faces"), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        photos = Path(temporary_directory, "photos")
        for number in range(LARGE_PHOTO_COUNT):
            image = images[number % len(images)]
            pixels = read_photo(image.path, grey=True).pixels
            shifted = np.roll(pixels, rng.integers(-MAX_SHIFT_PX, MAX_SHIFT_PX + 1, 2), axis=(0, 1))
            copy = np.clip(rng.normal(shifted, NOISE_STD), 0, 255).astype(np.uint8)
            write_image(photos / image.person / f"{number}.png", copy)
        command = [
            "faces",
            "cluster",
            photos,
            "--cropped",
            "--json",
            "-o",
            Path(temporary_directory, "out"),
        ]
        process = run_process(*VISIONSUB, *command)
    records = [json.loads(line) for line in process.stdout.splitlines()]
    groups = [record["faces"][0]["group"] for record in records]
    scores = compute_bcubed_scores(
        [Path(record["source"]).parent.name for record in records], groups
    )
    print_table(
        ["Cropped photos of 38 people", "Groups", "Precision %", "Recall %", "s", "Peak MB"],
        [
            [
                len(groups),
                max(groups) + 1,
                *np.multiply(100, scores),
                process.seconds,
                process.peak_mb,
            ]
        ],
    )


TABLES: dict[str, Callable[[], None]] = {
    "accuracy": print_accuracy_table,
    "large": print_scaling_table,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        TABLES[name]()
