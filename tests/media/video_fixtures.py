"""Small synthetic videos."""

import av
import numpy as np


def make_frame(index, size=(96, 64)):
    """Return noise with a white top-left corner and a bottom bar that is `index` pixels long."""
    pixels = np.random.default_rng(index).integers(40, 57, (size[1], size[0], 1))
    pixels[-16:, :index] = 255
    pixels[: size[1] // 4, : size[0] // 4] = 255
    return pixels.astype(np.uint8).repeat(3, axis=2)


def read_frame_index(frame):
    return int((frame.pixels[-8].reshape(frame.pixels.shape[1], -1)[:, 0] > 150).sum())


def encode_video(
    target,
    codec="libx264",
    frame_count=30,
    size=(96, 64),
    muxer_options=None,
    container_format=None,
    **settings,
):
    with av.open(target, "w", container_format, options=muxer_options) as container:
        stream = container.add_stream(codec, 25)
        stream.cctx.width, stream.cctx.height = size
        stream.cctx.gop_size = 8
        if rotation := settings.pop("rotation", 0):
            stream.set_display_rotation(rotation)
        if matrix := settings.pop("display_matrix", None):
            stream.set_display_matrix(matrix)
        audio = settings.pop("audio", None) and container.add_stream("aac", 8000)
        for name, value in settings.items():
            setattr(stream.cctx, name, value)
        for index in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_frame(index, size))))
        container.mux(stream.encode(None))
        if audio:
            sound = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
            sound.sample_rate = 8000
            container.mux(audio.encode(sound) + audio.encode(None))
    return target


def encode_planes(path, images, pixel_format="yuv444p", options=None, **tags):
    """Encode arrays of samples losslessly, with the color `tags` and no conversion."""
    frames = [av.VideoFrame(*image.shape[1::-1], pixel_format) for image in images]
    for frame, image in zip(frames, images, strict=True):
        for plane, samples in zip(frame.planes, np.moveaxis(image, 2, 0), strict=True):
            rows = np.frombuffer(plane, image.dtype).reshape(plane.height, -1)
            rows[:, : plane.width] = samples
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, options=options or {"qp": "0"})
        stream.cctx.width, stream.cctx.height = frames[0].width, frames[0].height
        stream.cctx.pix_fmt = pixel_format
        for name, value in tags.items():
            setattr(stream.cctx, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path
