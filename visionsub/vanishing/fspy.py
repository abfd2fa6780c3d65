"""Export to the project format of fSpy, which Blender imports as a camera and background.

In fSpy the camera looks down −Z with Y up. Points of the image plane start from the center, with y
up and the long side spanning [−1, 1]; control points run from 0 to 1 across the image.
"""

import json
import math
import struct
from typing import Any

import numpy as np

from visionsub.arrays import FloatArray
from visionsub.errors import InputError
from visionsub.media.image_ops import Size
from visionsub.media.photo import ImageSource, encode_image, read_photo
from visionsub.vanishing.homography import transform_points
from visionsub.vanishing.perspective import Perspective, check_perspective
from visionsub.vanishing.rectification.warp import Warp

FILE_VERSION = 1
CAMERA_TO_FSPY_AXES = np.diag([1.0, -1.0, -1.0])  # from our camera's axes to fSpy's
RELATIVE_ORIGIN = (0.5, 0.9)  # of the world, low in the image so that it is on the ground
ORIGIN_DEPTH = 10.0  # fSpy's default without a reference distance
RELATIVE_HANDLE_LENGTH = 0.2  # of the image's long side
MIN_DEPTH = 1e-7  # fSpy has no points at infinity


def fspy_project(source: ImageSource, perspective: Perspective) -> bytes:
    """Encode an image and its camera as an fSpy project, which Blender's add-on imports.

    Parameters
    ----------
    source : path, array, Photo, bytes or file object
        The image. It is embedded upright and undistorted, as a JPEG without EXIF.
    perspective : Perspective
        The result of `detect` for this image.

    Returns
    -------
    bytes
        The content of a .fspy file.

    Raises
    ------
    InputError
        If `perspective.camera` has no focal length or no rotation.
    """
    check_perspective(perspective)
    state = json.dumps(build_fspy_state(perspective)).encode()
    photo = read_photo(source)
    check_perspective(perspective, photo.size)
    pixels, camera = photo.pixels, perspective.camera
    if camera is not None and camera.distortion:  # Blender's camera is a pinhole
        pixels = Warp(camera, np.eye(3), camera.size, turn_deg=0).render_preview(photo)
    image = encode_image(pixels, ".jpg", photo.icc_profile)
    return struct.pack("<4sIII", b"fspy", FILE_VERSION, len(state), len(image)) + state + image


def build_fspy_state(perspective: Perspective) -> dict[str, Any]:
    """Return the project's JSON: the camera, and control points from which fSpy recomputes it."""
    camera = perspective.camera
    if camera is None or camera.rotation is None or camera.intrinsics is None:
        if camera is not None and camera.may_be_sideways:
            raise InputError("an fSpy project needs the up direction, which is ambiguous; give it")
        if camera is not None and camera.roll_deg is not None and camera.focal_px is None:
            raise InputError(
                "an fSpy project needs the focal length, which is undetermined; give it"
            )
        raise InputError("an fSpy project needs lines along two orthogonal directions")
    size, forward = perspective.size, camera.rotation[2]
    axes = camera.rotation * np.where(forward < 0, -1, 1)
    axes[2] = np.maximum(axes[2], MIN_DEPTH)
    points = transform_points(camera.intrinsics, (axes[:2] / axes[2]).T)
    axis_names = [
        f"{x}{'Negative' if z < 0 else 'Positive'}" for x, z in zip("xyz", forward, strict=True)
    ]
    nearest_axes = np.argsort(-axes[2])[:2]  # they constrain the focal length best
    return _build_settings(axis_names[nearest_axes[0]], axis_names[nearest_axes[1]]) | {
        **_build_control_points(
            points[[*nearest_axes, 3 - nearest_axes.sum()]], camera.intrinsics[:2, 2], size
        ),
        "cameraParameters": _build_camera_parameters(camera.intrinsics, camera.rotation, size)
        | {
            "vanishingPoints": [_point_to_dict(_to_image_plane(point, size)) for point in points],
            "vanishingPointAxes": axis_names,
        },
    }


