"""Cutting a time range out of a video, with its sound, as an MP4 that browsers can play."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from typing import Any, cast

import av

from visionsub.errors import CutOffError, InputError
from visionsub.media.frame_directory import FrameDirectory
from visionsub.media.outputs import write_atomically
from visionsub.media.seeking import SeekingDecoder
from visionsub.media.video_decoder import MAX_TIMESTAMP_GAP_S
from visionsub.media.video_writer import VideoWriter

SAMPLE_RATE_HZ = 48_000
AUDIO_PREROLL_S = 1.0  # a muxer may store sound this far ahead of the frames of the same time


class ClipCutter:
    """Write clips of one video, as upright H.264 with the source's timing and AAC sound.

    The clips are re-encoded, so that they start at any frame. The time that a clip takes depends on
    its duration, not on its position in the video.

    Parameters
    ----------
    path : str or path-like
        A video file or a directory of numbered frames.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path = Path(path)
        self._decoder = FrameDirectory(path) if path.is_dir() else SeekingDecoder(path)

    def write_clip(
        self,
        path: str | os.PathLike[str],
        start: float,
        end: float,
        on_frame: Callable[[], None] | None = None,
    ) -> None:
        """Write the readable frames with `start <= time < end`, and their sound, atomically.

        Parameters
        ----------
        path : str or path-like
            The MP4 file, which is replaced if it exists.
        start, end : float
            In seconds. The range may extend beyond the video.
        on_frame : callable, optional
            Called after each frame. If it raises an exception, nothing is written.

        Raises
        ------
        InputError
            If the range has no frame.
        """
        with write_atomically(Path(path)) as temporary_path:
            first_time = self._write_video(temporary_path, max(start, 0), end, on_frame)
            if isinstance(self._decoder, SeekingDecoder):
                _add_sound(temporary_path, self._decoder, first_time, end)

    def _write_video(
        self, path: Path, start: float, end: float, on_frame: Callable[[], None] | None
    ) -> float:
        """Return the source's time of the first frame."""
        first_time, decoder = None, self._decoder
        with VideoWriter(path, decoder.fps) as writer, suppress(CutOffError):
            for _, time, pixels in decoder.read_frames(start, end, decoder.size, False):
                first_time = time if first_time is None else first_time
                writer.write(pixels, time)
                if on_frame is not None:
                    on_frame()
        if first_time is None:
            raise InputError(
                f"{self.path} has no frame between start={start:g} and end={end:g} seconds"
            )
        return first_time


def _add_sound(clip_path: Path, source: SeekingDecoder, start: float, end: float) -> None:
    """Remux the silent clip with the source's sound from `start` to `end`, if there is any."""
    with source.open_stream(start - AUDIO_PREROLL_S) as (video_stream, clock):
        container = cast(av.container.InputContainer, video_stream.container)
        audio_stream = cast(av.AudioStream | None, container.streams.best("audio"))
        if audio_stream is None or audio_stream.cctx is None:
            return
        origin = clock.to_pts(start) * float(video_stream.time_base)
        layout = "mono" if audio_stream.cctx.channels == 1 else "stereo"
        decoded = _decode_audio(container.demux(audio_stream), origin, end - start, clock.can_reset)
        frames = _resample_audio(decoded, layout)
        if (first_frame := next(frames, None)) is not None:
            _mux_audio(clip_path, chain([first_frame], frames), layout)


def _decode_audio(
    packets: Iterable[av.Packet[av.AudioStream]], origin: float, duration: float, can_reset: bool
) -> Iterator[av.AudioFrame]:
    """Yield the frames that overlap the range, with timestamps in samples from `origin`."""
    expected_time = None
    with suppress(av.FFmpegError):  # the demuxer fails at the end of a truncated file
        for frame in chain.from_iterable(map(_decode_audio_packet, packets)):
            if frame.time is None:
                continue
            jump_s = 0.0 if expected_time is None else frame.time - origin - expected_time
            if can_reset and not -AUDIO_PREROLL_S <= jump_s <= MAX_TIMESTAMP_GAP_S:
                origin += jump_s  # the clock was reset, as between joined files
            if (time := frame.time - origin) >= duration:
                return
            expected_time = time + frame.samples / frame.rate
            if expected_time > 0:
                frame.pts, frame.time_base = round(time * frame.rate), Fraction(1, frame.rate)
                yield frame


def _decode_audio_packet(packet: av.Packet[av.AudioStream]) -> list[av.AudioFrame]:
    try:
        return packet.decode()
    except av.FFmpegError:  # a corrupt packet becomes silence
        return []


def _resample_audio(frames: Iterable[av.AudioFrame], layout: str) -> Iterator[av.AudioFrame]:
    """Convert to contiguous samples from time 0: trim what precedes it, and pad gaps."""
    sample_count = 0
    # A broadcast can change its format midway, which a resampler does not accept.
    for (_, _, rate), group in groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
        first_pts = round(sample_count * rate / SAMPLE_RATE_HZ)  # in input samples
        options = {"async": "1", "first_pts": str(first_pts)}
        resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE_HZ, options=options)
        for frame in chain.from_iterable(map(resampler.resample, chain(group, [None]))):
            frame.pts, frame.time_base = sample_count, Fraction(1, SAMPLE_RATE_HZ)
            sample_count += frame.samples
            yield frame


def _mux_audio(clip_path: Path, frames: Iterable[av.AudioFrame], layout: str) -> None:
    with write_atomically(clip_path) as temporary_path:
        url, options = f"file:{temporary_path.absolute()}", {"movflags": "+faststart"}
        with (
            av.open(f"file:{clip_path.absolute()}") as clip,
            av.open(url, "w", "mp4", options=options) as output,
        ):
            video_stream = output.add_stream_from_template(clip.streams.video[0])
            audio_stream = output.add_stream("aac", SAMPLE_RATE_HZ, layout=layout)
            video_packets = (packet for packet in clip.demux(video=0) if packet.size)
            audio_packets = chain.from_iterable(map(audio_stream.encode, chain(frames, [None])))
            packet: Any
            for packet in heapq.merge(video_packets, audio_packets, key=_get_decoding_time):
                if packet.stream.type == "video":
                    packet.stream = video_stream
                output.mux(packet)


def _get_decoding_time(packet: Any) -> float:
    return float(packet.dts * packet.time_base)
