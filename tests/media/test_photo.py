import io
import struct
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps
from skimage.data import astronaut

from visionsub.errors import InputError, ParameterError
from visionsub.media import read_photo, write_image

RGB = astronaut()[::4, ::4][:96].copy()
GRAY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
Tag = ExifTags.Base


def compute_mean_error(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).mean()


def make_exif(orientation=1, **lens_tags):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    if lens_tags:
        exif[ExifTags.IFD.Exif] = {Tag[name]: value for name, value in lens_tags.items()}
    return exif


def make_stored_pixels(orientation):
    """Return the pixels that a camera would store for RGB under this orientation."""
    image = Image.fromarray(RGB)
    image.getexif()[Tag.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    return np.asarray(ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    path = tmp_path / f"photo.{suffix}"
    Image.fromarray(make_stored_pixels(orientation)).save(
        path, exif=make_exif(orientation), quality=95
    )
    assert compute_mean_error(read_photo(path).pixels, RGB) < 5
    downscaled = read_photo(path, grey=True, max_side=32)
    assert downscaled.size == (128, 96)
    assert (
        compute_mean_error(
            downscaled.pixels, cv2.resize(GRAY, (32, 24), interpolation=cv2.INTER_AREA)
        )
        < 3
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_of_16_bit_color_tiff_is_applied(tmp_path, orientation):
    samples = make_stored_pixels(orientation).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", samples, extratags=[(274, "H", 1, orientation)])
    assert compute_mean_error(read_photo(tmp_path / "a.tif").pixels, RGB) == 0


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "BMP"), ("P", "gif"), ("P", "png"), ("CMYK", "jpg"), ("CMYK", "tif"), ("L", "pgm")],
)
def test_color_modes_convert_to_grayscale(tmp_path, mode, suffix):
    image = Image.fromarray(RGB)
    (image.quantize() if mode == "P" else image.convert(mode)).save(tmp_path / f"é 写.{suffix}")
    assert compute_mean_error(read_photo(tmp_path / f"é 写.{suffix}", grey=True).pixels, GRAY) < 5


@pytest.mark.parametrize("image", [RGB, GRAY], ids=["rgb", "gray"])
@pytest.mark.parametrize(
    ("dtype", "white_level", "suffix"),
    [
        *[
            (np.uint16, white_level, suffix)
            for white_level in (65535, 4095)
            for suffix in ("png", "tif")
        ],
        *[
            (dtype, white_level, "tif")
            for dtype in (np.float32, np.float64)
            for white_level in (1, 255)
        ],
    ],
)
@pytest.mark.filterwarnings("ignore:16-bit images with no color profile")
def test_high_bit_depth_images_equal_the_8_bit_original(
    tmp_path, image, dtype, white_level, suffix
):
    samples = (image * (white_level / 255)).astype(dtype)
    path = tmp_path / f"samples.{suffix}"
    cv2.imwrite(str(path), samples if samples.ndim == 2 else samples[..., ::-1])
    for source in (path, samples):
        assert compute_mean_error(read_photo(source, grey=image.ndim == 2).pixels, image) == 0


def test_alpha_is_composited_over_white(tmp_path):
    rgba = np.dstack([RGB, np.full(GRAY.shape, 255, np.uint8)])
    rgba[:10, :, 3] = 0
    Image.fromarray(rgba).save(tmp_path / "a.png")
    for source in (tmp_path / "a.png", rgba, rgba / 255):
        pixels = read_photo(source).pixels
        assert (pixels[:10] == 255).all()
        assert (pixels[10:] == RGB[10:]).all()


def test_read_only_strided_array_is_read_and_not_modified():
    original = RGB.astype(np.float32) / 255
    view = original[::-1, ::2]
    view.flags.writeable = False
    assert compute_mean_error(read_photo(view).pixels, RGB[::-1, ::2]) == 0
    assert (original == RGB.astype(np.float32) / 255).all()


@pytest.mark.parametrize(
    "array",
    [
        np.zeros(5),
        np.zeros((0, 4)),
        np.zeros((3, 9, 9)),
        np.full((4, 4), np.nan),
        [["a"]],
        [[1], [2, 3]],
    ],
)
def test_malformed_arrays_raise_input_error(array):
    with pytest.raises(InputError, match="image array"):
        read_photo(array)


def test_points_map_between_downscaled_and_full_size():
    photo = read_photo(RGB, max_side=32)
    assert np.allclose(photo.to_full_size([0, 0]), [1.5, 1.5])
    assert np.allclose(photo.from_full_size(photo.to_full_size([[3, 7]])), [[3, 7]])


