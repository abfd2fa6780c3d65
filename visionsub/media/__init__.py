"""Images, video files, frame directories and cameras, read as upright grayscale or RGB arrays."""

import lazy_loader

from visionsub.errors import UnavailableError

try:
    import cv2  # noqa: F401  On Linux, OpenCV's windows hang if PyAV was loaded first.
except ImportError as error:
    raise UnavailableError(
        f"OpenCV does not load ({error}); on Debian or Ubuntu, install libgl1 and libglib2.0-0"
    ) from error

# The names in __init__.pyi are imported on first use, so that reading an image does not load PyAV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
