"""The size and orientation of an image as its file stores it."""

from pathlib import Path

from visionsub.media.image_decoder import decode_image
from visionsub.media.image_ops import Size, compute_oriented_size
from visionsub.media.inputs import make_read_error

DECODE_SIDE_PX = 64  # only the metadata is needed


def read_stored_geometry(path: Path) -> tuple[Size, int]:
    """Return the size before any rotation, and the EXIF orientation from 1 to 8."""
    try:
        with path.open("rb") as file:
            image = decode_image(file, str(path), grey=True, max_side=DECODE_SIDE_PX)
        # The TIFF and HEIF decoders may apply the orientation themselves, and then report none.
        if image.format == "TIFF":
            stored_orientation = _read_tiff_orientation(path)
        elif image.format == "HEIF":
            stored_orientation = _read_heif_orientation(path)
        else:
            return image.size, image.exif.orientation
    except OSError as error:
        raise make_read_error(path, error) from error
    orientation = int(stored_orientation) if stored_orientation in range(1, 9) else 1
    upright_size = compute_oriented_size(image.size, image.exif.orientation)
    return compute_oriented_size(upright_size, orientation), orientation


def _read_tiff_orientation(path: Path) -> int:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        orientation: int = tiff.pages.first.tags.valueof("Orientation", 1)
    return orientation


def _read_heif_orientation(path: Path) -> int:
    from pillow_heif import HeifImageFile

    with path.open("rb") as file:
        image = HeifImageFile(file)  # type: ignore[no-untyped-call]
    return image.info.get("original_orientation") or 1
