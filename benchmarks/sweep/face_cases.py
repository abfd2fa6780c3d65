"""The sweep's cases of `visionsub faces`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from benchmarks.harness import VISIONSUB, run_process
from benchmarks.sweep.case import PHOTO_SIZES, Case, Scale, select_by_scale
from benchmarks.sweep.inputs import InputFactory, get_network_directory
from benchmarks.sweep.web_client import WebClient
from visionsub import faces
from visionsub.media.image_ops import Size
from visionsub.media.inputs import find_files
from visionsub.media.video import Video

GALLERY_PERSON_COUNT = 20
PHOTOS_PER_PERSON = 10
SEARCHED_NAME = "p0000"


def generate_face_cases(inputs: InputFactory, scale: Scale) -> Iterator[Case]:
    yield from _generate_photo_cases(inputs, scale, "builtin")
    yield from _generate_gallery_cases(inputs, select_by_scale(scale, 1, 100, 1000))
    person_count = select_by_scale(scale, 2, 10, 100)
    yield from _generate_batch_cases(inputs, person_count)
    yield _make_search_case(inputs, person_count, is_indexed=False)
    yield _make_search_case(inputs, person_count, is_indexed=True)
    yield _make_xmp_case(inputs, person_count)
    frame_count = select_by_scale(scale, 30, 300, 3000)
    make_watch_case = partial(_make_watch_case, inputs)
    yield make_watch_case((1280, 720), 1, frame_count)
    yield make_watch_case((1280, 720), 1, frame_count, has_events=True)
    if scale == "large":
        yield from (make_watch_case(size, 20, 300) for size in ((1280, 720), (3840, 2160)))
    if (networks := get_network_directory()) is not None:
        yield from _generate_photo_cases(inputs, scale, networks)
        yield make_watch_case((1280, 720), 1, frame_count, model=networks)


def _generate_photo_cases(inputs: InputFactory, scale: Scale, model: str | Path) -> Iterator[Case]:
    (resolution, size), count = PHOTO_SIZES[scale], select_by_scale(scale, 1, 20, 20)
    description, suffix = f"{resolution}, {count} in view", _describe_model(model)
    make_image = partial(inputs.make_crowd_image, size, count)
    make_gallery = partial(inputs.make_gallery, GALLERY_PERSON_COUNT, model)
    yield Case(
        f"faces detect{suffix}",
        description,
        lambda: ["faces", "detect", make_image(), "--model", model],
        lambda: partial(faces.detect, make_image(), model=faces.load_model(model)),
    )
    yield Case(
        f"faces identify{suffix}",
        description,
        lambda: ["faces", "identify", make_image(), "--gallery", make_gallery(), "--model", model],
        lambda: partial(_open_gallery(make_gallery(), model).identify, make_image()),
    )


def _generate_gallery_cases(inputs: InputFactory, person_count: int) -> Iterator[Case]:
    make_image = partial(inputs.make_crowd_image, (640, 480), 1)
    make_gallery = partial(inputs.make_gallery, person_count)
    yield Case(
        "faces import",
        f"{person_count:,} × 2 photos",
        lambda: ["faces", "import", inputs.make_people_directory(person_count, 2)],
        max_exit_code=1,  # a few people have no usable image
    )
    yield Case(
        "faces identify",
        f"gallery of {person_count:,}",
        lambda: ["faces", "identify", make_image(), "--gallery", make_gallery()],
        lambda: partial(faces.Gallery(make_gallery()).identify, make_image()),
    )


def _generate_batch_cases(inputs: InputFactory, person_count: int) -> Iterator[Case]:
    make_directory = partial(inputs.make_people_directory, person_count, PHOTOS_PER_PERSON)
    description = _describe_album(person_count)
    yield Case(
        "faces cluster",
        description,
        lambda: ["faces", "cluster", make_directory(), *inputs.output_option],
        lambda: partial(faces.group, list(find_files(make_directory()))),
    )
    yield Case(
        "faces eigenfaces",
        description,
        lambda: ["faces", "eigenfaces", make_directory(), *inputs.output_option],
    )


def _make_search_case(inputs: InputFactory, person_count: int, *, is_indexed: bool) -> Case:
    """The web API scans and groups the album, which is how its page finds a person."""
    make_directory = partial(inputs.make_people_directory, person_count, PHOTOS_PER_PERSON)
    make_gallery = partial(inputs.make_gallery, GALLERY_PERSON_COUNT)

    def prepare_call(search: Callable[[], object]) -> Callable[[], object]:
        if is_indexed:
            search()
        return search

    def make_arguments() -> Sequence[object]:
        options = ["--gallery", make_gallery(), "--name", SEARCHED_NAME]
        arguments = ["faces", "identify", make_directory(), *options]
        prepare_call(partial(run_process, *VISIONSUB, *arguments))
        return arguments

    def search_album(directory: Path, gallery_path: Path) -> object:
        album = faces.Album(directory, faces.Gallery(gallery_path))
        album.scan_photos()
        return album.find_photos(SEARCHED_NAME)

    def make_web_call(client: WebClient) -> Callable[[], object]:
        def scan_album() -> object:
            client.run_job("people/scan")
            return client.call_api("GET", "people")

        file_id = client.copy_input(make_directory())
        client.call_api("POST", "files/sources/people", {"paths": [file_id]})
        return prepare_call(scan_album)

    return Case(
        f"faces identify --name, {'second' if is_indexed else 'first'} time",
        _describe_album(person_count),
        make_arguments,
        lambda: prepare_call(partial(search_album, make_directory(), make_gallery())),
        make_web_call,
    )


def _make_xmp_case(inputs: InputFactory, person_count: int) -> Case:
    make_gallery = partial(inputs.make_gallery, GALLERY_PERSON_COUNT)

    def copy_album() -> Path:
        return inputs.copy_input(inputs.make_people_directory(person_count, PHOTOS_PER_PERSON))

    def export_sidecars(directory: Path, gallery_path: Path) -> object:
        album = faces.Album(directory, faces.Gallery(gallery_path))
        album.scan_photos()
        return [album.export_xmp(photo) for photo in album.photos]

    return Case(
        "faces identify --save xmp",
        _describe_album(person_count),
        lambda: ["faces", "identify", copy_album(), "--gallery", make_gallery(), "--save", "xmp"],
        lambda: partial(export_sidecars, copy_album(), make_gallery()),
    )


def _make_watch_case(
    inputs: InputFactory,
    size: Size,
    face_count: int,
    frame_count: int,
    *,
    has_events: bool = False,
    model: str | Path = "builtin",
) -> Case:
    make_video = partial(inputs.make_crowd_video, size, face_count, frame_count)
    options = ["--no-window", "--model", model]
    if has_events:
        options += ["--events", "--save", "snapshots,clips"]

    def copy_gallery() -> Path:
        return inputs.copy_input(inputs.make_gallery(GALLERY_PERSON_COUNT, model))

    def track_faces(path: Path, gallery: faces.Gallery) -> None:
        tracker = faces.FaceTracker(gallery.roster())
        with (
            faces.EventRecorder(gallery, snapshots=True, clips=True)
            if has_events
            else nullcontext()
        ) as recorder:
            for frame in Video(path, grey=model == "builtin" and not has_events):
                tracked_faces = tracker.update(frame.pixels, frame.time)
                if recorder is not None:
                    recorder.process_frame(frame, tracked_faces)

    return Case(
        f"faces watch{' --events' if has_events else ''}{_describe_model(model)}",
        f"{frame_count:,} frames of {size[1]}p, {face_count} in view",
        lambda: ["faces", "watch", make_video(), "--gallery", copy_gallery(), *options],
        lambda: partial(track_faces, make_video(), _open_gallery(copy_gallery(), model)),
    )


def _open_gallery(path: Path, model: str | Path) -> faces.Gallery:
    return faces.Gallery(path, model=faces.load_model(model, path))


def _describe_model(model: str | Path) -> str:
    return "" if model == "builtin" else ", neural"


def _describe_album(person_count: int) -> str:
    return f"{person_count * PHOTOS_PER_PERSON:,} photos"
