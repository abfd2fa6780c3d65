"""Time PCA's `fit_transform` against scikit-learn's default and exact solvers, in float64.

Run `python -m benchmarks.engine_pca [--cpu-time] [--default-only]`. With `--cpu-time`, which suits
a busy machine, set `OPENBLAS_NUM_THREADS=1`.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn import datasets, decomposition

from benchmarks.engine_speed import load_images
from benchmarks.harness import print_table
from visionsub import PCA
from visionsub.arrays import FloatArray

MIN_REPEATS, MAX_REPEATS, TIME_BUDGET_SECONDS = 2, 50, 0.2  # per estimator and case

type Case = tuple[str, FloatArray, list[float | None]]  # title, data, values of n_components


def make_decaying_data(n_samples: int, n_features: int) -> FloatArray:
    """Return Gaussian rows whose standard deviations decay as 1/√i, like those of images."""
    rows = np.random.default_rng(0).standard_normal((n_samples, n_features))
    return np.asarray(rows / np.sqrt(np.arange(1, n_features + 1)))


def make_low_rank_data(n_samples: int, n_features: int, rank: int = 20) -> FloatArray:
    """Return a rank-20 signal with unit noise, offset from the origin."""
    rng = np.random.default_rng(0)
    signal = rng.standard_normal((n_samples, rank)) @ rng.standard_normal((rank, n_features))
    return signal + rng.standard_normal(signal.shape) + 100


def iter_cases() -> Iterator[Case]:
    yield "iris", datasets.load_iris().data, [2]
    yield "breast cancer", datasets.load_breast_cancer().data, [None]
    yield "digits", datasets.load_digits().data, [10, None]
    yield "decaying", make_decaying_data(300_000, 10), [2]
    yield "decaying", make_decaying_data(50_000, 80), [10, None]
    yield "low rank", make_low_rank_data(20_000, 200), [10, None]
    yield "Frey", load_images("frey_28x20"), [10, 0.95]
    yield "MNIST", load_images("mnist_5k"), [10, 50]
    yield "ORL", load_images("orl_32x32"), [20, None]
    yield "COIL-20", load_images("coil20_32x32"), [20]
    yield "Yale B", load_images("yaleb_48x42"), [10]
    yield "decaying", make_decaying_data(200, 10_000), [10, None]
    yield "noise", np.random.default_rng(0).standard_normal((2000, 1000)), [10]


def time_fit_transform(estimator: Any, rows: FloatArray, clock: Callable[[], float]) -> float:
    """Return the shortest time of several calls, in milliseconds."""
    seconds: list[float] = []
    while len(seconds) < MIN_REPEATS or (
        len(seconds) < MAX_REPEATS and sum(seconds) < TIME_BUDGET_SECONDS
    ):
        start = clock()
        estimator.fit_transform(rows)
        seconds.append(clock() - start)
    return 1000 * min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--default-only", action="store_true")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    solvers = ["auto"] if arguments.default_only else ["auto", "full"]
    titles, times, speedups = [], [], []
    for title, rows, counts in iter_cases():
        for count in counts:
            peers = (decomposition.PCA(count, svd_solver=name, random_state=0) for name in solvers)
            titles.append(f"{count or 'all'} of {title}, {len(rows):,} × {rows.shape[1]:,}")
            times.append(time_fit_transform(PCA(count), rows, clock))
            speedups.append([time_fit_transform(peer, rows, clock) / times[-1] for peer in peers])
    table: list[list[object]] = [
        [title, milliseconds, *ratios]
        for title, milliseconds, ratios in zip(titles, times, speedups, strict=True)
    ]
    for title, summarize in (("Geometric mean", statistics.geometric_mean), ("Worst", min)):
        table.append([title, None, *map(summarize, zip(*speedups, strict=True))])
    header = ["Components", "visionsub, ms", *(f"Times faster than `{name}`" for name in solvers)]
    print_table(header, table)


if __name__ == "__main__":
    main()
