"""The sweep's cases of `visionsub explore` and of the estimators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, decomposition, manifold

import visionsub
from benchmarks.sweep.case import CallFactory, Case, Scale, select_by_scale
from benchmarks.sweep.inputs import InputFactory
from visionsub.arrays import FloatArray

MAX_DENSE_PEER_POINTS = 3000  # the peer's MDS and Isomap hold all pairwise distances
MAX_CLUSTERING_PEER_POINTS = 10_000


def generate_engine_cases(inputs: InputFactory, scale: Scale) -> Iterator[Case]:
    count = select_by_scale(scale, 300, 3000, 30_000)
    yield Case(
        "explore, table",
        f"{count:,} rows",
        lambda: ["explore", inputs.make_table(count), "--label", "group", *inputs.output_option],
    )
    yield from _generate_manifold_cases(inputs, count)
    yield _make_pca_case((select_by_scale(scale, 1000, 100_000, 1_000_000), 50))
    yield _make_pca_case(select_by_scale(scale, (100, 1000), (1000, 10_000), (1000, 100_000)))
    yield _make_clustering_case(select_by_scale(scale, 300, 10_000, 100_000))


def _generate_manifold_cases(inputs: InputFactory, count: int) -> Iterator[Case]:
    make_file, description = partial(inputs.make_swiss_roll_file, count), f"{count:,} points"
    yield Case("explore", description, lambda: ["explore", make_file(), *inputs.output_option])
    for name in ("ClassicalMDS", "Isomap", "LocallyLinearEmbedding"):
        parameters = {} if name == "ClassicalMDS" else {"n_neighbors": 12}
        own_call, peer_call = (
            _make_fit_call(getattr(library, name)(**parameters), lambda: np.load(make_file()))
            for library in (visionsub, manifold)
        )
        fits_in_memory = count <= MAX_DENSE_PEER_POINTS or name == "LocallyLinearEmbedding"
        yield Case(name, description, python=own_call, peer=peer_call if fits_in_memory else None)


def _make_pca_case(shape: tuple[int, int]) -> Case:
    def make_samples() -> FloatArray:
        stds = np.arange(1, shape[1] + 1) ** -0.75
        return np.asarray(np.random.default_rng(3).standard_normal(shape) * stds)

    return Case(
        "PCA, 10 components",
        f"{shape[0]:,} × {shape[1]:,}",
        python=_make_fit_call(visionsub.PCA(10), make_samples),
        peer=_make_fit_call(decomposition.PCA(10, svd_solver="full"), make_samples),
    )


def _make_clustering_case(count: int) -> Case:
    def make_samples() -> FloatArray:
        return visionsub.make_union([2, 3, 5, 6], count // 4, ambient=24, noise=0.01, seed=9).points

    peer = cluster.SpectralClustering(4, affinity="nearest_neighbors", random_state=0)
    return Case(
        "SubspaceClustering",
        f"{count:,} points",
        python=_make_fit_call(visionsub.SubspaceClustering(), make_samples),
        peer=_make_fit_call(peer, make_samples) if count <= MAX_CLUSTERING_PEER_POINTS else None,
    )


def _make_fit_call(estimator: Any, make_samples: Callable[[], FloatArray]) -> CallFactory:
    return lambda: partial(estimator.fit, make_samples())
