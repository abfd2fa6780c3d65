"""The tracker's CPU time on an empty room: still, and with one small lamp that blinks.

Run as `python -m benchmarks.faces_idle`.
"""

import time
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from skimage import data

from benchmarks.harness import print_table
from visionsub.arrays import ImageArray
from visionsub.faces import FaceTracker, Gallery
from visionsub.media.image_ops import Size, resize_image

FPS, DURATION_S = 30, 6
SIZES = ((640, 480), (1280, 720))
BLINK_RATES_HZ = (2, 15)  # the second toggles in every frame
LAMP_RADIUS_WIDTHS = 0.015
NOISE_STD = 2.0  # gray levels


def measure_cpu_share(room: ImageArray, blink_rate_hz: float) -> float:
    """Return the CPU seconds per second of video."""
    height, width = room.shape[:2]
    center, radius = (width // 5, height // 5), round(LAMP_RADIUS_WIDTHS * width)
    scenes = room, cv2.circle(room.copy(), center, radius, (255, 255, 255), cv2.FILLED)
    noises = np.random.default_rng(0).normal(0, NOISE_STD, (3, *room.shape))
    images = [
        [(scene + noise).clip(0, 255).astype(np.uint8) for noise in noises] for scene in scenes
    ]
    tracker = FaceTracker(Gallery(":memory:").roster())
    tracker.update(room, -1)  # loads the weights
    start_time = time.process_time()
    for index in range(FPS * DURATION_S):
        is_lit = 2 * blink_rate_hz * index // FPS % 2
        tracker.update(images[int(is_lit)][index % len(noises)], index / FPS)
    return (time.process_time() - start_time) / DURATION_S


def measure_rooms(sizes: Sequence[Size]) -> Iterator[Sequence[object]]:
    for size in sizes:
        room = resize_image(data.coffee(), size)
        still_share = measure_cpu_share(room, 0)
        for rate_hz in BLINK_RATES_HZ:
            share = measure_cpu_share(room, rate_hz)
            yield f"{size[0]}×{size[1]}", rate_hz, still_share, share, share / still_share


if __name__ == "__main__":
    print_table(["Frame", "Blinks/s", "Cores, still", "Cores, lamp", "Ratio"], measure_rooms(SIZES))
