"""A photo album: the faces of a directory in named and unnamed groups, and their editing."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from visionsub.errors import InputError
from visionsub.faces.color_crops import extract_enrollment_faces
from visionsub.faces.enrollment import FaceSample
from visionsub.faces.gallery import Gallery
from visionsub.faces.grouping import group_extracted_faces
from visionsub.faces.index import FaceIndex, IndexedFace, IndexedPhoto, PhotoAnalyzer
from visionsub.faces.labeling import FaceLabeler
from visionsub.faces.names import make_name_key
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE
from visionsub.media.inputs import find_files
from visionsub.media.xmp_regions import SidecarResult


@dataclass(frozen=True, eq=False)
class FaceGroup:
    """The faces of one person.

    Attributes
    ----------
    name : str or None
        None for a cluster of faces that match nobody in the gallery.
    faces : sequence of IndexedFace
        In the order of the photos.
    """

    name: str | None
    faces: Sequence[IndexedFace]


class Album:
    """The faces in the photos under a directory. Call `scan_photos` first.

    Names are stored in the gallery, so the commands see them too. Use it in one thread at a time.

    Parameters
    ----------
    directory : path
        Searched recursively.
    gallery : Gallery
        The people, and the model.
    stranger_rate, cropped, min_size
        As in `Gallery.identify`.

    Attributes
    ----------
    photos : list of IndexedPhoto
        The result of the last scan, including unreadable photos with their `error`.
    """

    def __init__(
        self,
        directory: str | os.PathLike[str],
        gallery: Gallery,
        *,
        stranger_rate: float = DEFAULT_STRANGER_RATE,
        cropped: bool = False,
        min_size: float | None = None,
    ) -> None:
        self.directory, self.gallery = Path(directory), gallery
        self.index = FaceIndex(model=gallery.model, cropped=cropped, min_size=min_size)
        self.photos: list[IndexedPhoto] = []
        self._labeler = FaceLabeler(gallery, stranger_rate, cropped)
        self._faces_by_id: dict[str, IndexedFace] = {}

    def scan_photos(
        self,
        on_progress: Callable[[int, int], None] = lambda completed, total: None,
        analyze_photos: PhotoAnalyzer | None = None,
    ) -> None:
        """Load the photos through the index, which analyzes the new and changed ones.

        Parameters
        ----------
        on_progress : callable
            Called with the completed and the total photo count. An exception that it raises
            cancels the scan; `photos` and the index keep the finished part.
        analyze_photos : callable, optional
            As in `FaceIndex.load_photos`.
        """
        paths = list(find_files(self.directory))
        loaded = []
        try:
            with closing(self.index.load_photos(paths, analyze_photos)) as photos:
                for photo in photos:
                    loaded.append(photo)
                    on_progress(len(loaded), len(paths))
        finally:
            self.set_photos(loaded)

    def set_photos(self, photos: Iterable[IndexedPhoto]) -> None:
        """Replace `photos` with a selection that the caller has loaded through `index`."""
        self.photos = list(photos)
        self._faces_by_id = {face.id: face for photo in self.photos for face in photo.faces}

    def get_face(self, face_id: str) -> IndexedFace:
        """Return the face with the id `face_id`, or raise `InputError`."""
        if face_id not in self._faces_by_id:
            raise InputError(f"no face in {self.directory} has the id {face_id!r}; scan it again")
        return self._faces_by_id[face_id]

    def list_groups(self) -> list[FaceGroup]:
        """Return the named groups by name, then the unnamed ones by descending size."""
        faces_by_name, unnamed_photos = defaultdict(list), []
        for photo in self.photos:
            is_unnamed = []
            for face, identity in zip(
                photo.faces, self._labeler.identify_photo(photo), strict=True
            ):
                if identity.name is not None:
                    faces_by_name[identity.name].append(face)
                is_unnamed.append(not identity.name and face.id not in self._labeler.removed_ids)
            if any(is_unnamed):
                faces = list(compress(photo.faces, is_unnamed))
                descriptors = photo.descriptors[is_unnamed]
                unnamed_photos.append(replace(photo, faces=faces, descriptors=descriptors))
        names = sorted(faces_by_name, key=str.casefold)
        named_groups = [FaceGroup(name, faces_by_name[name]) for name in names]
        return named_groups + self._cluster_faces(unnamed_photos)

    def list_removed_faces(self) -> list[IndexedFace]:
        """Return the faces that `remove_faces` took out of the groups."""
        return [face for face in self._faces_by_id.values() if face.id in self._labeler.removed_ids]

    def name_faces(self, face_ids: Collection[str], name: str) -> None:
        """Enroll the faces as `name`, moving them from any other person or from the removed."""
        samples = [self._create_sample(self.get_face(face_id)) for face_id in face_ids]
        self.gallery.add_samples(name, samples)
        self._unenroll_faces(face_ids, except_key=make_name_key(name))
        self._labeler.set_removed(face_ids, is_removed=False)

    def remove_faces(self, face_ids: Collection[str]) -> None:
        """Take the faces out of their groups and the gallery, until they are named again."""
        face_ids = [self.get_face(face_id).id for face_id in face_ids]
        self._labeler.set_removed(face_ids, is_removed=True)
        self._unenroll_faces(face_ids)

    def find_photos(self, name: str) -> list[Path]:
        """Return the photos that show the enrolled person `name`."""
        name = self.gallery.get_person(name).name
        return [
            photo.path
            for photo in self.photos
            if any(identity.name == name for identity in self._labeler.identify_photo(photo))
        ]

    def export_xmp(self, photo: IndexedPhoto) -> SidecarResult | None:
        """Call `write_face_regions` for one of `photos`, without the removed faces."""
        return self._labeler.export_xmp(photo)

    def _cluster_faces(self, photos: Sequence[IndexedPhoto]) -> list[FaceGroup]:
        images = (photo.to_extracted_faces() for photo in photos)
        grouped = group_extracted_faces(images, cropped=self.index.cropped, model=self.index.model)
        faces_by_group = defaultdict(list)
        for photo, labels in zip(photos, grouped, strict=True):
            for face, (_, group) in zip(photo.faces, labels, strict=True):
                faces_by_group[group].append(face)
        return [FaceGroup(None, faces_by_group[group]) for group in sorted(faces_by_group)]

    def _create_sample(self, face: IndexedFace) -> FaceSample:
        image = extract_enrollment_faces(face.crop, cropped=False, model=self.index.model)
        return FaceSample(
            image.crops[0], image.descriptors[0], image.digest, image.is_aligned, face.path.name
        )

    def _unenroll_faces(self, face_ids: Iterable[str], except_key: str | None = None) -> None:
        digests = set(map(bytes.fromhex, face_ids))
        self.gallery.delete_photos(
            [
                photo_id
                for photo_id, name, digest in self.gallery.list_digests()
                if digest in digests and make_name_key(name) != except_key
            ]
        )
