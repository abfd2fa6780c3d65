"""Background subtraction as OpenCV's users run it: python -m benchmarks.motion_opencv VIDEO

It imports only OpenCV and NumPy, so that its start-up time is that of a user's script.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

SUBTRACTORS = {"MOG2": cv2.createBackgroundSubtractorMOG2, "KNN": cv2.createBackgroundSubtractorKNN}
OPENING, CLOSING = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 9))
MIN_AREA_FRACTION = 0.0005  # of the frame


def subtract_background(
    images: Iterable[Any], name: str = "MOG2", max_side: int | None = None
) -> Iterator[tuple[Any, list[list[float]]]]:
    """Yield each frame's mask, without shadows and cleaned up, and its full-size boxes."""
    subtractor = SUBTRACTORS[name]()
    for image in images:
        scale = 1 if max_side is None else min(1, max_side / max(image.shape))
        if scale < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        mask = cv2.threshold(subtractor.apply(image), 200, 255, cv2.THRESH_BINARY)[1]
        mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, OPENING)
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, CLOSING)
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        large = [c for c in contours if cv2.contourArea(c) >= MIN_AREA_FRACTION * mask.size]
        yield mask, [np.divide(cv2.boundingRect(contour), scale).tolist() for contour in large]


def read_images(path: str) -> Iterator[Any]:
    capture = cv2.VideoCapture(path)
    while (result := capture.read())[0]:
        yield result[1]


if __name__ == "__main__":
    path, name, max_side = [*sys.argv[1:], *["MOG2", "0"][len(sys.argv) - 2 :]]
    results = subtract_background(read_images(path), name, int(max_side) or None)
    print(json.dumps([boxes for _, boxes in results]))
