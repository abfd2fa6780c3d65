"""Decoding a time range of a video file without reading what precedes it."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple, cast, override

import av

from visionsub.media.video_decoder import FrameClock, Packet, VideoDecoder


class _Keyframe(NamedTuple):
    time: float
    byte_position: int
    origin_pts: float  # the timestamp of time 0, on the clock that this keyframe uses


class SeekingDecoder(VideoDecoder):
    """A decoder that seeks to the start of a time range. Its frame indices are meaningless.

    MPEG streams have no index and their clock can be reset, so the first seek indexes the file.
    """

    @override
    @contextmanager
    def open_stream(self, start: float) -> Iterator[tuple[av.VideoStream, FrameClock]]:
        with super().open_stream(start) as (stream, clock):
            container = cast(av.container.InputContainer, stream.container)
            if start > 0 and clock.can_reset:
                # Seek one keyframe early and discard it, as a program stream gives wrong timestamps
                # to the first packets after a seek.
                index = bisect_right(self._keyframes, start, key=lambda entry: entry.time) - 2
                if index > 0:
                    _, byte_position, clock.origin_pts = self._keyframes[index]
                    container.seek(byte_position, unsupported_byte_offset=True)
                    _read_next_keyframe(stream)
            elif start > 0 and (seek_pts := self._find_seek_pts(start)) is not None:
                container.seek(seek_pts, stream=stream)
            yield stream, clock

    def _find_seek_pts(self, time: float) -> int | None:
        """Back off exponentially, as a seek by decoding time can pass the keyframe."""
        with super().open_stream(0) as (stream, clock), suppress(av.FFmpegError):
            container, backoff_s = cast(av.container.InputContainer, stream.container), 1
            while backoff_s < time:
                container.seek(seek_pts := round(clock.to_pts(time - backoff_s)), stream=stream)
                keyframe = _read_next_keyframe(stream)
                if keyframe is not None and cast(int, keyframe.pts) <= clock.to_pts(time):
                    return seek_pts
                backoff_s *= 2
        return None

    @cached_property
    def _keyframes(self) -> list[_Keyframe]:
        keyframes, previous_dts, end_time = [], None, 0.0
        with super().open_stream(0) as (stream, clock):
            origin_pts, time_base = clock.origin_pts, float(stream.time_base)
            for packet in _read_timed_packets(stream):
                pts = cast(int, packet.pts)
                if clock.is_reset(previous_dts, packet.dts):
                    origin_pts = pts - end_time / time_base
                time, previous_dts = (pts - origin_pts) * time_base, packet.dts
                end_time = max(end_time, time + 1 / self.fps)
                if packet.is_keyframe and packet.pos is not None:
                    keyframes.append(_Keyframe(time, packet.pos, origin_pts))
        return keyframes


def _read_next_keyframe(stream: av.VideoStream) -> Packet | None:
    return next((packet for packet in _read_timed_packets(stream) if packet.is_keyframe), None)


def _read_timed_packets(stream: av.VideoStream) -> Iterator[Packet]:
    with suppress(av.FFmpegError):  # the demuxer fails at the end of a truncated file
        packets = cast(av.container.InputContainer, stream.container).demux(stream)
        yield from (packet for packet in packets if packet.pts is not None)
