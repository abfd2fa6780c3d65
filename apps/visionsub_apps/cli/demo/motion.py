"""The motion demo: segment a rendered road scene that is filmed by a moving camera."""

from pathlib import Path

from visionsub.media.outputs import OutputWriter
from visionsub.media.video import Video
from visionsub_apps.cli.demo import DemoResult
from visionsub_apps.cli.motion import format_summary
from visionsub_apps.tasks.motion import MotionOptions, segment_motion
from visionsub_apps.tasks.protocol import ignore_progress
from visionsub_apps.tasks.samples import write_road_video

PREVIEW_TIME_S = 0.8


def run_demo(directory: Path) -> DemoResult:
    """Write the clip, its overlay and its tracks to `directory`."""
    path = write_road_video(directory)
    writer = OutputWriter(directory / "road", (path,))
    options = MotionOptions(save=("overlay", "tracks"))
    result = segment_motion(options, path, writer, ignore_progress)
    preview = next(iter(Video(result.files["overlay"], start=PREVIEW_TIME_S)))
    return DemoResult(format_summary(result.to_dict()), preview.pixels)
