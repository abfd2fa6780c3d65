"""Segmenting one video or track file, with each frame streamed to the requested outputs."""

import math
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from visionsub.arrays import ImageArray
from visionsub.errors import CutOffError
from visionsub.media.outputs import OutputWriter
from visionsub.media.photo import encode_image
from visionsub.motion import (
    CleanPlate,
    CleanPlateEstimator,
    LineCounter,
    MotionAnnotator,
    RegionFilter,
    SegmentedFrame,
    Summary,
)
from visionsub.motion.drawing import draw_counting_line, draw_regions
from visionsub_apps.tasks.interrupts import defer_interrupts
from visionsub_apps.tasks.motion.clips import EventClipWriter
from visionsub_apps.tasks.motion.options import VIDEO_KINDS, MotionOptions
from visionsub_apps.tasks.motion.outputs import (
    OUTPUT_FORMATS,
    FrameOutputs,
    OutputFrame,
    open_frame_outputs,
)
from visionsub_apps.tasks.motion.sources import MotionSource, open_motion_source
from visionsub_apps.tasks.protocol import (
    PartialResultError,
    Progress,
    ProgressCallback,
    TaskCancelled,
    TaskResult,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class MotionResult(TaskResult):
    """The summary of one input and, if a line was given, its crossings."""

    summary: Summary
    line_counter: LineCounter | None = None

    def to_dict(self) -> dict[str, Any]:
        return self.summary.to_dict() | (self.line_counter.to_dict() if self.line_counter else {})


def segment_motion(
    options: MotionOptions,
    input_path: Path,
    output_writer: OutputWriter,
    on_progress: ProgressCallback,
) -> MotionResult:
    """Segment a video, a directory of frames or a track file, and write the requested outputs.

    After Ctrl-C, `TaskCancelled` or a truncated input, the outputs hold the frames and clips
    finished so far. Neither these nor those of a time range replace the outputs of a complete run.
    While a clip is written, `on_progress` is called with an unchanged count, so it can cancel.

    Raises
    ------
    PartialResultError
        If the video is truncated or damaged. It holds the result for the readable frames.
    """
    source = open_motion_source(input_path, options)
    kinds, warnings = _select_output_kinds(source, options)
    analysis = _FrameAnalysis(source, replace(options, save=kinds))
    if kinds:
        output_writer.check_writable()
    streamed_kinds = [kind for kind in kinds if kind in OUTPUT_FORMATS]
    with closing(source.frames), ExitStack() as stack:
        # The first frame can take long, and until then an interrupt has nothing to keep.
        # Unlike the list, an exhausted iterator releases that frame.
        frames = chain(iter(list(islice(source.frames, 1))), source.frames)
        outputs = stack.enter_context(open_frame_outputs(output_writer, streamed_kinds, source))
        interruption = _write_frames(frames, source, analysis, outputs, options, on_progress)
        is_partial = interruption is not None or (options.start, options.end) != (0, math.inf)
        if is_partial:
            outputs.mark_partial(analysis.summary.frame_count)
        with defer_interrupts():  # an interrupt while they are published would discard them
            stack.close()
    files = outputs.get_paths()
    if analysis.plate_estimator is not None:
        plate = analysis.plate_estimator.compute_plate()
        warnings += _describe_plate_defects(plate, input_path)
        if plate is not None:
            files["background"] = _write_plate(
                plate, output_writer, is_partial, analysis.summary.frame_count
            )
    if isinstance(interruption, KeyboardInterrupt):
        raise interruption
    result = MotionResult(
        files=files,
        warnings=source.warnings + warnings,
        summary=analysis.summary,
        line_counter=analysis.line_counter,
    )
    if isinstance(interruption, CutOffError):
        raise PartialResultError(interruption, result)
    return result


class _FrameAnalysis:
    """The accumulators of one input, and the annotator of its overlay."""

    def __init__(self, source: MotionSource, options: MotionOptions) -> None:
        self.summary = Summary()
        self.line_counter = None if options.line is None else LineCounter(options.line)
        self.plate_estimator = CleanPlateEstimator() if "background" in options.save else None
        self._region_filter = RegionFilter(options.regions, options.excluded_regions)
        self._annotator, self._canvas = MotionAnnotator(), source.canvas
        self._is_overlay_needed = options.is_overlay_needed
        if source.size is not None:
            self._region_filter.check_frame_size(source.size)
            if self.line_counter is not None:
                self.line_counter.check_frame_size(source.size)

    def process_frame(self, frame: SegmentedFrame, pixels: ImageArray | None) -> OutputFrame:
        if self.plate_estimator is not None and pixels is not None:
            self.plate_estimator.add(pixels, frame)  # objects outside the regions are removed too
        frame = self._region_filter.filter_frame(frame)
        self.summary.add(frame)
        if self.line_counter is not None:
            self.line_counter.add(frame)
        overlay = self._draw_overlay(frame, pixels) if self._is_overlay_needed else None
        return OutputFrame(frame, pixels, overlay)

    def _draw_overlay(self, frame: SegmentedFrame, pixels: ImageArray | None) -> ImageArray:
        if self._canvas is not None:
            overlay, transform = self._canvas.draw_frame(frame), self._canvas.transform_points
        else:
            assert pixels is not None
            overlay, transform = self._annotator.draw_frame(pixels, frame), None
        draw_regions(overlay, self._region_filter, transform)
        if self.line_counter is not None:
            draw_counting_line(overlay, self.line_counter, transform)
        return overlay


def _select_output_kinds(
    source: MotionSource, options: MotionOptions
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the requested kinds that `source` supports, and a warning about the others."""
    skipped = [kind for kind in options.save if source.size is None and kind in VIDEO_KINDS]
    warning = f"{source.path} has no images, so no {', '.join(skipped)} can be written"
    kinds = tuple(kind for kind in options.save if kind not in skipped)
    return kinds, (warning,) if skipped else ()


def _write_frames(
    frames: Iterable[tuple[SegmentedFrame, ImageArray | None]],
    source: MotionSource,
    analysis: _FrameAnalysis,
    outputs: FrameOutputs,
    options: MotionOptions,
    on_progress: ProgressCallback,
) -> BaseException | None:
    """Return an interruption instead of raising it, so that the outputs are still published."""
    summary, cut_off, clip_writer = analysis.summary, None, None
    if "clips" in outputs.pending:
        directory = outputs.pending["clips"].temporary_path
        clip_writer = EventClipWriter(source, directory, options.clip_padding)

    def report_progress(preview: ImageArray | None = None, time: float | None = None) -> None:
        on_progress(Progress(summary.frame_count, source.expected_frame_count, preview, time))

    try:
        try:
            for frame, pixels in frames:
                with defer_interrupts():
                    output_frame = analysis.process_frame(frame, pixels)
                    outputs.write_frame(output_frame)
                report_progress(output_frame.overlay if options.preview else None, frame.time)
                del output_frame, frame, pixels  # 66 MB at 4K, which the next frame can reuse
                if clip_writer is not None and not summary.has_active_event:
                    clip_writer.write_new_clips(summary.events, report_progress)
        except CutOffError as error:
            if not summary.frame_count:
                raise
            cut_off = error
        if clip_writer is not None:
            clip_writer.write_new_clips(summary.events, report_progress)
    except (KeyboardInterrupt, TaskCancelled) as interruption:
        if not summary.frame_count:
            raise
        return interruption
    return cut_off


def _write_plate(
    plate: CleanPlate, output_writer: OutputWriter, is_partial: bool, frame_count: int
) -> Path:
    with output_writer.open_output(".background.png") as output:
        output.temporary_path.write_bytes(encode_image(plate.pixels, ".png"))
        output.is_partial, output.frame_count = is_partial, frame_count
    return output.path


def _describe_plate_defects(plate: CleanPlate | None, path: Path) -> tuple[str, ...]:
    if plate is None:
        return (f"{path} has no background image, as its camera moves; it must be fixed for 2 s",)
    warnings = []
    if not plate.is_whole_video:
        warnings.append(
            f"{path} has cuts or camera motion, so its background is that of the longest fixed "
            f"view, from {plate.start:.1f} to {plate.end:.1f} s; select another with --start, --end"
        )
    if plate.occluded_fraction:
        warnings.append(
            f"{path}: objects cover {100 * plate.occluded_fraction:.2g}% of the background in "
            "every frame, and remain visible there"
        )
    return tuple(warnings)
