"""Writing one clip for each event, as soon as the event has ended."""

from collections.abc import Callable, Sequence
from pathlib import Path

from visionsub.media.clip_cutter import ClipCutter
from visionsub.motion import Event
from visionsub_apps.tasks.motion.sources import MotionSource


class EventClipWriter:
    """Write the clips of one input into `directory`, named by event number and start time."""

    def __init__(self, source: MotionSource, directory: Path, padding_s: float) -> None:
        self._cutter, self._directory = ClipCutter(source.path), directory
        self._padding_s, self._frame_interval_s = padding_s, 1 / source.fps
        self._clip_count = 0

    def write_new_clips(self, events: Sequence[Event], on_frame: Callable[[], None]) -> None:
        """Write the clips of those finished `events` that have none yet."""
        for event in events[self._clip_count :]:
            minutes, seconds = divmod(int(event.start), 60)
            timestamp = f"{minutes // 60:02d}h{minutes % 60:02d}m{seconds:02d}s"
            path = self._directory / f"{self._clip_count + 1:04d}_{timestamp}.mp4"
            # Half a frame more, so that the frames at both limits are included.
            margin_s = self._padding_s + self._frame_interval_s / 2
            self._cutter.write_clip(path, event.start - margin_s, event.end + margin_s, on_frame)
            self._clip_count += 1
