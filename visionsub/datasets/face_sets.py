"""Readers of the public face data sets, in the layout of datasets/README.md."""

import csv
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from visionsub.arrays import FloatArray, ImageArray


@dataclass(frozen=True, eq=False)
class LabeledImage:
    """An image or video file with its ground truth."""

    path: Path
    person: str = ""
    role: str = ""  # in the data set's protocol
    truth: FloatArray = field(default_factory=lambda: np.empty(0))  # landmarks, eyes or boxes


def read_training_portraits(directory: Path) -> list[LabeledImage]:
    """List ORL and London with (5, 2) landmarks. The role is the data set's name."""
    images = []
    for row in _read_csv_rows(directory / "landmarks5.csv"):
        path = Path(row.pop("file"))
        source = path.parts[0]
        person = path.parent.name if source == "orl" else path.stem.split("_")[0]
        landmarks = np.array(list(row.values()), float).reshape(5, 2)
        images.append(LabeledImage(directory / path, person, source, landmarks))
    return images


def read_bioid(directory: Path) -> list[LabeledImage]:
    """List webcam frames with (2, 2) eyes. The roles are enroll, probe, other and unsure."""
    return [
        LabeledImage(
            directory / "bioid" / row["file"],
            row["person"],
            row["role"],
            np.array([[row["rx"], row["ry"]], [row["lx"], row["ly"]]], float),
        )
        for row in _read_csv_rows(directory / "bioid/truth.csv")
    ]


def read_group_photos(directory: Path) -> list[LabeledImage]:
    """List photos with (n, 4) boxes x, y, width, height."""
    boxes: dict[str, list[list[float]]] = {}
    for row in _read_csv_rows(directory / "group_photos/truth.csv"):
        boxes.setdefault(row["file"], []).append([float(row[key]) for key in "xywh"])
    return [
        LabeledImage(directory / "group_photos" / name, truth=np.array(boxes[name]))
        for name in boxes
    ]


def read_wider(directory: Path, min_width: float) -> list[LabeledImage]:
    """List the photos with faces at least `min_width` pixels wide, with their (n, 4) boxes."""
    boxes: dict[str, list[list[float]]] = {}
    for row in _read_csv_rows(directory / "wider/truth.csv"):
        if float(row["w"]) >= min_width:
            boxes.setdefault(row["file"], []).append([float(row[key]) for key in "xywh"])
    return [LabeledImage(directory / "wider" / name, truth=np.array(boxes[name])) for name in boxes]


def read_fairface_split(directory: Path, role: str) -> list[ImageArray]:
    """Return the BGR tiles of the "train" or the "test" split; every third tile is a test tile."""
    rows = _read_csv_rows(directory / "fairface/index.csv")
    names = {row["file"] for row in rows}
    sheets = {name: np.asarray(cv2.imread(directory / "fairface" / name)) for name in names}
    tiles = []
    for index, row in enumerate(rows):
        if role == ("train" if index % 3 else "test"):
            x, y, width, height = (int(row[key]) for key in "xywh")
            tiles.append(sheets[row["file"]][y : y + height, x : x + width].copy())
    return tiles


def read_non_face_images(directory: Path) -> list[LabeledImage]:
    """List photos that contain no face."""
    return [LabeledImage(path) for path in sorted(directory.glob("no_faces/*.jpg"))]


def read_david(directory: Path) -> LabeledImage:
    """Return a video with (n_frames, 4) boxes x, y, width, height."""
    corners = np.loadtxt(directory / "video/david_truth_x1y1x2y2.txt", delimiter=",")
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return LabeledImage(directory / "video/david.mpg", truth=boxes)


def read_lfw(directory: Path) -> list[LabeledImage]:
    """List news photos, labeled by the central face. The roles are enroll, probe and stranger."""
    enrolled = [
        LabeledImage(path, path.parent.name, role)
        for role in ("enroll", "probe")
        for path in sorted(directory.glob(f"lfw/{role}/*/*.jpg"))
    ]
    impostors = sorted(directory.glob("lfw/strangers/*.jpg"))
    return enrolled + [LabeledImage(path, role="stranger") for path in impostors]


def read_yale_b(directory: Path) -> list[LabeledImage]:
    """List cropped faces. The role is the subset, from "1" (frontal light) to "5" (grazing)."""
    return [
        LabeledImage(directory / "yale_b" / row["file"], row["person"], row["subset"])
        for row in _read_csv_rows(directory / "yale_b/index.csv")
    ]


def _read_csv_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
