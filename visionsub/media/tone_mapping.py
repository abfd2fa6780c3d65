"""Tone mapping of HDR video to 8-bit BT.709, with two lookup tables and a gamut matrix.

FFmpeg's scaler can do this too, but spends seconds on its 3D table for each video.

References
----------
ITU-R BT.2100 (PQ and HLG), BT.2087 (primaries) and BT.2408 (reference white).
"""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from visionsub.arrays import FloatArray, ImageArray

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
REFERENCE_WHITE_NITS = 203
PQ_PEAK_NITS = 10_000
HLG_PEAK_NITS, HLG_SYSTEM_GAMMA = 1000, 1.2  # of the reference display
KNEE = 0.6  # of reference white; skin tones lie below it and stay unchanged
DISPLAY_GAMMA = 2.4  # BT.1886
MAX_CODE = 2**16 - 1
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


def apply_tone_mapping(rgb: NDArray[np.uint16], transfer: int, primaries: int) -> ImageArray:
    """Convert 16-bit RGB with a transfer function in `HDR_TRANSFERS` to 8-bit RGB."""
    linear = cv2.LUT(rgb, _build_decoding_table(transfer))
    if primaries in (ColorPrimaries.BT2020, ColorPrimaries.UNSPECIFIED):
        linear = cv2.transform(linear, BT2020_TO_BT709)  # saturates colors outside the gamut
    return np.asarray(cv2.LUT(linear, _build_encoding_table()), np.uint8)


@cache
def _build_decoding_table(transfer: int) -> NDArray[np.uint16]:
    """Map each code to linear light, compressed above `KNEE` by Reinhard's curve."""
    decode = _decode_pq if transfer == ColorTrc.SMPTE2084 else _decode_hlg
    light = decode(np.linspace(0, 1, MAX_CODE + 1)) / REFERENCE_WHITE_NITS
    excess = np.maximum(light - KNEE, 0)
    compressed = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))
    return np.asarray(np.rint(MAX_CODE * compressed), np.uint16)


@cache
def _build_encoding_table() -> ImageArray:
    signal = np.linspace(0, 1, MAX_CODE + 1) ** (1 / DISPLAY_GAMMA)
    return np.asarray(np.rint(255 * signal), np.uint8)


def _decode_pq(signal: FloatArray) -> FloatArray:
    """The PQ EOTF, in nits."""
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    return np.asarray(PQ_PEAK_NITS * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1))


def _decode_hlg(signal: FloatArray) -> FloatArray:
    """The HLG EOTF, in nits, with the system gamma applied to each channel."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return np.asarray(HLG_PEAK_NITS * scene**HLG_SYSTEM_GAMMA)
