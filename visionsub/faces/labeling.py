"""Naming indexed faces: the user's decisions first, and recognition for the other faces."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from visionsub.errors import GalleryError, InputError
from visionsub.faces.gallery import Gallery
from visionsub.faces.gallery_store import MEMORY_PATH
from visionsub.faces.index import IndexedPhoto
from visionsub.faces.recognition import DEFAULT_STRANGER_RATE, Identity
from visionsub.faces.sidecars import write_face_regions
from visionsub.media.outputs import write_atomically
from visionsub.media.xmp_regions import SidecarResult

REMOVED_IDS_SUFFIX = ".removed-faces"


class FaceLabeler:
    """Name the faces of indexed photos, following changes to the gallery.

    A face whose crop is enrolled has that person's name, and a removed face has none. The ids of
    the removed faces are in a text file beside the gallery, since the index is only a cache.
    """

    def __init__(
        self, gallery: Gallery, stranger_rate: float = DEFAULT_STRANGER_RATE, cropped: bool = False
    ) -> None:
        self._gallery, self._stranger_rate, self._cropped = gallery, stranger_rate, cropped
        is_in_memory = str(gallery.path) == MEMORY_PATH
        self._path = None if is_in_memory else Path(f"{gallery.path}{REMOVED_IDS_SUFFIX}")
        self.removed_ids: frozenset[str] = frozenset()
        self._reload_state()

    def identify_photo(self, photo: IndexedPhoto) -> list[Identity]:
        """Return an identity for each of `photo.faces`."""
        if not photo.faces:
            return []
        if self._gallery.get_revision() != self._revision:
            self._reload_state()
        identities = self._snapshot.identify_extracted(photo.to_extracted_faces(), self._cropped)
        confirmed = [self._names_by_id.get(face.id) for face in photo.faces]
        for index, (face, name) in enumerate(zip(photo.faces, confirmed, strict=True)):
            if name or face.id in self.removed_ids or identities[index].name in confirmed:
                identities[index] = replace(identities[index], name=name)
        return identities

    def export_xmp(self, photo: IndexedPhoto) -> SidecarResult | None:
        """Call `write_face_regions` for the faces of `photo` that are not removed."""
        if photo.error is not None:
            raise InputError(photo.error)
        pairs = zip(photo.faces, self.identify_photo(photo), strict=True)
        kept = [identity for face, identity in pairs if face.id not in self.removed_ids]
        return write_face_regions(photo.path, kept)

    def set_removed(self, face_ids: Collection[str], *, is_removed: bool) -> None:
        """Add `face_ids` to the removed faces, or delete them from those."""
        current = self._read_removed_ids()
        updated = current.union(face_ids) if is_removed else current.difference(face_ids)
        if self._path is not None and updated != current:
            with write_atomically(self._path, private=True) as temporary_path:
                temporary_path.write_text("\n".join(sorted(updated)), "ascii")
        self.removed_ids = updated

    def _reload_state(self) -> None:
        self._revision = self._gallery.get_revision()
        self._snapshot = self._gallery.roster(self._stranger_rate)
        self._names_by_id = {digest.hex(): name for _, name, digest in self._gallery.list_digests()}
        self.removed_ids = self._read_removed_ids()

    def _read_removed_ids(self) -> frozenset[str]:
        if self._path is None:
            return self.removed_ids
        try:
            return frozenset(self._path.read_text("ascii", "replace").split())
        except FileNotFoundError:
            return frozenset()
        except OSError as error:
            raise GalleryError(
                f"cannot read {self._path} ({error.strerror}); check its permissions"
            ) from error
