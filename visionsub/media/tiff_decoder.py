"""The TIFF files that Pillow misreads: several pages, camera raw data and high bit depths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from visionsub.errors import InputError
from visionsub.media.image_ops import check_image_size
from visionsub.media.inputs import make_raw_error

MIN_PAGE_AREA_FRACTION = 1 / 3  # of the first page; thumbnails and pyramid levels are smaller
MAX_INSPECTED_PAGE_COUNT = 32
CHANNEL_COUNTS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}  # without alpha
ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
MAX_SAMPLES_PER_PIXEL = 8


def get_only_page(tiff: TiffFile, name: str) -> TiffPage:
    """Return the first page, or raise `InputError` about `name` unless that is the whole image."""
    first = tiff.pages.first
    check_image_size((first.imagewidth, first.imagelength), name)
    if tiff.is_dng or (first.is_reduced and first.subifds):
        raise make_raw_error(name)
    min_area = MIN_PAGE_AREA_FRACTION * first.imagewidth * first.imagelength
    for page in (frame.aspage() for frame in tiff.pages[1:MAX_INSPECTED_PAGE_COUNT]):
        if not (page.is_reduced or page.is_mask) and page.imagewidth * page.imagelength >= min_area:
            raise InputError(f"{name} has {len(tiff.pages)} pages; save each as a file of its own")
    return first


def has_high_bit_depth(page: TiffPage) -> bool:
    """Return whether Pillow would drop bits of the page, or lacks a mode for its samples."""
    if page.dtype is None or page.dtype.itemsize == 1 or page.photometric not in CHANNEL_COUNTS:
        return False
    return page.samplesperpixel > 1 or page.dtype.name in ("float16", "float64", "uint32")


def read_page_samples(page: TiffPage, name: str) -> NDArray[Any] | None:
    """Return the stored samples with straight alpha, or None if tifffile lacks the page's codec."""
    data_end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0)
    if data_end > page.parent.filehandle.size:
        raise OSError("the pixel data extends past the end of the file")
    if page.samplesperpixel > MAX_SAMPLES_PER_PIXEL or page.imagedepth > 1:
        raise InputError(f"{name} has samples of shape {page.shape}; save it as grayscale or RGB")
    is_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    if page.compression not in TIFF.DECOMPRESSORS or page.predictor not in TIFF.UNPREDICTORS:
        if is_planar:  # OpenCV would misread it
            raise InputError(f"{name} stores compressed color as planes; save it interleaved")
        return None
    samples = np.moveaxis(page.asarray(), 0, -1) if is_planar else page.asarray()
    return _select_channels(np.atleast_3d(samples), page)


def _select_channels(samples: NDArray[Any], page: TiffPage) -> NDArray[Any]:
    color_count = CHANNEL_COUNTS[PHOTOMETRIC(page.photometric)]
    extra_sample = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    samples = samples[..., : color_count + (extra_sample in ALPHA_SAMPLES)]
    if extra_sample == EXTRASAMPLE.ASSOCALPHA:
        opaque = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
        color, alpha = samples[..., :-1], samples[..., -1:].astype(np.float32) / opaque
        straight = color / np.where(alpha > 0, alpha, 1)
        color[:] = straight if samples.dtype.kind == "f" else np.rint(straight).clip(0, opaque)
    return samples
