"""Subspace clustering: accuracy, time and memory, compared with scikit-learn.

python -m benchmarks.clustering [images] [counts] [subsets] [methods] [unions] [planes] [million]
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.datasets import load_breast_cancer, load_digits, load_wine

from benchmarks.harness import get_data_directory, print_table, run_process, time_call
from visionsub.arrays import FloatArray, IntArray
from visionsub.datasets.image_sets import load_labeled_images
from visionsub.datasets.unions import make_union
from visionsub.engine.clustering.pipeline import METHODS
from visionsub.engine.labels import clustering_accuracy
from visionsub.engine.subspace import normalize_rows
from visionsub.estimators.clustering import SubspaceClustering

IMAGE_DATASETS = ("yaleb_48x42", "coil20_32x32", "orl_32x32", "mnist_5k")
TABLE_DATASETS = ("usps_2k", "salinas_a_2k", "ar_10_people", "glioma")
SUBSET_SHAPES = {  # (classes, rows per class)
    "yaleb_48x42": [(10, 21), (15, 11), (5, 40)],
    "coil20_32x32": [(10, 24), (5, 72)],
    "orl_32x32": [(10, 10), (20, 10)],
    "mnist_5k": [(10, 40), (3, 100)],
    "usps_2k": [(10, 30), (5, 60)],
    "salinas_a_2k": [(6, 40), (3, 80)],
    "ar_10_people": [(7, 13)],
}
SUBSET_SEED = 4001
PLANE_SEEDS = range(3000, 3005)
MIXED_DIMENSIONS = [2, 3, 4, 5, 6, 7]
UNION_SEEDS = range(2000, 2100)

type Dataset = tuple[str, tuple[FloatArray, IntArray]]  # name, (points, labels)


def benchmark_images() -> None:
    """The baselines get unit-norm rows, which our estimator also uses and which favor them."""
    header = ["Set, K given", "Ours %", "s", "SpectralClustering %", "s", "KMeans %", "s"]
    print_table(header, _iter_image_rows())


def _iter_datasets() -> Iterator[Dataset]:
    for name in (*IMAGE_DATASETS, *TABLE_DATASETS):
        yield name, load_labeled_images(get_data_directory() / "engine", name)
    yield "digits", load_digits(return_X_y=True)
    yield "wine", load_wine(return_X_y=True)
    yield "breast cancer", load_breast_cancer(return_X_y=True)


def _iter_subsets() -> Iterator[Dataset]:
    rng = np.random.default_rng(SUBSET_SEED)
    for name, shapes in SUBSET_SHAPES.items():
        points, truth = load_labeled_images(get_data_directory() / "engine", name)
        for class_count, class_size in shapes:
            classes = rng.choice(np.unique(truth), class_count, replace=False)
            members = (rng.permutation(np.flatnonzero(truth == label)) for label in classes)
            indices = np.concatenate([rows[:class_size] for rows in members])
            yield f"{name}, {class_size} per class", (points[indices], truth[indices])


def _iter_image_rows() -> Iterator[list[object]]:
    for name, (points, truth) in _iter_datasets():
        count, rows = len(set(truth)), normalize_rows(points)
        spectral = SpectralClustering(count, affinity="nearest_neighbors", random_state=0)
        yield [
            name,
            *_evaluate_model(SubspaceClustering(count), points, truth),
            *_evaluate_model(spectral, rows, truth),
            *_evaluate_model(KMeans(count, random_state=0), rows, truth),
        ]


def benchmark_counts() -> None:
    _print_count_table(_iter_datasets())


def benchmark_subsets() -> None:
    """Small random subsets, whose count is harder to estimate."""
    _print_count_table(_iter_subsets())


def _print_count_table(datasets: Iterable[Dataset]) -> None:
    rows: list[list[object]] = []
    accuracies = []
    for name, (points, truth) in datasets:
        count = len(set(truth))
        models = SubspaceClustering().fit(points), SubspaceClustering(count).fit(points)
        accuracies.append([100 * clustering_accuracy(truth, model.labels_) for model in models])
        rows.append([name, count, models[0].n_clusters_, *accuracies[-1]])
    rows.append(["Mean", None, None, *np.mean(accuracies, axis=0)])
    print_table(["Set", "Classes", "Found", "Accuracy %", "With the count %"], rows)


def benchmark_planes() -> None:
    """Four noisy planes of 200 points each, compared with assignment to the true planes."""
    header = ["Features", "Noise", "Correct count %", "Ours %", "True planes %"]
    rows = (
        [ambient, f"{noise:.0%}", *_evaluate_planes(ambient, noise)]
        for ambient in (3, 4)
        for noise in (0.01, 0.05, 0.1)
    )
    print_table(header, rows)


def _evaluate_planes(ambient: int, noise: float) -> list[float]:
    scores = []
    for seed in PLANE_SEEDS:
        union = make_union([2] * 4, 200, ambient=ambient, noise=noise, seed=seed)
        model = SubspaceClustering().fit(union.points)
        nearest = np.argmin([plane.distance(union.points) for plane in union.subspaces], axis=0)
        accuracies = [clustering_accuracy(union.labels, fit) for fit in (model.labels_, nearest)]
        scores.append([model.n_clusters_ == 4, *accuracies])
    return list(100 * np.mean(scores, axis=0))


def benchmark_methods() -> None:
    union = make_union(MIXED_DIMENSIONS, 300, noise=0.01)
    faces = load_labeled_images(get_data_directory() / "engine", "yaleb_48x42")
    rows = (
        [
            method,
            *_evaluate_model(SubspaceClustering(6, method), union.points, union.labels),
            *_evaluate_model(SubspaceClustering(38, method), *faces),
        ]
        for method in METHODS
    )
    print_table(["Method, K given", "Union %", "s", "Yale B %", "s"], rows)


def benchmark_unions() -> None:
    """Random unions, with only `affine` given to the estimator."""
    accuracy, count, dimensions = np.array([_evaluate_random_union(seed) for seed in UNION_SEEDS]).T
    fractions = [accuracy.mean(), np.median(accuracy), count.mean(), dimensions.mean()]
    header = ["Random unions", "Mean %", "Median %", "Correct count %", "Correct dimensions %"]
    print_table(header, [[len(UNION_SEEDS), *(100 * fraction for fraction in fractions)]])


def _evaluate_random_union(seed: int) -> tuple[float, bool, bool]:
    rng = np.random.default_rng(seed)
    ambient = int(rng.choice([5, 10, 20, 50, 200]))
    dimensions = sorted(rng.integers(1, min(ambient, 10), rng.integers(2, 9)).tolist())
    density = rng.choice([10, 30, 100])
    sizes = [int((dimension + 1) * density * rng.uniform(0.5, 2)) for dimension in dimensions]
    affine = bool(rng.integers(2))
    union = make_union(
        dimensions,
        sizes,
        ambient=ambient,
        noise=rng.choice([0, 0.01, 0.05, 0.15]) / np.sqrt(ambient),
        outliers=int(sum(sizes) * rng.choice([0, 0.05, 0.43])),
        affine=affine,
        seed=seed,
    )
    model = SubspaceClustering(affine=affine).fit(union.points)
    fitted = sorted(model.dimensions_)
    accuracy = clustering_accuracy(union.labels, model.labels_)
    return accuracy, len(fitted) == len(dimensions), fitted == dimensions


def benchmark_million() -> None:
    """Each case runs in a separate process, whose peak memory includes the 160 MB input."""
    header = ["1M points in R²⁰", "Outliers %", "Accuracy %", "Dimensions", "Fit s", "Peak MB"]
    print_table(header, _iter_million_rows())


def _iter_million_rows() -> Iterator[list[object]]:
    for affine in (False, True):
        for outliers in (0, 300_000):
            code = (
                f"from benchmarks.clustering import fit_million; fit_million({affine}, {outliers})"
            )
            process = run_process(sys.executable, "-c", code)
            kind = "affine" if affine else "linear"
            yield [kind, outliers // 10_000, *json.loads(process.stdout), process.peak_mb]


def fit_million(affine: bool, outliers: int) -> None:
    size = (1_000_000 - outliers) // len(MIXED_DIMENSIONS)
    union = make_union(MIXED_DIMENSIONS, size, noise=0.01, outliers=outliers, affine=affine)
    model = SubspaceClustering(affine=affine)
    accuracy, seconds = _evaluate_model(model, union.points, union.labels)
    print(json.dumps([accuracy, sorted(model.dimensions_.tolist()), seconds]))


def _evaluate_model(model: ClusterMixin, points: FloatArray, truth: IntArray) -> tuple[str, float]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # disconnected graph
        labels, seconds = time_call(lambda: model.fit_predict(points))
    return f"{100 * clustering_accuracy(truth, labels):.2f}", seconds


BENCHMARKS: dict[str, Callable[[], None]] = {
    "images": benchmark_images,
    "counts": benchmark_counts,
    "subsets": benchmark_subsets,
    "methods": benchmark_methods,
    "unions": benchmark_unions,
    "planes": benchmark_planes,
    "million": benchmark_million,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
