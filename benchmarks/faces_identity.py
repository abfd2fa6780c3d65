"""Owners and strangers named: python -m benchmarks.faces_identity [--model neural|DIRECTORY].

A neural model is measured twice, calibrated on FairFace and on WIDER.
"""

import argparse
import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.harness import get_data_directory, print_table
from visionsub import faces
from visionsub.arrays import FloatArray, ImageArray
from visionsub.datasets import face_sets
from visionsub.datasets.face_metrics import find_central_box
from visionsub.faces import FaceModel, GallerySnapshot
from visionsub.faces.enrollment import FaceSample
from visionsub.faces.extraction import compute_digest, extract_faces
from visionsub.faces.models.loading import load_uncalibrated_model
from visionsub.media.photo import read_photo
from visionsub.media.video import Video

STRANGER_RATE = 0.01
MAX_TRIAL_COUNT = 70  # choices of each owner's enrolled photos
TILE_PADDING = {"georgia": 0.25, "utkface": 0.25, "caltech": 0}  # in widths, around tight crops
MAX_CHILD_AGE = 12
MIN_FACE_SIZE_PX = 40


@dataclass(frozen=True)
class Subject:
    """The central face of an image. `label` is its person or, in UTKFace, its group."""

    crop: ImageArray | None
    label: str
    role: str = ""


def iterate_images(directory: Path, name: str) -> Iterator[tuple[ImageArray, str, str]]:
    """Yield the pixels, the label and the role of each image of a data set."""
    if name == "album":
        for path in sorted(directory.glob("album/*/*.jpg")):
            yield read_photo(path).pixels, path.parent.name, ""
    elif name == "lfw":
        for item in face_sets.read_lfw(directory):
            yield read_photo(item.path).pixels, item.person, item.role
    else:
        read_sheet = lru_cache(maxsize=1)(read_photo)
        with (directory / name / "index.csv").open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                x, y, width, height = (int(row[key]) for key in "xywh")
                tile = read_sheet(directory / name / row["file"]).pixels[y:, x:][:height, :width]
                padding = [(round(TILE_PADDING[name] * width),) * 2] * 2 + [(0, 0)]
                yield np.pad(tile, padding, "edge"), row.get("person") or _name_group(row), ""


def _name_group(row: dict[str, str]) -> str:
    return "children" if int(row["age"]) <= MAX_CHILD_AGE else f"{row['race']}, {row['gender']}"


def extract_subjects(directory: Path, name: str, model: FaceModel) -> list[Subject]:
    subjects = []
    for image, label, role in iterate_images(directory, name):
        extracted = extract_faces(image, min_size=MIN_FACE_SIZE_PX, model=model)
        boxes = [face.box for face in extracted.faces]
        crop = extracted.crops[find_central_box(boxes, image.shape)] if boxes else None
        subjects.append(Subject(crop, label, role))
    return subjects


def describe_subjects(subjects: Sequence[Subject], model: FaceModel) -> FloatArray:
    """Return a descriptor for each subject; zero, which matches nobody, for a missed face."""
    descriptors = np.zeros((len(subjects), model.descriptor_size), np.float32)
    crops = [subject.crop for subject in subjects if subject.crop is not None]
    descriptors[[item.crop is not None for item in subjects]] = model.compute_descriptors(crops)
    return descriptors


def match_owner(enrolled: FloatArray, probes: FloatArray, model: FaceModel) -> FloatArray:
    total = enrolled.sum(axis=0)
    snapshot = GallerySnapshot.from_person(total, len(enrolled), STRANGER_RATE, model)
    return np.asarray(snapshot.compute_margins(probes)[:, 0] >= 0, float)


def measure_one_person(subjects: Sequence[Subject], model: FaceModel) -> Iterator[tuple[int, str]]:
    """Yield the rates with 1 and with 4 enrolled photos, averaged over owners."""
    descriptors, labels = describe_subjects(subjects, model), np.array([s.label for s in subjects])
    rng = np.random.default_rng(0)
    for photo_count in (1, 4):
        rates = []
        for owner in np.unique(labels):
            is_owner = labels == owner
            usable = np.flatnonzero(is_owner & descriptors.any(axis=1))
            if len(usable) <= photo_count:
                continue
            choices = np.array(list(combinations(usable, photo_count)))
            owner_rates = []
            for enrolled in rng.permutation(choices)[:MAX_TRIAL_COUNT]:
                matches = match_owner(descriptors[enrolled], descriptors, model)
                probes = np.setdiff1d(np.flatnonzero(is_owner), enrolled)
                owner_rates.append((matches[probes].mean(), matches[~is_owner].mean()))
            rates.append(np.mean(owner_rates, axis=0))
        yield photo_count, format_rates(np.mean(rates, axis=0))


