"""The size limits of requests. docs/web.md states them."""

MAX_JSON_BYTES = 16 * 10**6  # the ids of 200,000 faces
MAX_UPLOAD_BYTES = 8 * 10**9  # larger files are copied into the served directory instead
MAX_FRAME_SIDE_PX = 1280  # the page downscales the webcam's frames to less
FRAME_HEADER_BYTES = 4
MAX_FRAME_BYTES = FRAME_HEADER_BYTES + 4 * MAX_FRAME_SIDE_PX**2
