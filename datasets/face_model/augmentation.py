"""Data augmentation of studio portraits: shape, occlusion, lighting, pose and camera effects."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from clutter import apply_gaussian_blur, choose_item, generate_smooth_noise, simulate_camera
from numpy.random import Generator

from visionsub.arrays import FloatArray, ImageArray
from visionsub.faces.geometry import (
    ComplexArray,
    ImagePyramid,
    PatchGrid,
    fit_poses,
    to_complex,
    transform_points,
)

CANVAS = PatchGrid((160, 160), box_px=88, center=79.5 + 79.5j)
FLIPPED_LANDMARK_ORDER = [1, 0, 2, 4, 3]
FLOOD_FILL_TOLERANCE = (2,)  # gray levels between adjacent pixels of a uniform background
HEAD_DEPTH_WIDTHS = 0.5  # from the ears forward to the face
PITCH_STD_RAD = 0.16
DEFORMATION_STD_PX = 1.3
AFFINE_STD = 0.05  # of the stretch and the shear, which approximate a small head rotation
_Y, _X = np.indices(CANVAS.shape, np.float32)
_U, _V = (_X - CANVAS.center.real) / CANVAS.box_px, (_Y - CANVAS.center.imag) / CANVAS.box_px
_ELLIPSOID_DEPTH = apply_gaussian_blur(
    HEAD_DEPTH_WIDTHS * np.sqrt((1 - (_U / 0.52) ** 2 - np.abs((_V + 0.08) / 0.78) ** 3).clip(0)), 2
)


@dataclass(frozen=True, eq=False)
class HeadImage:
    """An aligned head on `CANVAS`, with its alpha mask and landmarks."""

    gray: FloatArray
    alpha: FloatArray  # 1 on the head, 0 on the background
    landmarks: ComplexArray

    def flip_horizontally(self) -> HeadImage:
        landmarks = CANVAS.shape[1] - 1 - self.landmarks[FLIPPED_LANDMARK_ORDER].conj()
        return HeadImage(self.gray[:, ::-1].copy(), self.alpha[:, ::-1].copy(), landmarks)


def normalize_portrait(gray: ImageArray, landmarks: FloatArray) -> HeadImage:
    """Align a portrait, and mask its background by a flood fill from the upper corners."""
    points = to_complex(landmarks)
    center, side = pose = fit_poses(points)
    background = np.zeros(np.add(gray.shape, 2), np.uint8)
    flags = cv2.FLOODFILL_MASK_ONLY | 4
    for corner in ((2, 2), (gray.shape[1] - 3, 2)):
        cv2.floodFill(
            gray.copy(), background, corner, 0, FLOOD_FILL_TOLERANCE, FLOOD_FILL_TOLERANCE, flags
        )
    foreground = np.pad(255 * (1 - background[2:-2, 2:-2]), 1)
    face, mask = (
        ImagePyramid(item).sample_patches(pose[None], CANVAS)[0] for item in (gray, foreground)
    )
    alpha = np.maximum(
        (2 * apply_gaussian_blur(mask / np.float32(255), 1.5) - 1).clip(0),
        _render_oval_mask(0.36, 0.5),
    )
    return HeadImage(
        face.astype(np.float32), alpha, transform_points((points - center) / side, CANVAS.pose)
    )


def normalize_photo_face(gray: ImageArray, landmarks: ComplexArray) -> HeadImage:
    """Align a face of an ordinary photo, whose background is kept."""
    center, side = pose = fit_poses(landmarks)
    face = ImagePyramid(gray).sample_patches(pose[None], CANVAS)[0].astype(np.float32)
    points = transform_points((landmarks - center) / side, CANVAS.pose)
    return HeadImage(face, np.ones_like(face), points)


def augment_portrait(
    view: HeadImage, yaw: float, background: ImageArray, severity: float, rng: Generator
) -> HeadImage:
    """Apply all augmentations. `severity` is 0 for a studio, and 1 at the limit of detection."""
    if rng.random() < 0.2:
        view = open_mouth(view, rng)
    view = rotate_head(
        apply_lighting(add_occluders(view, rng), severity, rng), yaw, rng.normal(0, PITCH_STD_RAD)
    )
    scene = composite_on_background(view, background, rng)
    return replace(scene, gray=simulate_camera(scene.gray, severity, rng).astype(np.float32))


def augment_photo_face(view: HeadImage, background: ImageArray, rng: Generator) -> HeadImage:
    """Stretch, shade and blur a face that already has a natural pose, light and background."""
    stretch, shear = rng.normal(0, AFFINE_STD, 2).tolist()
    u, v = CANVAS.box_px * _U, CANVAS.box_px * _V
    view = _warp_by_flow(view, stretch * u + shear * v, -stretch * v)
    if rng.random() < 0.3:
        view = add_occluders(view, rng)
    if rng.random() < 0.4:
        alpha = _render_oval_mask(rng.uniform(0.55, 0.8), rng.uniform(0.7, 1))
        view = composite_on_background(replace(view, alpha=alpha), background, rng)
    gain = np.exp(0.3 * rng.random() * generate_smooth_noise(CANVAS.shape, 6, rng))
    gray = simulate_camera(view.gray * gain, 0.8 * rng.random(), rng)
    return replace(view, gray=gray.astype(np.float32))


def deform_face(view: HeadImage, rng: Generator) -> HeadImage:
    """Synthesize a new identity by a smooth, bilaterally symmetric warp."""
    dx, dy = (DEFORMATION_STD_PX * generate_smooth_noise(CANVAS.shape, 7, rng) for _ in range(2))
    return _warp_by_flow(view, dx - dx[:, ::-1], dy + dy[:, ::-1])


def open_mouth(view: HeadImage, rng: Generator) -> HeadImage:
    """Lower the jaw, and darken the gap between the lips."""
    mouth, gap = (
        _to_face_frame(complex(view.landmarks[3:].mean())) + 0.015j,
        rng.uniform(0.03, 0.13),
    )
    jaw = np.clip((_V - mouth.imag) / gap, 0, 1) * np.exp(-(((_U - mouth.real) / 0.28) ** 2))
    view = _warp_by_flow(view, np.zeros_like(jaw), CANVAS.box_px * gap * jaw)
    opening = (
        2.5 * _render_gaussian(mouth + 0.5j * gap, rng.uniform(0.07, 0.15), 0.45 * gap) - 0.4
    ).clip(0, 1)
    return replace(view, gray=view.gray * (1 - rng.uniform(0.4, 0.9) * opening))


def add_occluders(view: HeadImage, rng: Generator) -> HeadImage:
    """Randomly add glasses, a beard, or hair over the forehead."""
    gray = view.gray.copy()
    for probability, render_mask in (
        (0.2, _render_glasses_mask),
        (0.1, _render_beard_mask),
        (0.2, _render_hair_mask),
    ):
        if rng.random() < probability:
            level = rng.uniform(10, 90) if rng.random() < 0.75 else rng.uniform(90, 230)
            occluder = level * np.exp(0.2 * generate_smooth_noise(CANVAS.shape, 50, rng))
            gray += rng.uniform(0.4, 1) * render_mask(view.landmarks, rng) * (occluder - gray)
    return replace(view, gray=gray)


def add_opaque_occluder(view: HeadImage, texture_source: ImageArray, rng: Generator) -> HeadImage:
    """Add sunglasses, a surgical mask, or a textured object that covers one side of the face."""
    texture = texture_source[: CANVAS.shape[0], : CANVAS.shape[1]].astype(np.float32)
    detail = texture - texture.mean()
    render_mask, occluder = choose_item(
        [
            (_render_sunglasses_mask, rng.uniform(5, 50) + 0.3 * detail),
            (_render_sunglasses_mask, rng.uniform(5, 50) + 0.1 * detail),
            (_render_lower_face_mask, rng.uniform(20, 250) + 0.2 * detail),
            (_render_object_mask, texture),
            (_render_object_mask, texture),
        ],
        rng,
    )
    mask = render_mask(view.landmarks, rng).astype(np.float32)
    return replace(view, gray=view.gray + mask * (np.asarray(occluder).clip(0) - view.gray))


def apply_lighting(view: HeadImage, severity: float, rng: Generator) -> HeadImage:
    """Apply Lambertian shading of a generic head by one light, usually from above."""
    depth = _compute_head_depth(view.landmarks) * CANVAS.box_px
    slope_y, slope_x = np.gradient(depth)
    x, y = (severity * rng.normal((0, -0.6), (1.3, 0.9))).tolist()
    cosine = (1 - x * slope_x - y * slope_y) / np.sqrt(
        (1 + slope_x**2 + slope_y**2) * (1 + x * x + y * y)
    )
    ambient = rng.uniform(0.1, 0.6)
    shading = (ambient + cosine.clip(0)) / (ambient + 0.8)
    gain = np.exp(0.2 * severity * generate_smooth_noise(CANVAS.shape, 8, rng))
    return replace(view, gray=view.gray * shading * gain)


def rotate_head(view: HeadImage, yaw: float, pitch: float) -> HeadImage:
    """Texture-map the image onto a generic head, and apply `pitch` and then `yaw`."""
    depth = CANVAS.box_px * (_compute_head_depth(view.landmarks) - HEAD_DEPTH_WIDTHS)
    depths = _sample_field(depth, view.landmarks)
    layers = cv2.merge([view.gray, view.alpha, depth])
    layers = _rotate_layers(cv2.transpose(layers), pitch)
    gray, alpha, _ = cv2.split(_rotate_layers(cv2.transpose(layers), yaw))
    offsets = view.landmarks - CANVAS.center
    x = offsets.real * np.cos(yaw) + depths * np.sin(yaw)
    y = offsets.imag * np.cos(pitch) + depths * np.sin(pitch)
    return HeadImage(np.asarray(gray), np.asarray(alpha), CANVAS.center + x + 1j * y)


def composite_on_background(view: HeadImage, background: ImageArray, rng: Generator) -> HeadImage:
    top, left = rng.integers(0, np.subtract(background.shape, CANVAS.shape))
    crop = background[top : top + CANVAS.shape[0], left : left + CANVAS.shape[1]].astype(np.float32)
    crop += rng.random() * (rng.uniform(0, 255) - crop)
    return replace(view, gray=crop + view.alpha * (view.gray - crop))


def isolate_head(gray: FloatArray, rng: Generator) -> FloatArray:
    """Make the surroundings uniform, as around a padded crop or an overexposed spotlit face."""
    width, height = rng.uniform((0.45, 0.55), (0.7, 0.85)).tolist()
    if rng.random() < 0.5:
        mask = _render_oval_mask(width, height + 0.1)
    else:
        mask = ((np.abs(_U) < width) & (np.abs(_V + 0.05) < height)).astype(np.float32)
    level = rng.uniform(0, 255 if rng.random() < 0.4 else 10)
    isolated = level + apply_gaussian_blur(mask, rng.uniform(0.5, 2.5)) * (gray - level)
    gain = 8 ** (rng.random() ** 2)
    return np.asarray(gain * isolated / (1 + (gain - 1) * isolated / 255), np.float32)


def erase_facial_features(view: HeadImage, texture_source: ImageArray, rng: Generator) -> HeadImage:
    """Replace the eyes, nose and mouth by texture: a hard negative with the outline of a head."""
    texture = texture_source[: CANVAS.shape[0], : CANVAS.shape[1]].astype(np.float32)
    skin = apply_gaussian_blur(view.gray, 12) + rng.random() * (texture - texture.mean())
    return replace(
        view, gray=view.gray + _render_oval_mask(0.44, 0.54) * (skin.clip(0) - view.gray)
    )


def _rotate_layers(layers: cv2.typing.MatLike, angle: float) -> FloatArray:
    """Rotate `layers`, whose last channel is depth, about the vertical axis.

    A running maximum along each row removes the self-occluded points.
    """
    if angle < 0:
        return np.asarray(cv2.flip(_rotate_layers(cv2.flip(layers, 1), -angle), 1))
    projected_x = CANVAS.box_px * _U * np.cos(angle) + layers[..., -1] * np.sin(angle)
    row_offsets = (
        4.0 * CANVAS.shape[1] * _Y.astype(float)
    )  # lets one interpolation invert every row
    projected_x = np.maximum.accumulate(projected_x, axis=1)
    target_x = np.clip(CANVAS.box_px * _U, projected_x[:, :1], projected_x[:, -1:])
    source = np.interp(target_x + row_offsets, (projected_x + row_offsets).ravel(), _X.ravel())
    return _remap_image(np.asarray(layers), source.astype(np.float32), _Y)


def _warp_by_flow(view: HeadImage, dx: FloatArray, dy: FloatArray) -> HeadImage:
    """Apply a small, smooth displacement field."""
    gray, alpha = (_remap_image(layer, _X - dx, _Y - dy) for layer in (view.gray, view.alpha))
    shifts = _sample_field(dx, view.landmarks) + 1j * _sample_field(dy, view.landmarks)
    return HeadImage(gray, alpha, view.landmarks + shifts)


def _sample_field(field: FloatArray, points: ComplexArray) -> FloatArray:
    return np.asarray(field[np.rint(points.imag).astype(int), np.rint(points.real).astype(int)])


def _to_face_frame(point: complex) -> complex:
    return complex(point - CANVAS.center) / CANVAS.box_px


def _compute_head_depth(landmarks: ComplexArray) -> FloatArray:
    """Return a depth map in box widths: an ellipsoid with a nose and two eye sockets."""
    left_eye, right_eye, nose = map(_to_face_frame, landmarks[:3])
    sockets = _render_gaussian(left_eye, 0.11, 0.07) + _render_gaussian(right_eye, 0.11, 0.07)
    ridge = 0.09 * _render_gaussian(nose - 0.01j, 0.075, 0.06) + 0.06 * _render_gaussian(
        nose - 0.12j, 0.06, 0.12
    )
    return np.asarray(_ELLIPSOID_DEPTH + ridge - 0.04 * sockets)


def _render_gaussian(center: complex, width: float, height: float) -> FloatArray:
    x_term = np.exp(-(((_U[:1] - center.real) / width) ** 2))
    return np.asarray(x_term * np.exp(-(((_V[:, :1] - center.imag) / height) ** 2)))


def _render_oval_mask(width: float, height: float) -> FloatArray:
    """Return a soft-edged oval that is taller above its center than below."""
    radius = np.hypot(_U / width, np.where(_V < 0, _V, 1.1 * _V) / height)
    return np.asarray(np.clip((1 - radius) * 14 + 0.5, 0, 1))


def _render_glasses_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    mask = np.zeros(CANVAS.shape, np.float32)
    width, height, thickness = (int(rng.integers(*span)) for span in ((14, 18), (8, 14), (1, 4)))
    tint = rng.random() ** 4
    left_eye, right_eye = ((round(eye.real), round(eye.imag) + 2) for eye in landmarks[:2])
    cv2.line(
        mask,
        (left_eye[0] - 26, left_eye[1] - 5),
        (right_eye[0] + 26, right_eye[1] - 5),
        1,
        thickness,
    )
    for eye in (left_eye, right_eye):
        cv2.ellipse(mask, eye, (width, height), 0, 0, 360, tint, -1)
        cv2.ellipse(mask, eye, (width, height), 0, 0, 360, 1, thickness)
    return apply_gaussian_blur(mask, 0.7)


def _render_sunglasses_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    width, height = rng.uniform((0.17, 0.11), (0.23, 0.18)).tolist()
    eyes = [_to_face_frame(eye) + 0.03j for eye in landmarks[:2]]
    lenses = np.maximum(*(_render_gaussian(eye, width, height) for eye in eyes))
    frame = _render_gaussian(sum(eyes) / 2 - 0.06j, 0.55, 0.03)
    return np.asarray((8 * np.maximum(lenses, frame) - 2.5).clip(0, rng.uniform(0.75, 1)))


def _render_lower_face_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    nose = _to_face_frame(landmarks[2])
    edge = nose.imag - rng.uniform(0.05, 0.18) + rng.uniform(0.1, 0.35) * np.abs(_U - nose.real)
    return np.asarray((50 * (_V - edge)).clip(0, 1) * _render_oval_mask(0.46, 0.64), np.float32)


def _render_object_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    center = _to_face_frame(complex(landmarks.mean())) + 0.6 * np.exp(2j * np.pi * rng.random())
    blob = _render_gaussian(complex(center), *rng.uniform(0.2, 0.5, 2).tolist())
    return np.asarray((20 * blob - 7).clip(0, 1))


def _render_beard_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    mouth = _to_face_frame(complex(landmarks[3:].mean()))
    density = _render_gaussian(mouth - 0.07j, 0.2, 0.04) + _render_gaussian(
        mouth + 0.2j, rng.uniform(0.1, 0.45), 0.14
    )
    return (1.3 * density).clip(0, 0.9)


def _render_hair_mask(landmarks: ComplexArray, rng: Generator) -> FloatArray:
    edge = landmarks[:2].imag.mean() - rng.uniform(6, 26) + rng.normal(0, 15) * _U
    hairline = edge + rng.uniform(0, 5) * generate_smooth_noise(CANVAS.shape, 24, rng)
    return np.asarray(np.clip((hairline - _Y) / 4, 0, 1), np.float32)


def _remap_image(image: FloatArray, x: FloatArray, y: FloatArray) -> FloatArray:
    moved = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.float32)