def measure_groups(subjects: Sequence[Subject], model: FaceModel) -> Iterator[tuple[str, str]]:
    """Yield each group's rate of detected strangers named: in all, even and odd tiles."""
    descriptors, labels = describe_subjects(subjects, model), np.array([s.label for s in subjects])
    for group in np.unique(labels):
        indices = np.flatnonzero((labels == group) & descriptors.any(axis=1))
        rows = descriptors[indices]
        matches = np.array([match_owner(row[None], rows, model) for row in rows])
        np.fill_diagonal(matches, np.nan)
        halves = [np.flatnonzero(indices % 2 == parity) for parity in (0, 1)]
        rates = [np.nanmean(matches[np.ix_(half, half)]) for half in halves]
        yield group, f"{100 * np.nanmean(matches):.1f} ({format_rates(rates)})"


def measure_lfw(subjects: Sequence[Subject], model: FaceModel) -> str:
    """Enroll 100 people, with the checks of `enroll`, and identify the probes and the strangers."""
    descriptors, gallery = (
        describe_subjects(subjects, model),
        faces.Gallery(":memory:", model=model),
    )
    samples: dict[str, list[FaceSample]] = {}
    for item, descriptor in zip(subjects, descriptors, strict=True):
        if item.role == "enroll" and item.crop is not None:
            sample = FaceSample(item.crop, descriptor, compute_digest(item.crop))
            samples.setdefault(item.label, []).append(sample)
    for name, own_samples in samples.items():
        gallery.enroll_samples(name, own_samples, "lfw")
    snapshot = gallery.roster(STRANGER_RATE)
    nearest = snapshot.compute_scores(descriptors).argmax(axis=1)
    is_named = snapshot.compute_margins(descriptors)[np.arange(len(nearest)), nearest] >= 0
    is_right = is_named & (np.array(snapshot.names)[nearest] == [item.label for item in subjects])
    roles = np.array([item.role for item in subjects])
    return format_rates([is_right[roles == "probe"].mean(), is_named[roles == "stranger"].mean()])


def measure_studio(directory: Path, model: FaceModel) -> str:
    """Enroll each speaker's first frame, and track every speaker through all frames."""
    clips = [list(Video(path)) for path in sorted(directory.glob("studio/*.mp4"))]
    rates = np.zeros((len(clips), len(clips)))
    for owner, own_clip in enumerate(clips):
        gallery = faces.Gallery(":memory:", model=model)
        gallery.enroll("owner", own_clip[0].pixels)
        for speaker, clip in enumerate(clips):
            tracker = faces.FaceTracker(gallery.roster(STRANGER_RATE))
            results = [tracker.update(frame.pixels, frame.time) for frame in clip]
            rates[owner, speaker] = np.mean([any(f.name for f in result) for result in results])
    return format_rates([rates.diagonal().mean(), rates[~np.eye(len(clips), dtype=bool)].mean()])


def format_rates(rates: Iterable[float]) -> str:
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def measure_model(
    directory: Path, subjects: dict[str, list[Subject]], model: FaceModel
) -> Iterator[tuple[str, str]]:
    yield "studio, tracked", measure_studio(directory, model)
    for name in ("album", "georgia", "caltech"):
        for photo_count, rates in measure_one_person(subjects[name], model):
            yield f"{name}, {photo_count} enrolled", rates
    yield "LFW, 100 people", measure_lfw(subjects["lfw"], model)
    yield from measure_groups(subjects["utkface"], model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="builtin")
    name, directory = parser.parse_args().model, get_data_directory() / "faces"
    model = load_uncalibrated_model(name)
    models: dict[str, FaceModel] = {name: model}
    if name != "builtin":
        models = {
            cohort: faces.calibrate_model(model, directory / cohort, ":memory:")
            for cohort in ("fairface", "wider")
        }
    subjects = {
        data_set: extract_subjects(directory, data_set, model)
        for data_set in ("album", "lfw", *TILE_PADDING)
    }
    for title, measured_model in models.items():
        print_table(("Named %", title), measure_model(directory, subjects, measured_model))


if __name__ == "__main__":
    main()
