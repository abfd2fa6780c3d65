"""`faces calibrate`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import GalleryFile
from visionsub_apps.cli.options import (
    DEFAULT_OUTPUT_DIRECTORY,
    DEFAULT_WORKER_ARGUMENTS,
    Inputs,
    Json,
    WorkerArguments,
)

if TYPE_CHECKING:
    from visionsub.arrays import FloatArray


def calibrate_network(
    inputs: Inputs,
    /,
    *,
    model: Annotated[str, Parameter(help="neural, or a directory of networks.")] = "neural",
    gallery: GalleryFile = None,
    json: Json = False,
    workers: WorkerArguments = DEFAULT_WORKER_ARGUMENTS,
) -> int:
    """Measure photos of at least 100 different people, so that --model can recognize faces.

    Only statistics are kept, in the gallery. Those of the default gallery serve all others.
    """
    from visionsub.faces import Gallery
    from visionsub.faces.models import loading
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import collect_outcomes
    from visionsub_apps.tasks.faces.calibration import embed_image_faces

    store = Gallery(gallery)
    if not (jobs := plan_jobs(inputs, DEFAULT_OUTPUT_DIRECTORY, on_warning=console.print_warning)):
        return 1
    network = loading.check_neural_model(loading.load_uncalibrated_model(model))
    embeddings: list[FloatArray] = []
    has_failed = False
    with closing(collect_outcomes(embed_image_faces, network, jobs, workers)) as outcomes:
        for outcome in outcomes:
            if outcome.result is None:
                has_failed = True
                console.print_warning(str(outcome.error))
            else:
                embeddings += outcome.result.embeddings
    calibration = loading.calibrate_from_embeddings(network, embeddings, store).calibration
    assert calibration is not None
    if json:
        record = {"model": model, "gallery": str(store.path), "faces": len(embeddings)}
        console.print_json({"status": "ok"} | record | calibration.to_dict())
    else:
        console.print_text(
            f"Calibrated {network.recognizer.path.name} on {len(embeddings):,} faces of about "
            f"{calibration.person_count:,} people → {store.path}"
        )
    return int(has_failed)
