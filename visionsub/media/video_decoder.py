"""Decoding video files with FFmpeg."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import cast

import av

from visionsub.arrays import ImageArray
from visionsub.errors import CutOffError, InputError
from visionsub.media.frame_converter import FrameConverter, deinterlace_frames
from visionsub.media.image_ops import Size, check_image_size
from visionsub.media.inputs import IMAGE_SUFFIXES, read_header
from visionsub.media.truncation import is_truncated

type Packet = av.Packet[av.VideoStream]

MAX_FRAME_PIXELS = 70_000_000  # twice 8K
MAX_THREADED_PIXELS = 20_000_000  # each decoder thread holds a frame: two at 4K
MAX_THREAD_COUNT = 16  # as in FFmpeg
DEFAULT_FPS = 25.0  # for a source that states no frame rate
MAX_TIMESTAMP_GAP_S = 10.0  # in MPEG-TS and the like, a longer one is a new clock, as in ffmpeg
MAX_REORDERING_S = 0.5  # a smaller step backward is a misordered timestamp, not a new clock
# Self-contained formats only: playlists and manifests open other files and URLs.
CONTAINER_FORMATS = (
    "apng,asf,av1,avi,dhav,dv,flv,gif,h264,hevc,ifv,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,"
    "mpegvideo,mpjpeg,mxf,nut,obu,ogg,rm,vc1,vvc,wtv,yuv4mpegpipe"
)
EXPECTED_INPUT = "expected a video file or a directory of frames"


class VideoDecoder:
    """A video file, with its display `size`, nominal `fps` and `duration` in seconds, if stated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _open_stream(path) as stream:
            self.fps = float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)
            duration_us = _get_container(stream).duration
            self.duration = duration_us / av.time_base if duration_us else None
            self.creation_time = _read_creation_time(stream)
            first_frame = next(iter(PacketDecoder(stream, _read_packets(stream))), None)
            if first_frame is None:
                raise InputError(f"{path} has no decodable frame; copy or convert it again")
            self.size = FrameConverter(stream, path).compute_display_size(first_frame)

    @contextmanager
    def open_stream(self, start: float) -> Iterator[tuple[av.VideoStream, FrameClock]]:
        """Open the video stream at a position before time `start`: here, its first packet."""
        with _open_stream(self.path) as stream:
            yield stream, FrameClock(stream, self.fps)

    def read_frames(
        self, start: float, end: float, size: Size, grey: bool
    ) -> Iterator[tuple[int, float, ImageArray]]:
        """Yield the index, time and pixels at `size` of each frame with `start <= time < end`."""
        for index, time, frame, converter in self.decode_frames(start, end):
            yield index, time, converter.convert_frame(frame, size, grey=grey)

    def decode_frames(
        self, start: float, end: float
    ) -> Iterator[tuple[int, float, av.VideoFrame, FrameConverter]]:
        """Yield the index, time and decoded image of the same frames, with their converter."""
        with self.open_stream(start) as (stream, clock):
            stream.cctx.thread_type = "AUTO"
            stream.cctx.thread_count = _compute_thread_count(self.size)
            converter = FrameConverter(stream, self.path)
            index, packets = _skip_to_keyframe(_read_packets(stream), clock, start)
            decoder = PacketDecoder(stream, packets)
            for frame in deinterlace_frames(decoder):
                if (time := clock.compute_time(frame.pts)) >= end:
                    return
                if time >= start:
                    yield index, time, frame, converter
                index += 1
        if decoder.has_errors or is_truncated(self.path):
            raise CutOffError(
                f"{self.path} is truncated or corrupt, and only {index} frames could be read; "
                "copy it again"
            )


class PacketDecoder:
    """Iterates over the frames of `packets`, in which None stands for a demuxing error."""

    def __init__(self, stream: av.VideoStream, packets: Iterator[Packet | None]) -> None:
        self._stream, self._packets = stream, packets
        self.has_errors = False

    def __iter__(self) -> Iterator[av.VideoFrame]:
        has_frames = False
        for frame in self._decode_packets():
            # A broadcast may begin with packets whose reference frames were not recorded.
            self.has_errors |= has_frames and (frame is None or frame.is_corrupt)
            if frame is not None:
                has_frames = True
                yield frame

    def _decode_packets(self) -> Iterator[av.VideoFrame | None]:
        for packet in self._packets:
            yield from [None] if packet is None else self._decode_packet(packet)
        yield from self._decode_packet(None)  # flushes the decoder

    def _decode_packet(self, packet: Packet | None) -> list[av.VideoFrame | None]:
        try:
            return [*self._stream.cctx.decode(packet)]
        except av.FFmpegError:
            return [None]


