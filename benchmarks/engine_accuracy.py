"""Accuracy against scikit-learn: PCA on ill-conditioned input, Isomap on faces and at scale.

Run `python -m benchmarks.engine_accuracy`.
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import decomposition, manifold

from benchmarks.harness import get_data_directory, print_table, run_process
from visionsub import PCA, Isomap
from visionsub.arrays import FloatArray

LARGE_ISOMAP_SCRIPT = """
import numpy as np
from sklearn.datasets import make_swiss_roll
from visionsub import Isomap
points, angle = make_swiss_roll(100_000, random_state=0)
print(abs(np.corrcoef(Isomap().fit_transform(points)[:, 0], angle**2)[0, 1]))
"""


def make_data_with_spectrum(values: FloatArray, n_samples: int) -> FloatArray:
    """Return centered rows that have exactly these singular values."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((n_samples, len(values)))
    left = np.linalg.qr(noise - noise.mean(axis=0)).Q
    return np.asarray(left * values @ np.linalg.qr(rng.standard_normal((len(values),) * 2)).Q)


def compute_max_relative_error(actual: FloatArray, expected: FloatArray) -> float:
    return float(np.abs(actual / expected - 1).max())


def measure_pca_errors() -> Iterator[tuple[object, ...]]:
    models = PCA(), decomposition.PCA()
    stds = np.array([3.0, 2, 1])
    offset_data = (make_data_with_spectrum(stds * np.sqrt(9999), 10_000) + 1000).astype(np.float32)
    errors = (
        compute_max_relative_error(model.fit(offset_data).explained_variance_, stds**2)
        for model in models
    )
    yield "Variances, float32 offset by 1e3", *errors
    values = np.logspace(0, -10, 20)
    ill_conditioned = make_data_with_spectrum(values, 10_000)
    errors = (
        compute_max_relative_error(model.fit(ill_conditioned).singular_values_, values)
        for model in models
    )
    yield "Singular values, condition 1e10", *errors


def measure_face_correlations(title: str, model: Any) -> tuple[object, ...]:
    """Return the largest correlation of any axis with the light and with each pose angle."""
    faces = np.load(get_data_directory() / "engine" / "isomap_faces_32x32.npz")
    axes = model.fit_transform(faces["images"].reshape(len(faces["images"]), -1))
    return title, *np.abs(np.corrcoef(axes.T, faces["truth"].T)[:3, 3:]).max(axis=0)


def main() -> None:
    print_table(["PCA, maximum relative error", "visionsub", "scikit-learn"], measure_pca_errors())
    models = {"visionsub": Isomap(n_components=3), "scikit-learn": manifold.Isomap(n_components=3)}
    print_table(
        ["Isomap of the rendered faces", "Light", "Pose 1", "Pose 2"],
        (measure_face_correlations(*pair) for pair in models.items()),
    )
    large = run_process(sys.executable, "-c", LARGE_ISOMAP_SCRIPT)
    print_table(
        ["Isomap, whole process", "Seconds", "Peak MB", "Correlation with the roll's length"],
        [("Swiss roll 100k", large.seconds, large.peak_mb, float(large.stdout))],
    )


if __name__ == "__main__":
    main()
