"""The Perspective page: checking many photos, previewing a correction, and exporting."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from visionsub.errors import InputError, ParameterError
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import Photo, encode_image, read_photo
from visionsub.vanishing import Perspective, Warp, WarpOptions, detect, draw_perspective
from visionsub.vanishing.rectification.api import plan_source_warp
from visionsub_apps.batch.jobs import JobOutcome, run_job
from visionsub_apps.batch.runner import WorkerOptions, run_jobs
from visionsub_apps.tasks.protocol import ProgressCallback, Task
from visionsub_apps.tasks.vanishing.detect import DetectionOptions, detect_perspective
from visionsub_apps.tasks.vanishing.plan import plan_rectification
from visionsub_apps.tasks.vanishing.upright import (
    RectificationOptions,
    RectificationResult,
    rectify_image,
)
from visionsub_apps.web.jobs import BackgroundJob, JobQueue, JobReport, JobStatus
from visionsub_apps.web.services.files import FileService, get_file_state
from visionsub_apps.web.state import PhotoSettings
from visionsub_apps.web.workspace import OUTPUT_DIRECTORY_NAME, FileReference

SOURCE_MAX_SIDE_PX = 1400
OPEN_PHOTO_COUNT = 4

type RectificationTask = Task[RectificationOptions, RectificationResult]


@dataclass(frozen=True)
class PhotoStatus:
    """Whether a photo can be corrected with its settings. Both are None until it is checked."""

    file: FileReference
    turn_deg: float | None = None
    refusal: str | None = None


@dataclass(frozen=True)
class PhotoDetails:
    """A photo's size, stored settings, and the `camera` and point roles of `vanishing detect`."""

    size: tuple[int, int]
    settings: PhotoSettings
    camera: dict[str, Any]
    roles: Sequence[str]
    has_horizon: bool


@dataclass(frozen=True)
class WarpPreview:
    """A JPEG of the corrected photo, and `Warp.to_dict()`."""

    jpeg: bytes
    warp: dict[str, Any]


