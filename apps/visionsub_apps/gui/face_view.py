"""The live face window: annotated frames, a status line, and a prompt for a name."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from visionsub.arrays import ImageArray
from visionsub.drawing.primitives import BLACK, Color, draw_label
from visionsub.faces import TrackedFace
from visionsub.faces.drawing import ENROLLING_COLOR, FaceAnnotation, draw_faces
from visionsub_apps.gui.window import ESCAPE, MAX_SIDE_PX, QUIT_KEYS, DisplayWindow
from visionsub_apps.tasks.faces.frame_source import CameraOptions, FrameSource, open_frame_source
from visionsub_apps.tasks.faces.live_recognizer import EnrollmentProgress, FrameResult
from visionsub_apps.tasks.protocol import TaskCancelled

NO_DISPLAY_REMEDY = "add --no-window"
FPS_WINDOW_SIZE = 30  # frames over which the displayed rate is averaged
STALL_TIMEOUT_S = 1.0  # without a frame, after which the window shows a message
NOTICE_DURATION_S = 3.0
ENTER_KEYS, BACKSPACE_KEYS = ("\r", "\n"), ("\b", "\x7f")


class FaceView:
    """Shows a live source mirrored, and a file at its frame rate.

    A quit key, or closing the window, raises `TaskCancelled`.
    """

    def __init__(self, window: DisplayWindow, is_live: bool, key_help: str) -> None:
        self._window, self._is_live, self._key_help = window, is_live, key_help
        self._display_times: deque[float] = deque(maxlen=FPS_WINDOW_SIZE)
        self._image: ImageArray | None = None
        self._frame_time = 0.0
        self._notice, self._notice_time = "", -math.inf

    def show_result(self, result: FrameResult) -> str | None:
        """Show a frame with its faces, and return the key that was pressed, if any."""
        faces = [_annotate_subject(face, result.enrollment) for face in result.faces]
        self._image = draw_faces(
            result.frame.pixels, faces, max_side=MAX_SIDE_PX, mirror=self._is_live
        )
        wait_ms = self._compute_wait_ms(result.frame.time - self._frame_time)
        self._frame_time = result.frame.time
        key = self._show_image(self._image, self._select_message(result), wait_ms)
        self._display_times.append(time.monotonic())
        return key

    def set_notice(self, text: str, frame_time: float) -> None:
        """Show `text` in the frames of the `NOTICE_DURATION_S` after `frame_time`."""
        self._notice, self._notice_time = text, frame_time

    def show_stall(self, duration_s: float) -> None:
        """Keep the window responsive while the source sends no frames."""
        if self._image is not None and duration_s > STALL_TIMEOUT_S:
            self._show_image(self._image // 2, "No video. Reconnecting…")

    def prompt_for_name(self) -> str:
        """Return a typed name in title case, or "" if the prompt was canceled.

        OpenCV reports neither Shift nor accents. The video pauses, since OpenCV also drops keys
        between slow frames.
        """
        assert self._image is not None
        text = ""
        while True:
            prompt = f"Type the name, then Enter: {text.title()}_"
            image = _draw_captions(self._image, prompt, "Esc cancel", ENROLLING_COLOR)
            key = self._window.show_until_key(image)
            if key in ENTER_KEYS or key == ESCAPE:
                self._display_times.clear()
                return text.strip().title() if key in ENTER_KEYS else ""
            text = text[:-1] if key in BACKSPACE_KEYS else text + key * key.isprintable()

    def _select_message(self, result: FrameResult) -> str:
        if result.enrollment is not None:
            if result.enrollment.track is not None:
                return "Look at the camera, and turn your head a little"
            return "Several faces: one of you, come closer" if result.faces else "Face the camera"
        if result.frame.time - self._notice_time < NOTICE_DURATION_S:
            return self._notice
        return "Nobody is enrolled yet: press E to add a face" if result.is_gallery_empty else ""

    def _show_image(self, image: ImageArray, message: str, wait_ms: int = 1) -> str | None:
        status, times = self._key_help, self._display_times
        if len(times) > 1:
            fps = (len(times) - 1) / max(times[-1] - times[0], 1e-3)
            status = f"{fps:.0f} frames/s  ·  {status}"
        key = self._window.show_image(_draw_captions(image, message, status), wait_ms)
        if key in QUIT_KEYS:
            raise TaskCancelled
        return key

    def _compute_wait_ms(self, frame_interval_s: float) -> int:
        if self._is_live or not self._display_times:
            return 1
        remaining_s = self._display_times[-1] + frame_interval_s - time.monotonic()
        return max(1, int(1000 * min(STALL_TIMEOUT_S, remaining_s)))


@contextmanager
def open_source_and_view(
    source: str,
    camera_options: CameraOptions,
    *,
    show: bool,
    key_help: str,
    needs_color: bool = False,
) -> Iterator[tuple[FrameSource, FaceView | None]]:
    """Open `source` and then, with `show`, a view, so that a camera starts up meanwhile."""
    view: FaceView | None = None

    def on_wait(duration_s: float) -> None:
        if view is not None:
            view.show_stall(duration_s)

    with (
        open_frame_source(
            source, camera_options, needs_color=show or needs_color, on_wait=on_wait
        ) as frames,
        DisplayWindow(remedy=NO_DISPLAY_REMEDY) if show else nullcontext() as window,
    ):
        view = None if window is None else FaceView(window, frames.is_live, key_help)
        yield frames, view


def _annotate_subject(
    face: TrackedFace, enrollment: EnrollmentProgress | None
) -> TrackedFace | FaceAnnotation:
    if enrollment is None or face.track != enrollment.track:
        return face
    return FaceAnnotation(face.face.box, f"enrolling {enrollment.fraction:.0%}", ENROLLING_COLOR)


def _draw_captions(image: ImageArray, top: str, bottom: str, color: Color = BLACK) -> ImageArray:
    image = image.copy()
    if top:
        draw_label(image, top, (0, 0), color)
    draw_label(image, bottom, (0, len(image)))
    return image
