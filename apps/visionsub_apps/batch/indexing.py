"""Filling the face index on worker processes or a Dask cluster."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

from visionsub.faces.index import FaceIndex, IndexedPhoto
from visionsub.media.outputs import OutputWriter
from visionsub_apps.batch.jobs import Job
from visionsub_apps.batch.runner import WorkerOptions, run_jobs
from visionsub_apps.tasks.faces.indexing import analyze_image


def analyze_on_workers(
    index: FaceIndex, workers: WorkerOptions, paths: Sequence[Path]
) -> Generator[IndexedPhoto]:
    """Analyze `paths` in the batch runner. Bind `index` and `workers` for a `PhotoAnalyzer`."""
    jobs = [Job(path, OutputWriter(path, (path,))) for path in paths]
    with closing(run_jobs(analyze_image, index, jobs, workers)) as outcomes:
        for outcome in outcomes:
            result = outcome.result
            yield result.photo if result else IndexedPhoto(outcome.source, error=outcome.error)