def _build_camera_parameters(
    intrinsics: FloatArray, rotation: FloatArray, size: Size
) -> dict[str, Any]:
    relative_focal = 2 * intrinsics[0, 0] / max(size)
    origin = np.linalg.solve(intrinsics, np.append(np.multiply(RELATIVE_ORIGIN, size) - 0.5, 1))
    view = np.eye(4)
    view[:3] = CAMERA_TO_FSPY_AXES @ np.column_stack([rotation, ORIGIN_DEPTH * origin])
    return {
        "principalPoint": _point_to_dict(_to_image_plane(intrinsics[:2, 2], size)),
        "viewTransform": {"rows": view.tolist()},
        "cameraTransform": {"rows": np.linalg.inv(view).tolist()},
        "horizontalFieldOfView": 2 * math.atan(1 / relative_focal),  # always of the long side
        "verticalFieldOfView": 2 * math.atan(size[1] / size[0] / relative_focal),
        "relativeFocalLength": relative_focal,
        "imageWidth": size[0],
        "imageHeight": size[1],
    }


def _build_control_points(
    points: FloatArray, principal_point: FloatArray, size: Size
) -> dict[str, Any]:
    first, second, third = ({"lineSegments": _build_handles(point, size)} for point in points)
    return {
        "controlPointsStateBase": {
            "principalPoint": _point_to_dict((principal_point + 0.5) / size),
            "origin": _point_to_dict(np.array(RELATIVE_ORIGIN)),
            "referenceDistanceAnchor": _point_to_dict(np.array(RELATIVE_ORIGIN)),
            "referenceDistanceHandleOffsets": [0.05, 0.2],
            "firstVanishingPoint": first,
        },
        "controlPointsState1VP": {
            "horizon": {"0": {"x": 0.2, "y": 0.5}, "1": {"x": 0.8, "y": 0.5}}
        },
        "controlPointsState2VP": {"secondVanishingPoint": second, "thirdVanishingPoint": third},
    }


def _build_handles(point: FloatArray, size: Size) -> list[list[dict[str, float]]]:
    """Return two segments that point at `point`, on either side of the image center."""
    center = np.divide(size, 2)
    angle = math.atan2(*(point - center))
    offset = min(size) / 4 * np.array([math.cos(angle), -math.sin(angle)])
    handles = []
    for start in (center + offset, center - offset):
        end = start + (point - start) * min(
            0.8, RELATIVE_HANDLE_LENGTH * max(size) / math.dist(point, start)
        )
        handles.append([_point_to_dict((start + 0.5) / size), _point_to_dict((end + 0.5) / size)])
    return handles


def _build_settings(first_axis: str, second_axis: str) -> dict[str, Any]:
    return {
        "globalSettings": {
            "calibrationMode": "TwoVanishingPoints",
            "imageOpacity": 1,
            "overlay3DGuide": "None",
        },
        "calibrationSettingsBase": {
            "referenceDistanceAxis": None,
            "referenceDistance": 1,
            "referenceDistanceUnit": "Meters",
            "cameraData": {"presetId": None, "customSensorWidth": 36, "customSensorHeight": 24},
            "firstVanishingPointAxis": first_axis,
            "secondVanishingPointAxis": second_axis,
        },
        "calibrationSettings1VP": {
            "principalPointMode": "Default",
            "upAxis": "zPositive",
            "horizonMode": "Manual",
            "absoluteFocalLength": 24,
        },
        "calibrationSettings2VP": {"principalPointMode": "Manual", "quadModeEnabled": False},
        "resultDisplaySettings": {
            "orientationFormat": "AxisAngleDegrees",
            "principalPointFormat": "Absolute",
            "fieldOfViewFormat": "Degrees",
            "displayAbsoluteFocalLength": False,
        },
    }


def _to_image_plane(pixel: FloatArray, size: Size) -> FloatArray:
    return np.asarray((2 * pixel + 1 - size) / max(size) * (1, -1))


def _point_to_dict(point: FloatArray) -> dict[str, float]:
    return {"x": float(point[0]), "y": float(point[1])}