@pytest.mark.parametrize(("shape", "expected_shape"), [((2, 9000), (1, 640)), ((1, 1), (1, 1))])
def test_extreme_shapes_keep_at_least_one_pixel_per_side(tmp_path, shape, expected_shape):
    Image.fromarray(np.zeros(shape, np.uint8)).save(tmp_path / "a.jpg")
    assert read_photo(tmp_path / "a.jpg", grey=True, max_side=640).pixels.shape == expected_shape


@pytest.mark.parametrize(
    "lens_tags",
    [
        {"FocalLengthIn35mmFilm": 50},
        {
            "FocalLength": 25.0,  # on a sensor of 18 × 12 mm
            "FocalPlaneXResolution": 2000.0,
            "FocalPlaneResolutionUnit": 3,
            "ExifImageWidth": 3600,
            "ExifImageHeight": 2400,
        },
    ],
)
def test_focal_length_is_invariant_to_orientation_and_downscaling(tmp_path, lens_tags):
    Image.new("RGB", (360, 240)).save(tmp_path / "a.jpg", exif=make_exif(6, **lens_tags))
    assert read_photo(tmp_path / "a.jpg", max_side=100).focal_px == pytest.approx(500)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(6, 80), st.binary(min_size=1, max_size=8))
def test_corrupt_exif_does_not_prevent_decoding(tmp_path_factory, offset, noise):
    block = bytearray(make_exif(FocalLengthIn35mmFilm=28, FocalLength=4.2).tobytes())
    block[offset : offset + len(noise)] = noise
    path = tmp_path_factory.getbasetemp() / "exif.jpg"
    Image.fromarray(RGB).save(path, exif=bytes(block))
    assert sorted(read_photo(path).size) == [96, 128]


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP"]), st.floats(0, 0.9))
def test_truncated_files_raise_a_one_line_error(tmp_path_factory, image_format, fraction):
    encoded = io.BytesIO()
    Image.fromarray(RGB).save(encoded, image_format)
    path = tmp_path_factory.getbasetemp() / "truncated.jpg"
    path.write_bytes(encoded.getvalue()[: int(fraction * encoded.tell())])
    with pytest.raises(InputError, match=r"^.*truncated\.jpg is (empty|truncated|not an image).*$"):
        read_photo(path)


def test_format_is_identified_by_content(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", "PNG")
    assert compute_mean_error(read_photo(tmp_path / "a.jpg").pixels, RGB) == 0


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_000, 100_000])
def test_pixel_limit_is_checked_from_the_header(tmp_path, side):
    def make_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = make_chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + make_chunk(b"IDAT"))
    with pytest.raises(InputError, match="limit of 270 megapixels"):
        read_photo(tmp_path / "a.png")


def test_heic_requires_its_extra(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(RGB)).save(
        tmp_path / "a.HEIC", quality=95
    )
    assert compute_mean_error(read_photo(tmp_path / "a.HEIC").pixels, RGB) < 5
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match="extra `heic`"):
        read_photo(tmp_path / "a.HEIC")


def test_write_image_keeps_the_icc_profile_and_omits_exif(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGB).save(tmp_path / "a.jpg", icc_profile=profile, exif=make_exif(3))
    photo = read_photo(tmp_path / "a.jpg")
    write_image(tmp_path / "b.jpg", photo.pixels, photo.icc_profile)
    with Image.open(tmp_path / "b.jpg") as written:
        assert written.info["icc_profile"] == profile
        assert not written.getexif()


def test_real_images_agree_in_all_orientations(data):
    first, *others = (read_photo(path, max_side=300) for path in sorted(data.glob("formats/Land*")))
    assert max(compute_mean_error(other.pixels, first.pixels) for other in others) < 3


@pytest.mark.filterwarnings("ignore:16-bit images with no color profile")
def test_12_bit_color_is_preserved_in_bigtiff_and_ppm(tmp_path):
    samples = RGB.astype(np.uint16) * 16
    tifffile.imwrite(tmp_path / "a.tif", samples, bigtiff=True)
    cv2.imwrite(str(tmp_path / "a.ppm"), samples[..., ::-1])
    assert compute_mean_error(read_photo(tmp_path / "a.tif").pixels, RGB) < 1
    assert compute_mean_error(read_photo(tmp_path / "a.ppm").pixels, RGB) < 1


