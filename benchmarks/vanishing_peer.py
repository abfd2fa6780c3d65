"""lu-vp-detect on photos: FOCAL CX CY PHOTO... It prints the seconds and directions of each."""

import json
import sys
import time
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import cv2
from lu_vp_detect import VPDetection


def main() -> None:
    focal, x, y = map(float, sys.argv[1:4])
    lsd = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE)  # as the peer sets it

    def detect_with_opencv4_shape(gray: Any) -> list[Any]:
        return [lsd.detect(gray)[0].reshape(-1, 1, 4)]

    detector = SimpleNamespace(detect=detect_with_opencv4_shape)
    with patch("cv2.createLineSegmentDetector", return_value=detector):
        for path in sys.argv[4:]:
            peer = VPDetection(principal_point=(x, y), focal_length=focal, seed=0)
            gray = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
            start_time = time.perf_counter()
            directions = peer.find_vps(gray)
            print(json.dumps([time.perf_counter() - start_time, directions.tolist()]))


if __name__ == "__main__":
    main()
