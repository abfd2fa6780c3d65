"""`visionsub explore`: PCA, LLE and Isomap of one data set, side by side."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from visionsub_apps.cli import console
from visionsub_apps.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    DEFAULT_WORKER_ARGUMENTS,
    Json,
    Output,
    Show,
    WorkerArguments,
)

if TYPE_CHECKING:
    from visionsub.arrays import ImageArray
    from visionsub.media.outputs import OutputWriter
    from visionsub_apps.batch.jobs import Record


def _validate_cluster_count(_type: object, value: object) -> None:
    if isinstance(value, int) and value < 1:
        raise ValueError("Must be at least 1, or auto.")


Source = Annotated[
    Path,
    Parameter(
        name="INPUT",
        help="A directory of images, a video, or a CSV, TSV or .npy file with one sample per row.",
    ),
]
NeighborCount = Annotated[
    int | None,
    Parameter(
        name=["--neighbors", "--neighbours"],
        help="Neighbors per sample for LLE and Isomap. By default 7, doubled while the neighbor "
        "graph is fragmented.",
        validator=validators.Number(gte=2),
    ),
]
LabelName = Annotated[
    str | None,
    Parameter(
        name="--label",
        help="The table column that colors the points: its name, or its number from 1. By default "
        "a column named label, class or target, or a text column with few values.",
    ),
]
ClusterCount = Annotated[
    int | Literal["auto"] | None,
    Parameter(
        name="--clusters",
        help="Color the points by subspace clustering, with this many clusters or `auto`.",
        show_choices=False,
        validator=_validate_cluster_count,
    ),
]
Decimal = Annotated[
    Literal["point", "comma"] | None,
    Parameter(help="The decimal mark of a table. By default it is inferred."),
]
Standardize = Annotated[
    bool, Parameter(help="Scale each column to unit variance, for different units.", negative="")
]


def explore(
    source: Source,
    /,
    *,
    neighbor_count: NeighborCount = None,
    label_name: LabelName = None,
    cluster_count: ClusterCount = None,
    standardize: Standardize = False,
    decimal: Decimal = None,
    output: Output = DEFAULT_OUTPUT_DIRECTORY,
    json: Json = False,
    show: Show = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
) -> int:
    """Draw PCA, LLE and Isomap of images, a table or an array, and save the coordinates.

    The data is nonlinear if Isomap's residual variance falls in fewer dimensions than PCA's.
    """
    from visionsub_apps.batch.jobs import run_job
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import open_progress_callback, print_records
    from visionsub_apps.tasks.explore.task import ExploreOptions, explore_input

    with open_progress_callback(show=show) as on_progress:
        [job] = plan_jobs([source], output, suffixes=(), whole_directories=True)
        task = partial(
            explore_input, read_thumbnails=partial(_read_in_batch, workers, job.output_writer)
        )
        options = ExploreOptions(
            neighbor_count=neighbor_count,
            label_name=label_name,
            cluster_count=cluster_count,
            decimal_mark=None if decimal is None else "." if decimal == "point" else ",",
            standardize=standardize,
            preview=show,
        )
        record = run_job(task, options, job, on_progress).to_dict()
    return print_records([record], _format_summary, json=json)


def _read_in_batch(
    workers: WorkerArguments, output_writer: OutputWriter, paths: Sequence[Path]
) -> Iterator[ImageArray | str]:
    """A `ThumbnailReader` that decodes the images on the batch runner's workers."""
    from visionsub_apps.batch.jobs import Job
    from visionsub_apps.cli.batches import collect_outcomes
    from visionsub_apps.tasks.explore.samples import read_thumbnail

    jobs = [Job(path, output_writer) for path in paths]
    for outcome in collect_outcomes(read_thumbnail, None, jobs, workers):
        yield str(outcome.error) if outcome.result is None else outcome.result.pixels


def _format_summary(record: Record) -> str:
    pca, isomap = (record["residual_variance"][name][1] for name in ("pca", "isomap"))
    component_count = record["graph_parts"]
    components = f" in {component_count} connected components" if component_count > 1 else ""
    clusters = (
        f", {console.format_count(count, 'cluster')}" if (count := record["clusters"]) else ""
    )
    return (
        f"{console.format_count(record['samples'], 'sample')}{components}{clusters}; "
        f"two dimensions leave a residual variance of {pca:.1%} by PCA, {isomap:.1%} by Isomap"
    )
