"""The Video page: segmenting a video with its regions and line, and the stored result."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from visionsub.errors import CutOffError, InputError
from visionsub.media.inputs import list_directory
from visionsub.media.photo import encode_image
from visionsub.media.video import Video
from visionsub_apps.batch.jobs import Record
from visionsub_apps.tasks.motion import MotionOptions, segment_motion
from visionsub_apps.web.jobs import BackgroundJob, JobQueue, JobReport, JobStatus
from visionsub_apps.web.services.files import FileService, get_file_state
from visionsub_apps.web.services.worker import CANCELLED, run_task_in_worker
from visionsub_apps.web.state import VideoResult, VideoSettings
from visionsub_apps.web.workspace import FileReference

FRAME_MAX_SIDE_PX = 1280


@dataclass(frozen=True)
class VideoDetails:
    """A video, with its stored settings and result. `duration` is None if it is not declared."""

    size: tuple[int, int]
    duration: float | None
    settings: VideoSettings
    result: VideoResult | None
    clips: list[FileReference]  # in the order of the events


class VideoService:
    """Runs `segment_motion` on the videos of the page, one at a time."""

    def __init__(self, files: FileService, jobs: JobQueue) -> None:
        self._files, self._jobs = files, jobs
        self._workspace, self._store = files.workspace, files.store

    def describe_video(self, file_id: str) -> VideoDetails:
        """Open a video, and return it with the outputs that still exist."""
        path = self._workspace.resolve_id(file_id)
        video, result, clips = _open_video(path), self._load_result(path), []
        if result is not None and "clips" in result.files:
            clips = list_directory(self._workspace.resolve_id(result.files["clips"]))
        frame_count = video.expected_frame_count
        return VideoDetails(
            video.size,
            frame_count / video.fps if frame_count else None,
            self._store.load_state().video_settings.get(file_id, VideoSettings()),
            result,
            list(map(self._workspace.describe_file, clips)),
        )

    def render_frame(self, file_id: str, time: float) -> bytes:
        """Return a JPEG of the frame at `time` seconds, to draw on."""
        path = self._workspace.resolve_id(file_id)
        with suppress(CutOffError):
            for frame in _open_video(path, time):
                return encode_image(frame.pixels, ".jpg")
        raise InputError(f"{path} has no frame at time={time:g} s; select an earlier time")

    def save_settings(self, file_id: str, settings: VideoSettings) -> None:
        self._workspace.resolve_id(file_id)
        with self._store.edit_state() as state:
            state.video_settings[file_id] = settings

    def start_segmentation(self, file_id: str, settings: VideoSettings) -> JobStatus:
        """Store `settings`, and queue the job. The task validates the shapes."""
        path, options = self._workspace.resolve_id(file_id), _to_motion_options(settings)
        _open_video(path)
        self.save_settings(file_id, settings)
        title = f"Analyzing {self._workspace.describe_file(path).name}"
        function = partial(self._segment_video, path, settings, options)
        return self._jobs.submit_job("video", "video", title, function, subject=file_id)

    def _segment_video(
        self, path: Path, settings: VideoSettings, options: MotionOptions, job: BackgroundJob
    ) -> JobReport:
        source_state, previous = get_file_state(path), self._load_result(path)
        outcome = run_task_in_worker(segment_motion, options, self._files.create_job(path), job)
        if outcome.result is None:
            raise InputError(outcome.error)
        result = self._make_result(outcome.to_dict(), settings, source_state)
        if previous and _get_coverage(previous) > _get_coverage(result):
            return JobReport("The earlier result is kept.", result.warnings)
        with self._store.edit_state() as state:
            state.video_results[self._workspace.get_id(path)] = result
        return JobReport(f"Analyzed {result.frames:,} frames of {path.name}")

    def _make_result(
        self, record: Record, settings: VideoSettings, source_state: str
    ) -> VideoResult:
        messages = [record.get("error"), *record.get("warnings", ())]
        warnings = (message for message in messages if message not in (None, CANCELLED))
        fields = {
            "source_state": source_state,
            "settings": settings,
            "is_complete": record["status"] == "ok",
            "files": {k: self._workspace.get_id(Path(v)) for k, v in record["files"].items()},
            "warnings": list(map(self._workspace.format_message, warnings)),
        }
        return VideoResult.model_validate(record | fields)

    def _load_result(self, path: Path) -> VideoResult | None:
        """Return None if the video has changed since, or its overlay was deleted."""
        result = self._store.load_state().video_results.get(self._workspace.get_id(path))
        if result is None or result.source_state != get_file_state(path):
            return None
        result.files = {
            kind: file_id
            for kind, file_id in result.files.items()
            if self._workspace.resolve_id(file_id).exists()
        }
        return result if "overlay" in result.files else None


def _get_coverage(result: VideoResult) -> tuple[bool, int]:
    """Order results as `OutputWriter` does, so that the stored one describes the files."""
    return result.is_complete, 0 if result.is_complete else result.frames


def _open_video(path: Path, start: float | None = None) -> Video:
    if path.is_dir():  # `Video` would follow the symbolic links among its frames
        raise InputError(f"{path} is a directory; select a video file")
    return Video(path, max_side=FRAME_MAX_SIDE_PX, start=start)


def _to_motion_options(settings: VideoSettings) -> MotionOptions:
    return MotionOptions(
        regions=tuple(tuple(chain(*region)) for region in settings.regions),
        excluded_regions=tuple(tuple(chain(*region)) for region in settings.excluded_regions),
        line=tuple(chain(*settings.line)) if settings.line else None,
        save=tuple(dict.fromkeys(["overlay", *settings.save])),
        preview=True,
    )
