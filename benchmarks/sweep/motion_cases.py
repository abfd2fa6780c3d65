"""The sweep's cases of `visionsub motion`."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.sweep.case import Case, Scale, select_by_scale
from benchmarks.sweep.inputs import InputFactory
from visionsub import motion
from visionsub.datasets.rigid_tracks import make_tracks
from visionsub.datasets.road_scene import CameraMotion
from visionsub.media.image_ops import Size

VIDEO_SIZES: dict[str, Size] = {"240p": (320, 240), "480p": (854, 480), "4K": (3840, 2160)}
CAMERAS: dict[str, CameraMotion] = {"moving": "pan", "fixed": "still"}
OTHER_OUTPUTS = ("clips", "tracks,mot", "masks,matte", "colmap,background")


def generate_motion_cases(inputs: InputFactory, scale: Scale) -> Iterator[Case]:
    frame_count = select_by_scale(scale, 30, 250, 2500)
    for camera in CAMERAS:
        yield _make_video_case(inputs, camera, "480p", frame_count)
        if scale == "large":
            yield replace(_make_video_case(inputs, camera, "4K", 250), web=None)
    if scale == "large":
        hour_case = _make_video_case(inputs, "fixed", "240p", 36_000, fps=10)
        yield replace(hour_case, python=None, web=None)
    for kinds in OTHER_OUTPUTS:
        yield _make_output_case(inputs, frame_count, kinds)
    count = select_by_scale(scale, 500, 5000, 50_000)
    yield Case(
        "segment_tracks",
        f"{count:,} tracks",
        python=lambda: partial(motion.segment_tracks, make_tracks(count, seed=11)[0]),
    )


def _make_video_case(
    inputs: InputFactory, camera: str, resolution: str, frame_count: int, fps: float = 25
) -> Case:
    """The command and the web API write the overlay; Python computes the masks."""
    make_video = partial(
        inputs.make_road_video, CAMERAS[camera], VIDEO_SIZES[resolution], frame_count, fps
    )

    def segment_video(path: Path) -> None:
        deque(motion.segment_frames(path, masks=True), maxlen=0)

    return Case(
        f"motion segment, {camera} camera",
        f"{frame_count:,} frames of {resolution}",
        lambda: ["motion", "segment", make_video(), *inputs.output_option],
        lambda: partial(segment_video, make_video()),
        lambda client: partial(
            client.run_job, "video/segment", {"save": []}, path=client.copy_input(make_video())
        ),
    )


def _make_output_case(inputs: InputFactory, frame_count: int, kinds: str) -> Case:
    make_video = partial(inputs.make_road_video, "still", VIDEO_SIZES["480p"], frame_count)
    return Case(
        f"motion segment --save {kinds}",
        f"{frame_count:,} frames of 480p",
        lambda: ["motion", "segment", make_video(), "--save", kinds, *inputs.output_option],
    )
