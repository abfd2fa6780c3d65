"""Showing images in a window."""

import os
import subprocess
import sys
from functools import cache
from typing import Self

import cv2

from visionsub.arrays import ImageArray
from visionsub.errors import UnavailableError
from visionsub.media.image_ops import shrink_image, to_rgb

MAX_SIDE_PX = 1280  # fits a laptop's screen
ESCAPE = "\x1b"
QUIT_KEYS = ("q", "Q", ESCAPE)
POLL_MS = 50


@cache
def require_display(remedy: str = "leave out --show") -> None:
    """Raise unless a window can be opened. OpenCV aborts if not, so another process tries first."""
    probe = [sys.executable, "-P", "-c", "import cv2; cv2.namedWindow('probe')"]
    headless = sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if headless or subprocess.run(probe, capture_output=True).returncode:
        raise UnavailableError(f"there is no display on which to open a window; {remedy}")


class DisplayWindow:
    """A window that is open within its `with` block."""

    def __init__(self, title: str = "visionsub", remedy: str = "leave out --show") -> None:
        require_display(remedy)
        self.title = title

    def __enter__(self) -> Self:
        cv2.namedWindow(self.title, cv2.WINDOW_AUTOSIZE | cv2.WINDOW_GUI_NORMAL)
        return self

    def __exit__(self, *_: object) -> None:
        cv2.destroyAllWindows()

    def show_image(self, pixels: ImageArray, wait_ms: int = 1) -> str | None:
        """Show a grey or RGB image, and give the key pressed meanwhile, if any."""
        cv2.imshow(
            self.title, cv2.cvtColor(to_rgb(shrink_image(pixels, MAX_SIDE_PX)), cv2.COLOR_RGB2BGR)
        )
        return self.wait_for_key(wait_ms)

    def wait_for_key(self, wait_ms: int = POLL_MS) -> str | None:
        """The key pressed within this time, if any. Closing the window counts as Escape."""
        code = cv2.waitKeyEx(wait_ms)  # waitKey would drop the high byte, and read Left as "Q"
        if 0 <= code < 128:
            return chr(code)
        return None if self._is_open() else ESCAPE

    def show_until_key(self, pixels: ImageArray) -> str:
        """Show a image until a key is pressed. Polling lets Ctrl-C through."""
        key = self.show_image(pixels)
        while key is None:
            key = self.wait_for_key()
        return key

    def _is_open(self) -> bool:
        try:
            return cv2.getWindowProperty(self.title, cv2.WND_PROP_VISIBLE) >= 1
        except cv2.error:  # Qt's backend raises once its last window is gone
            return False
