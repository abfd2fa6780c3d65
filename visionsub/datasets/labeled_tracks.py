"""The Hopkins 155 and KT3DMoSeg sequences: tracks with ground-truth motion labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.labels import clustering_accuracy
from visionsub.motion.files.matlab import read_mat_arrays, read_mat_tracks


@dataclass(frozen=True, eq=False)
class LabeledTracks:
    """One sequence of a benchmark."""

    name: str
    xy: FloatArray  # (n_tracks, n_frames, 2), NaN where missing
    labels: IntArray  # (n_tracks,), from 0; negative if not scored

    @property
    def n_motions(self) -> int:
        return len(np.unique(self.labels[self.labels >= 0]))

    def compute_error(self, labels: IntArray) -> float:
        """Return the misclassified fraction of the scored tracks. An outlier is misclassified."""
        is_scored = self.labels >= 0
        return 1 - clustering_accuracy(self.labels[is_scored], labels[is_scored])


def read_hopkins(directory: Path) -> list[LabeledTracks]:
    """Read every `NAME/NAME_truth.mat`, the layout in which Hopkins 155 is distributed."""
    sequences = []
    for path in sorted(directory.glob("*/*_truth.mat")):
        labels = read_mat_arrays(path)["s"].ravel().astype(int) - 1
        sequences.append(LabeledTracks(path.parent.name, read_mat_tracks(path), labels))
    return sequences


def read_kt3d(directory: Path) -> list[LabeledTracks]:
    """Read every `NAME.npz`, with the arrays `xy` and `labels`."""
    sequences = []
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as arrays:
            sequences.append(LabeledTracks(path.stem, arrays["xy"], arrays["labels"].astype(int)))
    return sequences
