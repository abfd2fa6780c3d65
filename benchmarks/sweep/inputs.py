"""The sweep's input files: rendered scenes, and LFW's impostor images under random transforms."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from sklearn.datasets import make_swiss_roll

from benchmarks.harness import get_data_directory
from visionsub import make_union
from visionsub.arrays import ImageArray
from visionsub.datasets.face_sets import read_lfw
from visionsub.datasets.pinhole import Pinhole
from visionsub.datasets.road_scene import CameraMotion, RoadScene
from visionsub.datasets.street_corner import render_street_corner
from visionsub.drawing.contact_sheet import draw_contact_sheet
from visionsub.faces import Gallery, calibrate_model, load_model
from visionsub.media.image_ops import Size, get_image_size, resize_image
from visionsub.media.inputs import find_files
from visionsub.media.photo import read_photo, write_image
from visionsub.media.video_writer import VideoWriter

LOOP_FRAME_COUNT = 50  # rendered; a longer video plays them forward and backward
CALIBRATION_PHOTO_COUNT = 200


@dataclass(frozen=True)
class InputFactory:
    """Each `make_*` method returns the path of an input, which it creates on first use."""

    directory: Path

    @property
    def state_directory(self) -> Path:
        """Holds all that a run writes: outputs, the default gallery and the face index."""
        return self.directory / "sweep-state"

    @property
    def output_option(self) -> tuple[str, Path]:
        return "-o", self.state_directory / "out"

    def reset_state(self) -> None:
        shutil.rmtree(self.state_directory, ignore_errors=True)
        (self.state_directory / "served").mkdir(parents=True)

    def copy_input(self, path: Path) -> Path:
        """Return a copy of a file or a directory, which a run may modify."""
        return path.copy_into(self.state_directory)

    def make_street_image(self, size: Size) -> Path:
        def write_input(path: Path) -> None:
            camera = Pinhole((1600, 1200), 1300, yaw_deg=41, pitch_deg=9, roll_deg=-2)
            write_image(path, resize_image(render_street_corner(camera, seed=7), size))

        return self._get_or_create(f"street-{size[0]}.jpg", write_input)

    def make_street_directory(self, count: int) -> Path:
        def write_input(path: Path) -> None:
            path.mkdir()
            for index in range(count):
                shutil.copy(self.make_street_image((640, 480)), path / f"{index:05}.jpg")

        return self._get_or_create(f"streets-{count}", write_input)

    def make_document_image(self, size: Size) -> Path:
        return self._get_or_create(
            f"document-{size[0]}.jpg", lambda path: write_image(path, _render_document(size))
        )

    def make_road_video(
        self, camera: CameraMotion, size: Size, frame_count: int, fps: float = 25
    ) -> Path:
        def write_input(path: Path) -> None:
            scene = RoadScene(camera, 3, min(frame_count, LOOP_FRAME_COUNT), size)
            _write_looped_video(path, [image for image, _ in scene], frame_count, fps)

        return self._get_or_create(f"road-{camera}-{size[0]}-{frame_count}.mp4", write_input)

    def make_crowd_image(self, size: Size, face_count: int) -> Path:
        return self._get_or_create(
            f"crowd-{size[0]}-{face_count}.jpg",
            lambda path: write_image(path, _draw_crowd(size, face_count, 0)),
        )

    def make_crowd_video(self, size: Size, face_count: int, frame_count: int) -> Path:
        def write_input(path: Path) -> None:
            _write_looped_video(
                path, [_draw_crowd(size, face_count, shift) for shift in range(20)], frame_count, 30
            )

        return self._get_or_create(f"crowd-{size[0]}-{face_count}-{frame_count}.mp4", write_input)

    def make_people_directory(self, person_count: int, images_per_person: int) -> Path:
        """Make one subdirectory of images per person. Beyond 700 people, the faces repeat."""

        def write_input(path: Path) -> None:
            rng = np.random.default_rng(0)
            for person, index in np.ndindex(person_count, images_per_person):
                image = _apply_similarity(
                    _read_face_image(person), rng.uniform(-8, 8), rng.uniform(0.9, 1.1)
                )
                write_image(path / f"p{person:04}" / f"{index:02}.jpg", image)

        return self._get_or_create(f"people-{person_count}-{images_per_person}", write_input)

    def make_gallery(self, person_count: int, model: str | Path = "builtin") -> Path:
        def write_input(path: Path) -> None:
            if model != "builtin":
                cohort = find_files(get_data_directory() / "faces/fairface")
                photos = list(islice(cohort, CALIBRATION_PHOTO_COUNT))
                calibrate_model(load_model(model), photos, path)
            gallery = Gallery(path, model=load_model(model, path))
            for person in sorted(self.make_people_directory(person_count, 2).iterdir()):
                gallery.enroll(person.name, sorted(person.iterdir()))

        return self._get_or_create(f"gallery-{Path(model).name}-{person_count}.sqlite", write_input)

    def make_swiss_roll_file(self, count: int) -> Path:
        def write_input(path: Path) -> None:
            np.save(path, make_swiss_roll(count, noise=0.1, random_state=5)[0])

        return self._get_or_create(f"roll-{count}.npy", write_input)

    def make_table(self, row_count: int) -> Path:
        def write_input(path: Path) -> None:
            union = make_union([2, 3, 5], row_count // 3, ambient=20, noise=0.01, seed=4)
            header = ",".join([*(f"x{index}" for index in range(20)), "group"])
            rows = np.column_stack([union.points, union.labels])
            np.savetxt(path, rows, "%.5g", ",", header=header, comments="")

        return self._get_or_create(f"table-{row_count}.csv", write_input)

    def _get_or_create(self, name: str, write_input: Callable[[Path], None]) -> Path:
        path = self.directory / name
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.directory) as staging_directory:
                write_input(Path(staging_directory, name))
                Path(staging_directory, name).rename(path)  # an interrupt leaves no partial input
        return path


def get_network_directory() -> Path | None:
    """Return the directory `models` beside the data, if it exists."""
    directory = get_data_directory().parent / "models"
    return directory if directory.is_dir() else None


def _render_document(size: Size) -> ImageArray:
    """Render a page of text in perspective, on a dark desk."""
    rng, page = np.random.default_rng(2), np.full((1188, 840, 3), 230, np.uint8)
    for y in range(120, 1080, 36):
        text = "".join(rng.choice(list("aeinorst  "), 44))
        cv2.putText(page, text, (80, y), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (30, 30, 30), 2)
    corners = np.array([(0, 0), (840, 0), (840, 1188), (0, 1188)], np.float32)
    projected = np.array([(520, 130), (1130, 170), (1230, 1090), (390, 1050)], np.float32)
    homography = cv2.getPerspectiveTransform(corners, projected)
    photo = cv2.warpPerspective(page, homography, (1600, 1200), borderValue=(90, 60, 40))
    return resize_image(np.asarray(photo, np.uint8), size)


@cache
def _list_impostor_paths() -> list[Path]:
    return [
        image.path for image in read_lfw(get_data_directory() / "faces") if image.role == "stranger"
    ]


def _read_face_image(index: int) -> ImageArray:
    return read_photo(_list_impostor_paths()[index % len(_list_impostor_paths())], grey=True).pixels


def _apply_similarity(image: ImageArray, angle_deg: float, scale: float) -> ImageArray:
    width, height = get_image_size(image)
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, scale)
    return np.asarray(cv2.warpAffine(image, matrix, (width, height)), np.uint8)


def _draw_crowd(size: Size, face_count: int, shift: int) -> ImageArray:
    """Draw a centered grid of face images, shifted right by `shift` pixels."""
    column_count = int(np.ceil(np.sqrt(face_count)))
    grid = draw_contact_sheet(
        [_read_face_image(index) for index in range(face_count)], (250, 250), column_count, gap=0
    )
    return np.roll(draw_contact_sheet([grid], size, 1, gap=0), shift, axis=1)


def _write_looped_video(path: Path, images: list[ImageArray], frame_count: int, fps: float) -> None:
    with VideoWriter(path, fps) as writer:
        for image in islice(cycle(images + images[-2:0:-1]), frame_count):
            writer.write(image)
