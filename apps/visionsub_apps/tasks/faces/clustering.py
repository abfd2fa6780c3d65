"""The task of `faces cluster`, on the indexed photos of a whole collection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from visionsub.faces import Face
from visionsub.faces.extraction import ExtractedFaces
from visionsub.faces.grouping import group_extracted_faces
from visionsub.faces.index import IndexedFace, IndexedPhoto
from visionsub.faces.models.builtin import BUILTIN_MODEL
from visionsub.faces.models.protocol import FaceModel
from visionsub.media.outputs import OutputWriter
from visionsub_apps.tasks.faces.group_crops import write_group_crops
from visionsub_apps.tasks.faces.group_sheets import write_group_sheets
from visionsub_apps.tasks.protocol import ProgressCallback, TaskResult


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    """Options of `cluster_images`. `people`, `cropped` and `model` are those of `faces.group`."""

    people: int | None = None
    cropped: bool = False
    save_sheets: bool = True
    save_crops: bool = False
    model: FaceModel = BUILTIN_MODEL


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedImage(TaskResult):
    """The faces of one image with their groups.

    `files` maps "group-N" to the group's contact sheet, and "crop-N" to the crop of `faces[N]`.
    """

    faces: Sequence[tuple[Face, int]]

    def to_dict(self) -> dict[str, Any]:
        return {"faces": [face.to_dict() | {"group": group} for face, group in self.faces]}


@dataclass(frozen=True, eq=False)
class ClusterResult:
    """A result for each image, in input order, and each group's first sheet and crop directory."""

    images: Sequence[GroupedImage]
    sheet_paths: Mapping[int, Path] = field(default_factory=dict)
    crop_directories: Mapping[int, Path] = field(default_factory=dict)


def cluster_images(
    options: ClusterOptions,
    photos: Iterable[IndexedPhoto],
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> ClusterResult:
    """Group the faces of readable `photos` by identity, and write the sheets and the crops."""
    faces: list[IndexedFace] = []

    def collect_faces() -> Iterator[ExtractedFaces]:
        for photo in photos:
            if options.save_sheets or options.save_crops:
                faces.extend(photo.faces)
            yield photo.to_extracted_faces()

    grouped = group_extracted_faces(
        collect_faces(), options.people, cropped=options.cropped, model=options.model
    )
    if not faces:
        return ClusterResult([GroupedImage(faces=image) for image in grouped])
    groups = [group for image in grouped for _, group in image]
    arguments = faces, groups, output_writer, on_progress
    sheets = write_group_sheets(*arguments) if options.save_sheets else []
    crops = write_group_crops(*arguments) if options.save_crops else []
    images = []
    spans = pairwise(accumulate(map(len, grouped), initial=0))
    for image, (start, end) in zip(grouped, spans, strict=True):
        files = {f"group-{groups[i]}": path for i, path in enumerate(sheets[start:end], start)}
        files |= {f"crop-{index}": path for index, path in enumerate(crops[start:end])}
        images.append(GroupedImage(faces=image, files=files))
    first_sheets = dict(zip(reversed(groups), reversed(sheets), strict=False))
    directories = {group: path.parent for group, path in zip(groups, crops, strict=False)}
    return ClusterResult(images, first_sheets, directories)
