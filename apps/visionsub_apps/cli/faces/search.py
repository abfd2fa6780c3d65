"""`faces identify --name`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from visionsub.faces import Gallery
from visionsub.faces.index import FaceIndex
from visionsub.faces.labeling import FaceLabeler
from visionsub_apps.batch.jobs import Job, JobOutcome, Record, run_job
from visionsub_apps.cli.batches import open_progress_callback, print_records
from visionsub_apps.cli.faces.indexing import load_indexed_photos
from visionsub_apps.cli.options import BatchArguments
from visionsub_apps.tasks.faces.recognition import IdentifyOptions, publish_indexed_photo
from visionsub_apps.tasks.protocol import ProgressCallback


def search_photos(
    name: str,
    gallery: Gallery,
    options: IdentifyOptions,
    jobs: Sequence[Job],
    arguments: BatchArguments,
) -> int:
    """Print the path or the record of each photo that shows `name`, and return the exit code."""
    index = FaceIndex(model=options.model, cropped=options.cropped, min_size=options.min_size)
    labeler = FaceLabeler(gallery, options.stranger_rate, options.cropped)

    def find_records(on_progress: ProgressCallback) -> Iterator[Record]:
        with closing(load_indexed_photos(index, jobs, arguments)) as photos:
            for job, photo in zip(jobs, photos, strict=True):
                if photo.error is not None:
                    yield JobOutcome(job.source, error=photo.error).to_dict()
                elif any(identity.name == name for identity in labeler.identify_photo(photo)):
                    task = partial(publish_indexed_photo, labeler, photo)
                    yield run_job(task, options, job, on_progress).to_dict()

    with open_progress_callback(show=options.preview_side_px is not None) as on_progress:
        records = find_records(on_progress)
        exit_code = print_records(records, None, json=arguments.json)
    return exit_code if jobs else 1
