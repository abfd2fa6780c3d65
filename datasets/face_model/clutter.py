"""Negative training images: crops of scikit-image's sample photos, and procedural textures."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
import skimage.data
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray
from visionsub.media.image_ops import to_gray

# Each of these is CC0 or free of known copyright, as its docstring in skimage.data states.
PHOTO_NAMES = (
    "astronaut", "brick", "camera", "cat", "cell", "clock", "coffee", "coins", "grass", "gravel",
    "hubble_deep_field", "immunohistochemistry", "retina", "rocket", "text",
)  # fmt: skip
OBJECT_PHOTO_NAMES = ("astronaut", "camera", "cat", "coffee", "coins", "rocket")  # not textures
HEAD_REGIONS = {"astronaut": np.s_[60:185, 170:280], "camera": np.s_[110:200, 190:270]}
SIDE_PX = 256


def render_random_clutter(rng: Generator) -> ImageArray:
    """Render a square image with a randomly chosen generator."""
    renderers = (
        render_photo_crop,
        render_photo_crop,
        render_collage,
        render_collage,
        render_dead_leaves,
        render_fractal_noise,
        render_lattice,
        render_symmetric_objects,
    )
    return simulate_camera(choose_item(renderers, rng)(rng), rng.random() ** 2, rng)


def simulate_camera(scene: FloatArray, severity: float, rng: Generator) -> ImageArray:
    """Apply random blur, downsampling, exposure, gamma, noise and JPEG compression.

    Faces and clutter both pass through it, or the detector would learn that blur indicates a face.
    """
    side = round(len(scene) * 2 ** (-2 * severity * rng.random()))
    sigmas = len(scene) / side * (0.4 + 0.7 * severity * rng.random(2) ** 2)
    blurred = cv2.GaussianBlur(scene, (0, 0), sigmas[0], None, sigmas[1])
    small = np.asarray(cv2.resize(blurred, (side, side)), np.float32)
    exposure = 2 ** (severity * rng.uniform(-1.8, 0.5))
    small = 160 * exposure * (small.clip(0) / 160) ** float(2 ** rng.normal(0, 0.3))
    noise = rng.uniform(0, 3 * severity) * rng.standard_normal(small.shape, np.float32)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.uniform(95 - 75 * severity, 96))]
    _, encoded = cv2.imencode(".jpg", to_uint8(small + noise), quality)
    decoded = cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)
    return np.asarray(cv2.resize(np.asarray(decoded), scene.shape), np.uint8)


def render_photo_crop(rng: Generator) -> FloatArray:
    """Crop a photo at a random scale and angle, often axis-aligned, and sometimes inverted."""
    photo = _load_photo(str(rng.choice(PHOTO_NAMES + 2 * OBJECT_PHOTO_NAMES)))
    angle_deg = (
        rng.uniform(0, 360) if rng.random() < 0.5 else 90 * rng.integers(4) + rng.normal(0, 4)
    )
    center = rng.uniform(0.15, 0.85, 2) * photo.shape[::-1]
    matrix = np.asarray(
        cv2.getRotationMatrix2D(tuple(center), angle_deg, 2 ** rng.uniform(-1, 1.2)), float
    )
    matrix[:, 2] += SIDE_PX / 2 - center
    view = cv2.warpAffine(photo, matrix, (SIDE_PX, SIDE_PX), borderMode=cv2.BORDER_REFLECT)
    view = view[:, :: rng.choice([-1, 1])].astype(np.float32)
    return 255 - view if rng.random() < 0.3 else view


def render_collage(rng: Generator) -> FloatArray:
    """Composite random shapes that are textured with photo crops."""
    image = render_photo_crop(rng)
    for _ in range(4):
        mask = np.zeros(image.shape, np.float32)
        for _ in range(6):
            _draw_random_shape(mask, rng.uniform(8, 50), 1, rng)
        image += mask * (render_photo_crop(rng) - image)
    return image


def render_dead_leaves(rng: Generator) -> FloatArray:
    """Render the dead leaves model: occluding shapes with a power-law size distribution."""
    image = np.full((SIDE_PX, SIDE_PX), 128, np.float32)
    for radius in 2.5 / rng.uniform(0.03, 1, 500):
        _draw_random_shape(image, radius, rng.uniform(10, 245), rng)
    return _add_shading_and_texture(image, rng)


def render_fractal_noise(rng: Generator) -> FloatArray:
    """Render multi-octave noise, which resembles cloth, clouds and defocused foliage."""
    octave_gain = rng.uniform(0.5, 0.9)
    field = sum(
        octave_gain**k * generate_smooth_noise((SIDE_PX, SIDE_PX), 6 * 2**k, rng) for k in range(5)
    )
    return np.asarray(128 + 110 * np.tanh(rng.uniform(0.2, 1) * field))


def render_lattice(rng: Generator) -> FloatArray:
    """Repeat one shape on a jittered lattice, like spots, windows or bricks."""
    mask = np.zeros((SIDE_PX, SIDE_PX), np.float32)
    pitch = rng.uniform(12, 45) * np.exp(rng.normal(0, 0.25, 2))
    size, jitter, is_round = pitch * rng.uniform(0.3, 0.95), rng.random() ** 3, rng.random() < 0.6
    cells = np.mgrid[: SIDE_PX / pitch[0], : SIDE_PX / pitch[1]].reshape(2, -1).T
    cells[:, 0] += rng.choice([0, 0.5]) * (cells[:, 1] % 2)
    for center in (cells + 0.3 * jitter * rng.standard_normal(cells.shape)) * pitch:
        box = (
            tuple(center),
            tuple(size * rng.uniform(0.85, 1.15, 2)),
            90 * jitter * rng.normal(),
        )
        _fill_rotated_box(mask, box, is_round, rng.uniform(0.6, 1))
    background_level, foreground_level = rng.uniform(20, 235, 2).tolist()
    return _add_shading_and_texture(
        background_level + (foreground_level - background_level) * mask, rng
    )


def render_symmetric_objects(rng: Generator) -> FloatArray:
    """Render upright, bilaterally symmetric objects, which are hard negatives for faces."""
    image = np.full((SIDE_PX, SIDE_PX), rng.uniform(20, 235), np.float32)
    for x, y, radius in rng.uniform((0, 0, 15), (SIDE_PX, SIDE_PX, 60), (25, 3)):
        base_level = rng.uniform(20, 235)
        _fill_rotated_box(
            image,
            ((x, y), tuple(radius * rng.uniform(1.5, 2.6, 2)), 0),
            rng.random() < 0.5,
            base_level,
        )
        for dx, dy in radius * rng.uniform(-0.8, 0.8, (rng.integers(5), 2)):
            size = tuple(radius * 2 ** rng.uniform(-4, 0, 2))
            is_round, gray = rng.random() < 0.3, base_level + rng.normal(0, 60)
            for side in (-1, 1):
                _fill_rotated_box(image, ((x + side * dx, y + dy), size, 0), is_round, gray)
    return _add_shading_and_texture(image, rng)


def generate_smooth_noise(shape: tuple[int, ...], knot_count: int, rng: Generator) -> FloatArray:
    """Return noise of about unit variance, with `knot_count` independent values per side."""
    coarse = rng.standard_normal((knot_count, knot_count), np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def apply_gaussian_blur(image: FloatArray, sigma: float) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def to_uint8(image: FloatArray) -> ImageArray:
    return np.asarray(np.rint(image.clip(0, 255)), np.uint8)


def choose_item[Item](items: Sequence[Item], rng: Generator) -> Item:
    return items[int(rng.integers(len(items)))]


@cache
def _load_photo(name: str) -> ImageArray:
    photo = to_gray(getattr(skimage.data, name)()).copy()
    if name in HEAD_REGIONS:
        photo[HEAD_REGIONS[name]] = photo[HEAD_REGIONS[name]].mean()
    return photo


def _draw_random_shape(image: FloatArray, radius: float, gray: float, rng: Generator) -> None:
    center = tuple(rng.uniform(0, SIDE_PX, 2))
    angle_deg = rng.uniform(0, 180) if rng.random() < 0.5 else rng.normal(0, 3)
    box = (center, tuple(2 * radius * np.exp(rng.normal(0, 0.5, 2))), angle_deg)
    _fill_rotated_box(image, box, rng.random() < 0.5, gray)


def _fill_rotated_box(
    image: FloatArray, box: cv2.typing.RotatedRect, is_round: bool, gray: float
) -> None:
    if is_round:
        cv2.ellipse(image, box, gray, -1)
    else:
        cv2.fillConvexPoly(image, cv2.boxPoints(box).astype(np.int32), gray)


def _add_shading_and_texture(drawing: FloatArray, rng: Generator) -> FloatArray:
    """Add smooth shading, photographic texture and blur."""
    shaded = drawing * np.exp(rng.uniform(0, 0.3) * generate_smooth_noise(drawing.shape, 12, rng))
    return apply_gaussian_blur(
        shaded + rng.uniform(0, 0.3) * (render_photo_crop(rng) - 128), rng.uniform(0.5, 2)
    )
