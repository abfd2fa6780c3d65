"""Accuracy, time and memory of `segment_tracks`: python -m benchmarks.motion_tracks [SEEDS]"""

import sys
import tracemalloc
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks.harness import get_data_directory, print_table, time_call
from visionsub.datasets.labeled_tracks import LabeledTracks, read_hopkins, read_kt3d
from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.engine.labels import clustering_accuracy
from visionsub.motion import segment_tracks

TRACK_COUNTS = (500, 5_000, 50_000)
BODY_NOISE_PX = 1.5


def measure_accuracy(
    sequences: Sequence[LabeledTracks], *, is_count_given: bool, seed_count: int
) -> list[float]:
    """Return the mean, min and max error over the runs (%), correct counts (%) and time (ms)."""
    runs = []
    for seed, sequence in product(range(seed_count), sequences):
        count = sequence.n_motions if is_count_given else None
        order = np.random.default_rng(seed).permutation(len(sequence.xy))
        result, seconds = time_call(partial(segment_tracks, sequence.xy[order], count, seed=seed))
        error = sequence.compute_error(result.labels[np.argsort(order)])
        runs.append((error, result.n_motions == sequence.n_motions, seconds))
    errors, correct_counts, times = np.reshape(runs, (seed_count, -1, 3)).mean(axis=1).T
    percents = 100 * np.array([errors.mean(), errors.min(), errors.max(), correct_counts.mean()])
    return [*percents.tolist(), 1000 * times.mean()]


def make_synthetic_sequences() -> list[LabeledTracks]:
    """One to five motions, complete and partial, with and without forward translation."""
    cases = enumerate(product(range(1, 6), (None, 12), (0, 3), (0.2, 0.5)), start=1000)
    return [
        LabeledTracks(
            "",
            *make_tracks(
                500, 24, count, life=track_length, forward=forward, noise=noise, seed=seed
            ),
        )
        for seed, (count, track_length, forward, noise) in cases
    ]


def add_body_noise(sequence: LabeledTracks) -> LabeledTracks:
    """Add white noise to the tracks of the smallest body."""
    is_noisy = sequence.labels == np.bincount(sequence.labels).argmin()
    noise = np.random.default_rng(0).normal(0, BODY_NOISE_PX, sequence.xy.shape)
    return replace(sequence, xy=sequence.xy + noise * is_noisy[:, None, None])


def measure_scaling() -> Iterator[list[object]]:
    for track_length, track_count in product((None, 12), TRACK_COUNTS):
        xy, truth = make_tracks(track_count, 30, 3, life=track_length, outliers=0.05, seed=2000)
        result, seconds = time_call(partial(segment_tracks, xy))
        tracemalloc.start()
        segment_tracks(xy)
        peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        error = 100 * (1 - clustering_accuracy(truth, result.labels))
        yield [track_count, track_length or 30, result.n_motions, error, seconds, peak_mb]


def main(seed_count: int = 5) -> None:
    directory = get_data_directory() / "motion"
    hopkins = read_hopkins(directory / "hopkins155")
    sets = {
        "Hopkins 155": hopkins,
        "Hopkins 155, one noisy body": [add_body_noise(sequence) for sequence in hopkins],
        "KT3DMoSeg": read_kt3d(directory / "kt3dmoseg"),
        "Synthetic": make_synthetic_sequences(),
    }
    print_table(
        [
            "Set",
            "Count",
            "Error %",
            "Best seed",
            "Worst seed",
            "Correct count %",
            "ms per sequence",
        ],
        (
            [
                name,
                "given" if is_count_given else "estimated",
                *measure_accuracy(sets[name], is_count_given=is_count_given, seed_count=seed_count),
            ]
            for name, is_count_given in product(sets, (True, False))
        ),
    )
    print_table(
        ["Tracks", "Track length", "Motions (3)", "Error %", "s", "Peak MB"], measure_scaling()
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
