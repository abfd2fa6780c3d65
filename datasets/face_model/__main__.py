"""Rebuild the face model: python datasets/face_model FACES YUNET [--keep-descriptor] [-o FILE].

It trains on three data sets, and stores their statistics but no image:
- the ORL Database of Faces (Samaria and Harter), by courtesy of AT&T Laboratories Cambridge;
- the Face Research Lab London Set (DeBruine and Jones, 2017), under CC BY 4.0;
- FairFace (Kärkkäinen and Joo, 2021), under CC BY 4.0, for detection only.
"""

import argparse
from pathlib import Path

import numpy as np
from augmentation import normalize_portrait
from detector import train_detector, train_inner_regressors
from photos import label_photos
from recognizer import train_nuisance
from training_set import render_training_set

from visionsub.datasets.face_sets import read_fairface_split, read_training_portraits
from visionsub.faces.models.weights import (
    WEIGHTS_PATH,
    load_detector,
    load_nuisance_subspace,
    save_weights,
)
from visionsub.media.photo import read_photo


def train_model(directory: Path, yunet_path: Path, output: Path, keep_descriptor: bool) -> None:
    rng = np.random.default_rng(0)
    items = read_training_portraits(directory)
    portraits = [
        normalize_portrait(read_photo(item.path, grey=True).pixels, item.truth) for item in items
    ]
    photos = label_photos(read_fairface_split(directory, "train"), yunet_path)
    print("Rendering faces and clutter", flush=True)
    images = render_training_set(portraits, photos, rng)
    print("Training the detector", flush=True)
    if keep_descriptor:
        inner_regressors = load_detector(WEIGHTS_PATH).inner_stage.regressors
    else:
        inner_regressors = train_inner_regressors(images.portrait_faces, rng)
    detector = train_detector(images, inner_regressors, rng)
    if keep_descriptor:
        nuisance = load_nuisance_subspace(WEIGHTS_PATH)
    else:
        print("Training the descriptor", flush=True)
        _, people = np.unique([item.person for item in items], return_inverse=True)
        nuisance = train_nuisance(portraits, people, images.clutter, detector.inner_stage, rng)
    save_weights(output, detector, nuisance)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python datasets/face_model", description=__doc__)
    parser.add_argument(
        "faces", type=Path, help="the directory with orl, london, fairface and landmarks5.csv"
    )
    parser.add_argument("yunet", type=Path, help="face_detection_yunet_2023mar.onnx")
    parser.add_argument(
        "--keep-descriptor",
        action="store_true",
        help="keep the final landmark regressors and the nuisance subspace of the current model",
    )
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    train_model(arguments.faces, arguments.yunet, arguments.output, arguments.keep_descriptor)