def test_16_bit_min_is_white_tiff_is_inverted(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ~(GRAY * np.uint16(257)), photometric="miniswhite")
    assert compute_mean_error(read_photo(tmp_path / "a.tif", grey=True).pixels, GRAY) == 0


def test_planar_16_bit_color_tiff_is_read(tmp_path):
    planes = RGB.transpose(2, 0, 1) * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate")
    assert compute_mean_error(read_photo(tmp_path / "a.tif").pixels, RGB) == 0


def test_truncated_float_tiff_logs_nothing(tmp_path, capfd):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, RGB.astype(np.float32), photometric="rgb")
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(InputError, match="truncated"):
        read_photo(path)
    assert not capfd.readouterr().err


def test_copying_in_strips_preserves_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("visionsub.media.image_decoder.STRIP_PIXELS", 1000)
    write_image(tmp_path / "a.png", RGB)
    assert compute_mean_error(read_photo(tmp_path / "a.png").pixels, RGB) == 0


@pytest.mark.parametrize(
    "make_source", [bytes, bytearray, io.BytesIO, lambda data: Image.open(io.BytesIO(data))]
)
def test_in_memory_sources_equal_the_file_and_can_be_read_twice(tmp_path, make_source):
    path = tmp_path / "a.jpg"
    Image.fromarray(RGB).save(path, exif=make_exif(6, FocalLengthIn35mmFilm=28))
    expected, source = read_photo(path), make_source(path.read_bytes())
    assert read_photo(source, grey=True, max_side=16).pixels.shape == (16, 12)
    photo = read_photo(source)
    assert np.array_equal(photo.pixels, expected.pixels)
    assert (photo.size, photo.focal_px) == (expected.size, expected.focal_px)


def test_photo_source_keeps_its_full_size_and_metadata(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=make_exif(FocalLengthIn35mmFilm=28))
    original = read_photo(tmp_path / "a.jpg")
    downscaled = read_photo(original, grey=True, max_side=32)
    assert repr(downscaled) == "Photo(size=(128, 96), pixels=<array (24, 32)>)"
    assert downscaled.focal_px == original.focal_px
    assert read_photo(downscaled).pixels.shape == RGB.shape


@pytest.mark.parametrize(
    ("source", "message"),
    [(None, "type NoneType"), (7, "type int"), (io.StringIO(), "text mode"), (b"", "not an image")],
)
def test_unsupported_sources_raise_input_error(source, message):
    with pytest.raises(InputError, match=message):
        read_photo(source)


def test_closed_file_raises_input_error(tmp_path):
    write_image(tmp_path / "a.png", RGB)
    with (tmp_path / "a.png").open("rb") as file:
        assert np.array_equal(read_photo(file).pixels, RGB)
    with pytest.raises(InputError, match=r"cannot read .*a\.png"):
        read_photo(file)


def test_concurrent_decoding_changes_no_global_state(tmp_path, monkeypatch):
    write_image(tmp_path / "a.jpg", RGB)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as executor:
        sizes = {photo.size for photo in executor.map(read_photo, [tmp_path / "a.jpg"] * 40)}
    assert sizes == {(128, 96)}
    assert (Image.MAX_IMAGE_PIXELS, warnings.filters) == (100, filters)


@pytest.mark.parametrize("pixels", [RGB, GRAY, np.dstack([RGB, GRAY])], ids=["rgb", "gray", "rgba"])
def test_write_image_is_lossless_in_png(tmp_path, pixels):
    write_image(str(tmp_path / "new" / "a.PNG"), pixels)
    with Image.open(tmp_path / "new" / "a.PNG") as written:
        assert np.array_equal(written, pixels)


@pytest.mark.parametrize("pixels", [RGB / 255, np.dstack([RGB, np.full_like(GRAY, 255)])])
def test_write_image_converts_float_and_rgba_for_jpeg(tmp_path, pixels):
    write_image(tmp_path / "a.jpg", pixels)
    assert compute_mean_error(read_photo(tmp_path / "a.jpg").pixels, RGB) < 5


def test_write_image_rejects_invalid_arguments_and_creates_no_file(tmp_path):
    with pytest.raises(ParameterError, match=r"suffix='\.xyz'"):
        write_image(tmp_path / "a.xyz", RGB)
    with pytest.raises(ParameterError, match="path has type ndarray"):
        write_image(RGB, tmp_path / "a.png")
    with pytest.raises(InputError, match="pixels has shape"):
        write_image(tmp_path / "a.png", None)
    assert not list(tmp_path.iterdir())
