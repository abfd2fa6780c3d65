"""`faces identify` and `faces detect`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from visionsub.errors import GalleryError
from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import (
    DEFAULT_STRANGER_RATE,
    EMPTY_GALLERY_WARNING,
    ENROLL_HINT,
    Cropped,
    GalleryFile,
    MinSize,
    Model,
    StrangerRate,
    open_gallery,
)
from visionsub_apps.cli.options import (
    DEFAULT_BATCH_ARGUMENTS,
    BatchArguments,
    Inputs,
    Show,
    parse_save,
)

if TYPE_CHECKING:
    from visionsub_apps.batch.jobs import Record

Save = Annotated[str, Parameter(help="overlay, for each photo with its boxes; or none.")]
IdentifySave = Annotated[
    str,
    Parameter(
        help="overlay, for each photo with its boxes; xmp, for face regions in a sidecar beside "
        "each photo; or none."
    ),
]
Name = Annotated[
    str | None,
    Parameter(
        help="List only the photos of this person. A private index makes the next search fast."
    ),
]


def identify_images(
    inputs: Inputs,
    /,
    *,
    name: Name = None,
    gallery: GalleryFile = None,
    stranger_rate: StrangerRate = DEFAULT_STRANGER_RATE,
    cropped: Cropped = False,
    min_size: MinSize = None,
    model: Model = "builtin",
    save: IdentifySave = "none",
    show: Show = False,
    batch: BatchArguments = DEFAULT_BATCH_ARGUMENTS,
) -> int:
    """Identify the faces in photos. People who are not enrolled are reported as unknown."""
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import run_batch
    from visionsub_apps.cli.faces.search import search_photos
    from visionsub_apps.gui.window import MAX_SIDE_PX
    from visionsub_apps.tasks.faces.recognition import IdentifyOptions, identify_faces

    kinds, store = parse_save(save, ("overlay", "xmp")), open_gallery(gallery, model)
    if gallery is not None and not gallery.exists():
        raise GalleryError(f"there is no gallery {gallery}; check the path, or {ENROLL_HINT}")
    if name is not None:
        name = store.get_person(name).name
    if not store.roster(stranger_rate).names:  # also stores the descriptors for the workers
        console.print_warning(EMPTY_GALLERY_WARNING)
    options = IdentifyOptions(
        min_size=min_size,
        save_overlay="overlay" in kinds,
        save_xmp="xmp" in kinds,
        preview_side_px=MAX_SIDE_PX if show else None,
        gallery_path=store.path.absolute(),
        gallery_revision=store.get_revision(),
        stranger_rate=stranger_rate,
        cropped=cropped,
        model=store.model,
    )
    jobs = plan_jobs(inputs, batch.output, on_warning=console.print_warning)
    if name is not None:
        return search_photos(name, store, options, jobs, batch)
    return run_batch(
        identify_faces, options, jobs, batch, _format_names, show=show, dependency=store.path
    )


def detect_in_images(
    inputs: Inputs,
    /,
    *,
    min_size: MinSize = None,
    model: Model = "builtin",
    save: Save = "none",
    show: Show = False,
    batch: BatchArguments = DEFAULT_BATCH_ARGUMENTS,
) -> int:
    """Detect the faces in photos."""
    from visionsub.faces.models.loading import load_uncalibrated_model
    from visionsub_apps.batch.planning import plan_jobs
    from visionsub_apps.cli.batches import run_batch
    from visionsub_apps.gui.window import MAX_SIDE_PX
    from visionsub_apps.tasks.faces.recognition import DetectOptions, detect_faces

    options = DetectOptions(
        model=load_uncalibrated_model(model),
        min_size=min_size,
        save_overlay=bool(parse_save(save, ("overlay",))),
        preview_side_px=MAX_SIDE_PX if show else None,
    )
    jobs = plan_jobs(inputs, batch.output, on_warning=console.print_warning)
    return run_batch(detect_faces, options, jobs, batch, _format_face_count, show=show)


def _format_names(record: Record) -> str:
    left_to_right = sorted(record["faces"], key=lambda face: face["box"][0])
    return ", ".join(face["name"] or "unknown" for face in left_to_right) or "no face"


def _format_face_count(record: Record) -> str:
    return console.format_count(len(record["faces"]), "face")
