"""Loading photos through the face index, under a progress bar."""

from collections.abc import Generator, Sequence
from functools import partial

from visionsub.faces.index import FaceIndex, IndexedPhoto
from visionsub_apps.batch.indexing import analyze_on_workers
from visionsub_apps.batch.jobs import Job
from visionsub_apps.cli.batches import count_files, to_worker_options
from visionsub_apps.cli.options import WorkerArguments


def load_indexed_photos(
    index: FaceIndex, jobs: Sequence[Job], workers: WorkerArguments
) -> Generator[IndexedPhoto]:
    """Yield the photo of each job, in order."""
    analyze_photos = partial(analyze_on_workers, index, to_worker_options(workers))
    return count_files(index.load_photos([job.source for job in jobs], analyze_photos), len(jobs))
