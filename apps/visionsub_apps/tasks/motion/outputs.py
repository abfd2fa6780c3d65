"""Frame-by-frame writers of the outputs of `motion segment`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from visionsub.arrays import ImageArray
from visionsub.media.frame_directory import FrameDirectory
from visionsub.media.outputs import OutputWriter, PendingOutput, convert_write_errors
from visionsub.media.video_writer import VideoWriter
from visionsub.motion import SegmentedFrame, format_mot_rows, render_matte
from visionsub.motion.colmap import ColmapWriter
from visionsub.motion.files.tracks_csv import HEADER, format_rows
from visionsub_apps.tasks.motion.sources import MotionSource


@dataclass(frozen=True, eq=False)
class OutputFrame:
    """A segmented frame, with its image and its overlay if an output requires them."""

    segmented: SegmentedFrame
    pixels: ImageArray | None
    overlay: ImageArray | None


type FrameWriter = Callable[[OutputFrame], None]


@dataclass(frozen=True)
class _OutputFormat:
    suffix: str
    open_writer: Callable[[Path, MotionSource], AbstractContextManager[FrameWriter]] | None
    is_directory: bool = False


@dataclass(frozen=True)
class FrameOutputs:
    """The open outputs of one input, and their writers, both by kind."""

    pending: dict[str, PendingOutput]
    writers: dict[str, FrameWriter]

    def write_frame(self, frame: OutputFrame) -> None:
        """Append one frame to every output."""
        for kind, write in self.writers.items():
            with convert_write_errors(self.pending[kind].path):
                write(frame)

    def mark_partial(self, frame_count: int) -> None:
        """Prevent these outputs from replacing those of a complete or a longer run."""
        for output in self.pending.values():
            output.is_partial, output.frame_count = True, frame_count

    def get_paths(self) -> dict[str, Path]:
        """Return the final path of each output, once it is published."""
        return {kind: output.path for kind, output in self.pending.items()}


@contextmanager
def open_frame_outputs(
    output_writer: OutputWriter, kinds: Iterable[str], source: MotionSource
) -> Iterator[FrameOutputs]:
    """Open the outputs of `kinds`, which are published on exit and discarded after an error."""
    outputs = FrameOutputs({}, {})
    with ExitStack() as stack:
        for kind in kinds:
            output_format = OUTPUT_FORMATS[kind]
            output = outputs.pending[kind] = stack.enter_context(
                output_writer.open_output(
                    output_format.suffix, is_directory=output_format.is_directory
                )
            )
            if output_format.open_writer is not None:
                writer = output_format.open_writer(output.temporary_path, source)
                outputs.writers[kind] = stack.enter_context(writer)
        yield outputs


@contextmanager
def _open_overlay_writer(path: Path, source: MotionSource) -> Iterator[FrameWriter]:
    def write_overlay(frame: OutputFrame) -> None:
        assert frame.overlay is not None
        video_writer.write(frame.overlay, frame.segmented.time)

    with VideoWriter(path, source.fps, draft=True) as video_writer:
        yield write_overlay


@contextmanager
def _open_text_writer(
    header: str, format_frame: Callable[[SegmentedFrame], str], path: Path, _: MotionSource
) -> Iterator[FrameWriter]:
    def write_rows(frame: OutputFrame) -> None:
        file.write(format_frame(frame.segmented))

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(header)
        yield write_rows


@contextmanager
def _open_png_writer(
    render_image: Callable[[SegmentedFrame], cv2.typing.MatLike], directory: Path, _: MotionSource
) -> Iterator[FrameWriter]:
    def write_png(frame: OutputFrame) -> None:
        encoded = cv2.imencode(".png", render_image(frame.segmented))[1]
        (directory / f"{frame.segmented.index:06d}.png").write_bytes(encoded.tobytes())

    yield write_png


@contextmanager
def _open_colmap_writer(directory: Path, source: MotionSource) -> Iterator[FrameWriter]:
    def write_image_and_mask(frame: OutputFrame) -> None:
        assert frame.pixels is not None
        colmap_writer.add(frame.pixels, frame.segmented)

    image_paths = FrameDirectory(source.path).paths if source.path.is_dir() else []
    colmap_writer = ColmapWriter(directory, image_paths)
    yield write_image_and_mask


def _narrow_label_mask(frame: SegmentedFrame) -> cv2.typing.MatLike:
    assert frame.mask is not None
    return frame.mask.astype(np.uint8) if frame.mask.max() < 256 else frame.mask


OUTPUT_FORMATS = {
    "overlay": _OutputFormat(".overlay.mp4", _open_overlay_writer),
    "tracks": _OutputFormat(".tracks.csv", partial(_open_text_writer, HEADER, format_rows)),
    "masks": _OutputFormat(".masks", partial(_open_png_writer, _narrow_label_mask), True),
    "clips": _OutputFormat(".clips", None, True),  # written event by event
    "mot": _OutputFormat(".mot.txt", partial(_open_text_writer, "", format_mot_rows)),
    "matte": _OutputFormat(".matte", partial(_open_png_writer, render_matte), True),
    "colmap": _OutputFormat(".colmap", _open_colmap_writer, True),
}
