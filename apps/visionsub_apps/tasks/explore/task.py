"""Read the samples of one input, embed them, and write the figure and the coordinates."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visionsub.arrays import FloatArray, IntArray
from visionsub.engine.clustering.feature_scales import compute_feature_weights
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import write_image
from visionsub.serialization import to_json_value
from visionsub_apps.tasks.explore.embeddings import EmbeddingComparison, compare_embeddings
from visionsub_apps.tasks.explore.figure import draw_figure
from visionsub_apps.tasks.explore.numerals import DecimalMark
from visionsub_apps.tasks.explore.samples import (
    Labels,
    Samples,
    ThumbnailReader,
    read_samples,
    read_thumbnails_serially,
)
from visionsub_apps.tasks.protocol import PartialResultError, Progress, ProgressCallback, TaskResult

MAX_COLUMN_VARIANCE_FRACTION = 0.9  # with more, the figure shows little but that column


@dataclass(frozen=True, kw_only=True)
class ExploreOptions:
    """The options of `visionsub explore`. None selects a value automatically, or no clustering."""

    neighbor_count: int | None = None
    label_name: str | None = None
    cluster_count: int | Literal["auto"] | None = None
    decimal_mark: DecimalMark | None = None
    standardize: bool = False
    preview: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ExploreResult(TaskResult):
    """The size of a data set and its three embeddings."""

    sample_count: int
    feature_count: int
    feature_names: list[str] | None
    label_name: str | None
    cluster_count: int | None
    comparison: EmbeddingComparison = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "samples": self.sample_count,
            "features": self.feature_count,
            "columns": self.feature_names,
            "label": self.label_name,
            "clusters": self.cluster_count,
            "neighbours": self.comparison.neighbor_count,
            "graph_parts": self.comparison.n_connected_components,
            "residual_variance": {
                name: to_json_value(embedding.residual_variances)
                for name, embedding in self.comparison.embeddings.items()
            },
        }


def explore_input(
    options: ExploreOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
    *,
    read_thumbnails: ThumbnailReader = read_thumbnails_serially,
) -> ExploreResult:
    """Compare PCA, LLE and Isomap on a directory of images, a video, a table or a `.npy` array.

    `read_thumbnails` decodes the images of a directory; a caller may supply a parallel one.

    Raises
    ------
    PartialResultError
        If some images are unreadable or the video is truncated. The outputs cover the rest.
    """
    samples = read_samples(
        input_path,
        output_writer.stem.parent,
        on_progress,
        read_thumbnails,
        label_name=options.label_name,
        decimal_mark=options.decimal_mark,
    )
    rows = _standardize_columns(samples.rows) if options.standardize else samples.rows
    comparison = compare_embeddings(rows, options.neighbor_count)
    arrays: dict[str, Any] = {
        name: embedding.coordinates for name, embedding in comparison.embeddings.items()
    }
    labels = samples.labels
    if labels:
        arrays["labels"] = labels.values
    if options.cluster_count:
        arrays["clusters"] = clusters = _cluster_rows(rows, options.cluster_count)
        labels = Labels("Cluster", np.where(clusters < 0, "outlier", clusters.astype(str)))
    figure = draw_figure(replace(samples, labels=labels), comparison)
    # The figure has thumbnails of the user's images, which may show faces.
    with output_writer.open_output(".explore.png", private=samples.has_images) as figure_output:
        write_image(figure_output.temporary_path, figure)
    with output_writer.open_output(".explore.npz", private=samples.has_images) as array_output:
        np.savez(array_output.temporary_path, ids=samples.ids, **arrays)
    if options.preview:
        on_progress(Progress(1, 1, figure))
    result = ExploreResult(
        files={"figure": figure_output.path, "coordinates": array_output.path},
        warnings=(*samples.warnings, *_describe_dominant_column(samples, rows)),
        sample_count=len(samples.ids),
        feature_count=samples.rows.shape[1],
        feature_names=samples.feature_names,
        label_name=samples.labels.name if samples.labels else None,
        cluster_count=int(arrays["clusters"].max()) + 1 if options.cluster_count else None,
        comparison=comparison,
    )
    if samples.error:
        raise PartialResultError(samples.error, result)
    return result


def _standardize_columns(rows: FloatArray) -> FloatArray:
    centered = rows - rows.mean(axis=0, dtype=np.float64)
    return np.asarray(centered * compute_feature_weights(centered))


def _cluster_rows(rows: FloatArray, count: int | Literal["auto"]) -> IntArray:
    from visionsub.estimators.clustering import SubspaceClustering  # loads scikit-learn

    return SubspaceClustering(None if count == "auto" else count).fit(rows).labels_


def _describe_dominant_column(samples: Samples, rows: FloatArray) -> list[str]:
    """Warn about a table whose columns probably have different units."""
    if samples.feature_names is None:
        return []
    fractions = rows.var(axis=0) / rows.var(axis=0).sum()
    if fractions.max() <= MAX_COLUMN_VARIANCE_FRACTION:
        return []
    return [
        f"column {samples.feature_names[fractions.argmax()]!r} has {fractions.max():.0%} of the "
        "variance; if the columns have different units, pass --standardize"
    ]
