"""The gallery's cache of each person's descriptor sum, for each model that has used it."""

import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.faces.gallery_blobs import decode_crop, decode_descriptor, encode_descriptor
from visionsub.faces.gallery_schema import make_corruption_error
from visionsub.faces.models.protocol import FaceModel


@dataclass(frozen=True)
class DescriptorSumCache:
    """The rows of one model in the gallery at `path`. A missing row is computed from the crops."""

    model: FaceModel
    path: Path

    def list_missing_keys(self, database: sqlite3.Connection) -> list[str]:
        """Return the keys of the people who have no row."""
        query = "SELECT key FROM people EXCEPT SELECT person FROM descriptor_sums WHERE model = ?"
        return [key for (key,) in database.execute(query, [self.model.model_id])]

    def load_sum(self, database: sqlite3.Connection, key: str) -> FloatArray | None:
        """Return the sum of a person's descriptors; None if they have no photos."""
        query = "SELECT descriptor_sum FROM descriptor_sums WHERE person = ? AND model = ?"
        for (blob,) in database.execute(query, [key, self.model.model_id]):
            if (stored_sum := decode_descriptor(blob, self.model.descriptor_size)) is not None:
                return stored_sum
        return self._compute_sum(database, key)

    def save_sum(self, database: sqlite3.Connection, key: str, total: FloatArray | None) -> None:
        """Store the result of `load_sum`."""
        if total is not None:
            row = key, self.model.model_id, encode_descriptor(total)
            database.execute("INSERT OR REPLACE INTO descriptor_sums VALUES (?, ?, ?)", row)

    def invalidate_sums(self, database: sqlite3.Connection, key: str) -> None:
        """Delete a person's rows for all models, after a change to their photos."""
        database.execute("DELETE FROM descriptor_sums WHERE person = ?", [key])

    def _compute_sum(self, database: sqlite3.Connection, key: str) -> FloatArray | None:
        crops_by_alignment = defaultdict(list)
        query = "SELECT is_aligned, crop FROM photos WHERE person = ?"
        for is_aligned, blob in database.execute(query, [key]):
            if (crop := decode_crop(blob)) is None:
                raise make_corruption_error(self.path)
            crops_by_alignment[bool(is_aligned)].append(crop)
        descriptors = [
            self.model.compute_descriptors(crops, is_aligned=is_aligned)
            for is_aligned, crops in crops_by_alignment.items()
        ]
        return np.vstack(descriptors).sum(axis=0) if descriptors else None