class PerspectiveService:
    """Keeps the photos that are being edited in memory, at preview size."""

    def __init__(self, files: FileService, jobs: JobQueue) -> None:
        self._files, self._jobs = files, jobs
        self._workspace, self._store = files.workspace, files.store
        self._statuses: dict[tuple[Path, str], PhotoStatus] = {}  # by path and file state
        self._load_cached_photo = lru_cache(OPEN_PHOTO_COUNT)(_load_photo)

    def list_photos(self) -> list[PhotoStatus]:
        """Return the photos of the page, the refused ones first."""
        statuses = (
            self._statuses.get(_make_key(path)) or PhotoStatus(self._workspace.describe_file(path))
            for path in self._files.find_inputs("perspective")
        )
        return sorted(statuses, key=lambda status: status.refusal is None)

    def start_scan(self) -> JobStatus:
        """Queue the check of the photos that are new or changed."""
        return self._jobs.submit_job("photos", "perspective", "Checking photos", self._scan_photos)

    def describe_photo(self, file_id: str) -> PhotoDetails:
        photo, perspective = self._open_photo(file_id)
        return PhotoDetails(
            photo.size,
            self._store.load_state().photo_settings.get(file_id, PhotoSettings()),
            perspective.to_dict()["camera"],
            perspective.roles,
            perspective.horizon is not None,
        )

    def render_source(self, file_id: str, *, has_overlay: bool) -> bytes:
        """Return a JPEG of the photo, optionally with its points, segments and horizon."""
        photo, perspective = self._open_photo(file_id)
        if has_overlay:
            return encode_image(draw_perspective(photo.pixels, perspective), ".jpg")
        return encode_image(photo.pixels, ".jpg", photo.icc_profile)

    def render_preview(self, file_id: str, settings: PhotoSettings, max_side: int) -> WarpPreview:
        """Warp the downscaled photo, or raise the error that an export would."""
        photo, warp = self._plan_warp(file_id, settings)
        # Bilinear sampling aliases when it shrinks by more than half.
        side = min(max(max_side, SOURCE_MAX_SIDE_PX // 2), SOURCE_MAX_SIDE_PX)
        pixels = warp.render_preview(photo, side)
        return WarpPreview(encode_image(pixels, ".jpg", photo.icc_profile), warp.to_dict())

    def save_settings(self, file_id: str, settings: PhotoSettings) -> PhotoStatus:
        """Store `settings`, even if they are refused, and return the photo's new status."""
        path = self._workspace.resolve_id(file_id)
        with self._store.edit_state() as state:
            state.photo_settings[file_id] = settings
        try:
            turn_deg = self._plan_warp(file_id, settings)[1].turn_deg
        except (InputError, ParameterError) as error:
            return self._set_status(_make_key(path), None, str(error))
        return self._set_status(_make_key(path), turn_deg, None)

    def start_export(self, file_id: str, *, is_fspy: bool) -> JobStatus:
        """Queue writing the corrected copy, or the fSpy project, of one photo."""
        path = self._workspace.resolve_id(file_id)
        title = f"Exporting {self._workspace.describe_file(path).name}"
        function = partial(self._export_photo, path, is_fspy)
        return self._jobs.submit_job("edits", "perspective", title, function, subject=file_id)

    def start_batch_export(self) -> JobStatus:
        """Queue writing the corrected copies of all photos, each with its own settings."""
        return self._jobs.submit_job("photos", "perspective", "Exporting photos", self._export_all)

    def _scan_photos(self, job: BackgroundJob) -> JobReport:
        warnings: list[str] = []
        keys = map(_make_key, self._files.find_inputs("perspective", warnings.append))
        new_keys = {key[0]: key for key in keys if key not in self._statuses}
        outcomes = self._run_batch(plan_rectification, list(new_keys))
        for outcome in job.track_items(outcomes, len(new_keys)):
            if (key := new_keys[outcome.source]) not in self._statuses:  # an edit is more recent
                turn_deg = outcome.result.warp.turn_deg if outcome.result else None
                self._set_status(key, turn_deg, outcome.error)
        return JobReport(warnings=warnings if new_keys else ())

    def _export_photo(self, path: Path, is_fspy: bool, _: BackgroundJob) -> JobReport:
        outcome: JobOutcome[Any]
        if is_fspy:
            options = DetectionOptions(save=("fspy",))
            outcome = run_job(detect_perspective, options, self._files.create_job(path))
        else:
            [outcome] = self._run_batch(rectify_image, [path])
        if outcome.error is not None or outcome.result is None:
            raise InputError(outcome.error)
        [output_path] = outcome.result.files.values()
        download = self._workspace.describe_file(output_path)
        return JobReport(
            f"Saved {download.name} in {OUTPUT_DIRECTORY_NAME}", outcome.result.warnings, download
        )

    def _export_all(self, job: BackgroundJob) -> JobReport:
        paths = self._files.find_inputs("perspective")
        outcomes = list(job.track_items(self._run_batch(rectify_image, paths), len(paths)))
        errors = [_format_error(item.source, item.error) for item in outcomes if item.error]
        saved_count = len(outcomes) - len(errors)
        message = f"Saved {saved_count:,} of {len(paths):,} photos in {OUTPUT_DIRECTORY_NAME}"
        return JobReport(message, errors)

    def _run_batch(
        self, task: RectificationTask, paths: Sequence[Path]
    ) -> Generator[JobOutcome[RectificationResult]]:
        stored = self._store.load_state().photo_settings
        file_ids = {path: self._workspace.get_id(path) for path in paths}
        settings = {
            path: stored[file_id] for path, file_id in file_ids.items() if file_id in stored
        }
        jobs = list(map(self._files.create_job, paths))
        return run_jobs(partial(_run_with_settings, task), settings, jobs, WorkerOptions())

    def _set_status(
        self, key: tuple[Path, str], turn_deg: float | None, error: str | None
    ) -> PhotoStatus:
        refusal = error and self._workspace.format_message(error)
        self._statuses[key] = PhotoStatus(self._workspace.describe_file(key[0]), turn_deg, refusal)
        return self._statuses[key]

    def _plan_warp(self, file_id: str, settings: PhotoSettings) -> tuple[Photo, Warp]:
        (photo, perspective), options = self._open_photo(file_id), _to_warp_options(settings)
        detected = perspective if options.uses_vanishing_points else None
        return photo, plan_source_warp(photo, options, detected)

    def _open_photo(self, file_id: str) -> tuple[Photo, Perspective]:
        return self._load_cached_photo(_make_key(self._workspace.resolve_id(file_id)))


def _format_error(path: Path, error: str) -> str:
    return error if str(path) in error else f"{path}: {error}"


def _make_key(path: Path) -> tuple[Path, str]:
    return path, get_file_state(path)


def _load_photo(key: tuple[Path, str]) -> tuple[Photo, Perspective]:
    return read_photo(key[0], max_side=SOURCE_MAX_SIDE_PX), detect(key[0])


def _run_with_settings(
    task: RectificationTask,
    settings_by_path: Mapping[Path, PhotoSettings],
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> RectificationResult:
    """Run `task` with the settings of `input_path`. Invalid settings fail only that photo."""
    try:
        warp = _to_warp_options(settings_by_path.get(input_path, PhotoSettings()))
    except ParameterError as error:
        raise InputError(str(error)) from error
    return task(RectificationOptions(warp=warp), input_path, output_writer, on_progress)


def _to_warp_options(settings: PhotoSettings) -> WarpOptions:
    create = partial(WarpOptions.from_arguments, strength=settings.strength, aspect=settings.aspect)
    match settings.method:
        case "guides" if not settings.guides:
            raise InputError("there is no guide; drag along a vertical or a horizontal edge")
        case "guides":
            return create(guides=settings.guides)
        case "angle":
            return create(angle=settings.angle)
        case "corners":
            return create(corners=settings.corners)
        case mode:
            return create(mode)
