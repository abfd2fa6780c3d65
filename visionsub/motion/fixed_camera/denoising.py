"""Trading resolution for sensitivity where sensor noise limits the detection, as at night."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from visionsub.motion.fixed_camera.subspace import measure_contrast, sample_pixels
from visionsub.motion.working_frame import WorkingFrame, select_evenly

NOISE_FRAMES, NOISE_STEP_FRAMES = 16, 3  # a codec repeats the noise of adjacent frames
MAX_RELATIVE_NOISE = 0.02  # of the contrast; above it, noise is the larger part of the tolerance
KERNEL_SIZE, SIGMA_PX = (5, 5), 1.0


def reduce_noise(frames: Sequence[WorkingFrame]) -> Sequence[WorkingFrame]:
    """Return `frames` with blurred planes if they are noisy, and unchanged otherwise."""
    if len(frames) < 2 or _measure_relative_noise(frames) <= MAX_RELATIVE_NOISE:
        return frames
    return list(map(_blur_frame, frames))


def _measure_relative_noise(frames: Sequence[WorkingFrame]) -> float:
    """Return the median difference of nearby frames, as a fraction of their contrast."""
    step = min(NOISE_STEP_FRAMES, len(frames) - 1)
    indices = select_evenly(range(len(frames) - step), NOISE_FRAMES)
    differences = np.array(
        [
            sample_pixels(frames[i + step].planes[0]) - sample_pixels(frames[i].planes[0])
            for i in indices
        ]
    )
    deviations = np.abs(differences - np.median(differences, axis=1, keepdims=True))
    return float(np.median(deviations)) / measure_contrast(frames[len(frames) // 2].planes[0])


def _blur_frame(frame: WorkingFrame) -> WorkingFrame:
    planes = [cv2.GaussianBlur(plane, KERNEL_SIZE, SIGMA_PX) for plane in frame.planes]
    return replace(frame, planes=np.array(planes))
