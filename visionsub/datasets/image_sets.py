"""Loader of the labeled image datasets on which subspace clustering is benchmarked."""

from pathlib import Path

import numpy as np

from visionsub.arrays import FloatArray, IntArray


def load_labeled_images(directory: Path, name: str) -> tuple[FloatArray, IntArray]:
    """Load a dataset in a fixed random order, since the files are sorted by class.

    Parameters
    ----------
    directory : Path
    name : str
        Stem of an `.npz` file in `directory`, with the arrays `labels` and either `images` or,
        for a table, `X`.

    Returns
    -------
    points : ndarray of shape (n_images, n_pixels)
        Unscaled pixel values.
    labels : ndarray of shape (n_images,)
    """
    with np.load(directory / f"{name}.npz") as archive:
        images, labels = archive["images" if "images" in archive else "X"], archive["labels"]
    order = np.random.default_rng(0).permutation(len(images))
    return images.reshape(len(images), -1)[order].astype(float), labels[order]
