"""Time MDS, Isomap and LLE against scikit-learn, and measure how far the results differ.

Run `python -m benchmarks.engine_speed [FILTER]`; only cases whose title contains FILTER run.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

from benchmarks.harness import get_data_directory, print_table, time_call
from visionsub import ClassicalMDS, Isomap, LocallyLinearEmbedding
from visionsub.arrays import FloatArray

NEIGHBOR_COUNT = 12

type Case = tuple[str, Any, Any, FloatArray]  # title, our estimator, scikit-learn's, data


def load_images(name: str) -> FloatArray:
    images = np.load(get_data_directory() / "engine" / f"{name}.npz")["images"]
    return np.asarray(images.reshape(len(images), -1), float)


def make_noisy_roll(n_points: int) -> FloatArray:
    return np.asarray(make_swiss_roll(n_points, noise=0.05, random_state=0)[0])


def make_isomap_case(title: str, rows: FloatArray) -> Case:
    estimator, reference = (
        Isomap(n_neighbors=NEIGHBOR_COUNT),
        manifold.Isomap(n_neighbors=NEIGHBOR_COUNT),
    )
    return f"Isomap, {title}", estimator, reference, rows


def make_lle_case(title: str, rows: FloatArray) -> Case:
    reference = manifold.LocallyLinearEmbedding(n_neighbors=NEIGHBOR_COUNT, random_state=0)
    return f"LLE, {title}", LocallyLinearEmbedding(n_neighbors=NEIGHBOR_COUNT), reference, rows


def make_mds_cases(title: str, rows: FloatArray) -> Iterator[Case]:
    yield f"MDS, {title}", ClassicalMDS(), manifold.ClassicalMDS(), rows
    estimator, reference = (
        ClassicalMDS(metric="precomputed"),
        manifold.ClassicalMDS(metric="precomputed"),
    )
    yield f"MDS, distances of {title}", estimator, reference, squareform(pdist(rows))


def iter_cases() -> Iterator[Case]:
    yield make_isomap_case("swiss roll 6k", make_noisy_roll(6000))
    yield make_lle_case("swiss roll 10k", make_noisy_roll(10_000))
    yield from make_mds_cases("swiss roll 3k", make_noisy_roll(3000))
    for title, rows in {
        "Frey": load_images("frey_28x20"),
        "MNIST": load_images("mnist_5k"),
    }.items():
        yield make_isomap_case(title, rows)
        yield make_lle_case(title, rows)
        yield from make_mds_cases(f"{title} {min(len(rows), 3000)}", rows[:3000])


def compute_difference(estimator: Any, reference: Any) -> float:
    """Return the largest relative difference of the axes, up to sign."""
    a, b = estimator.embedding_, reference.embedding_
    errors = np.linalg.norm(a * np.sign(np.vecdot(a.T, b.T)) - b, axis=0)
    return float((errors / np.linalg.norm(b, axis=0)).max())


def measure_case(
    title: str, estimator: Any, reference: Any, rows: FloatArray
) -> tuple[object, ...]:
    estimator.fit(rows)  # loads the compiled code
    seconds = time_call(partial(estimator.fit, rows), repeats=3)[1]
    reference_seconds = time_call(partial(reference.fit, rows))[1]
    if reference_seconds < 1:
        reference_seconds = time_call(partial(reference.fit, rows), repeats=3)[1]
    return (
        title,
        seconds,
        reference_seconds,
        reference_seconds / seconds,
        compute_difference(estimator, reference),
    )


def main(title_filter: str = "") -> None:
    header = ["Fit", "visionsub, s", "scikit-learn, s", "Times faster", "Difference"]
    print_table(header, (measure_case(*case) for case in iter_cases() if title_filter in case[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