class FrameClock:
    """Maps timestamps to strictly increasing seconds since the first frame, across clock resets."""

    def __init__(self, stream: av.VideoStream, fps: float) -> None:
        self._frame_interval = 1 / fps
        self._time_base = float(stream.time_base or self._frame_interval)
        self.origin_pts: float = stream.start_time or 0
        self.can_reset = bool(stream.container.format.flags & av.format.Flags.ts_discont.value)
        self._time: float | None = None
        self._pts: int | None = None

    def to_pts(self, time: float) -> float:
        """Return the timestamp of `time`, provided that the clock is not reset before it."""
        return self.origin_pts + time / self._time_base

    def is_reset(self, previous: int | None, current: int | None) -> bool:
        """Return whether two consecutive timestamps are of different clocks, as in joined files."""
        if not self.can_reset or previous is None or current is None:
            return False
        return (
            not -MAX_REORDERING_S <= (current - previous) * self._time_base <= MAX_TIMESTAMP_GAP_S
        )

    def compute_time(self, pts: int | None) -> float:
        """Return the time of the next frame, extrapolated if `pts` is missing or out of order."""
        extrapolated = 0.0 if self._time is None else self._time + self._frame_interval
        if pts is not None and self.is_reset(self._pts, pts):
            self.origin_pts = pts - extrapolated / self._time_base
        time = extrapolated if pts is None else (pts - self.origin_pts) * self._time_base
        is_in_order = time >= 0 if self._time is None else time > self._time
        self._time, self._pts = time if is_in_order else extrapolated, pts
        return round(self._time, 6)


def select_video_stream(container: av.container.InputContainer) -> av.VideoStream | None:
    """Return the video stream that a player shows: the default one, or else the largest."""
    disposition = av.stream.Disposition

    def rank_stream(stream: av.VideoStream) -> tuple[bool, int]:
        area = stream.cctx.width * stream.cctx.height if stream.cctx else 0
        return bool(stream.disposition & disposition.default), area

    streams = [s for s in container.streams.video if not s.disposition & disposition.attached_pic]
    return max(streams, key=rank_stream, default=None)


@contextmanager
def _open_stream(path: Path) -> Iterator[av.VideoStream]:
    read_header(path, 1)  # rejects missing, empty and special files
    options = {"format_whitelist": CONTAINER_FORMATS, "protocol_whitelist": "file"}
    try:
        container = av.open(f"file:{path.absolute()}", container_options=options)
    except av.FFmpegError as error:
        raise _make_open_error(path) from error
    with container:
        if (stream := select_video_stream(container)) is None:
            raise InputError(f"{path} contains no video stream; {EXPECTED_INPUT}")
        if stream.cctx is None:
            raise InputError(f"{path} uses an unsupported video codec; convert it to H.264")
        size = stream.cctx.width, stream.cctx.height
        check_image_size(size, f"a frame of {path}", MAX_FRAME_PIXELS)
        stream.cctx.options = {"max_pixels": MAX_FRAME_PIXELS}  # the size may change mid-stream
        yield stream


def _compute_thread_count(size: Size) -> int:
    """Return FFmpeg's default, limited so that the memory does not grow with the core count."""
    memory_limit = max(2, MAX_THREADED_PIXELS // (size[0] * size[1]))
    return min((os.process_cpu_count() or 1) + 1, MAX_THREAD_COUNT, memory_limit)


def _read_creation_time(stream: av.VideoStream) -> datetime | None:
    try:
        return datetime.fromisoformat(_get_container(stream).metadata["creation_time"]).astimezone()
    except KeyError, ValueError, OverflowError:
        return None


def _make_open_error(path: Path) -> InputError:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return InputError(f"{path} is a single image; {EXPECTED_INPUT}")
    if is_truncated(path):
        return InputError(
            f"{path} is truncated before its index, so no frame can be read; copy it again"
        )
    return InputError(
        f"{path} contains no video that can be read; expected MP4, MOV, MKV, WebM, AVI or MPEG"
    )


def _get_container(stream: av.VideoStream) -> av.container.InputContainer:
    return cast(av.container.InputContainer, stream.container)


def _read_packets(stream: av.VideoStream) -> Iterator[Packet | None]:
    """Yield the packets of `stream`, followed by None if demuxing fails or ends mid-packet."""
    container = _get_container(stream)
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt and (packet.pos or 0) + packet.size == container.size:
                yield None  # a threaded decoder would discard its buffered frames along with it
            elif packet.size:
                yield packet
    except av.FFmpegError:
        yield None


def _skip_to_keyframe(
    packets: Iterator[Packet | None], clock: FrameClock, start: float
) -> tuple[int, Iterator[Packet | None]]:
    """Skip to the last keyframe before time `start`. Unlike a seek, count the skipped frames."""
    skipped_count, target_pts, previous_dts = 0, clock.to_pts(start), None
    gop: list[Packet] = []  # the packets since the last keyframe
    for packet in packets:
        if (
            packet is None
            or packet.pts is None
            or packet.pts >= target_pts
            or clock.is_reset(previous_dts, packet.dts)
        ):
            return skipped_count, chain(gop, [packet], packets)
        previous_dts = packet.dts
        if packet.is_keyframe:
            skipped_count += sum(not skipped.is_discard for skipped in gop)
            gop = [packet]
        elif gop and packet.pts < cast(int, gop[0].pts):  # a leading frame of an open GOP
            skipped_count += not packet.is_discard
        else:
            gop.append(packet)
    return skipped_count, iter(gop)
