"""The window of `--show`, which displays the previews that a task reports."""

import time
from contextlib import ExitStack
from typing import Self

from visionsub_apps.gui.window import QUIT_KEYS, DisplayWindow, require_display
from visionsub_apps.tasks.protocol import Progress, TaskCancelled

MAX_FRAME_INTERVAL_S = 1.0


class PreviewViewer:
    """Show still previews until a key is pressed, and play video previews at their frame rate.

    A quit key on a still image hides the rest of the batch. In a video it cancels the task.
    """

    def __init__(self) -> None:
        require_display()
        self._exit_stack = ExitStack()
        self._window: DisplayWindow | None = None
        self._is_dismissed = False
        self._clock_time, self._frame_time = 0.0, 0.0  # of the last video frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_window()

    def show_preview(self, progress: Progress) -> None:
        """Show the preview of `progress`, if it has one."""
        if progress.preview is None or self._is_dismissed:
            return
        window = self._window = self._window or self._exit_stack.enter_context(DisplayWindow())
        if progress.time is None:
            self._is_dismissed = window.show_until_key(progress.preview) in QUIT_KEYS
            self._close_window()
            return
        interval_s = min(progress.time - self._frame_time, MAX_FRAME_INTERVAL_S)
        time.sleep(max(0, self._clock_time + interval_s - time.monotonic()))
        self._clock_time, self._frame_time = time.monotonic(), progress.time
        if window.show_image(progress.preview) in QUIT_KEYS:
            self._close_window()
            raise TaskCancelled

    def _close_window(self) -> None:
        self._exit_stack.close()
        self._window = None
