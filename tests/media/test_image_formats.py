"""Images as scanners, phones, editors and raw converters save them."""

import io
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from skimage.data import astronaut

from visionsub.errors import InputError, InputWarning
from visionsub.media import read_full_depth_image, read_photo
from visionsub.media.image_decoder import open_image_metadata

RGB = astronaut()[::4, ::4][:96].copy()
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
JPEG_OPTIONS = [{}, {"restart_marker_blocks": 2}, {"progressive": True}]


def encode_with_pillow(image_format, pixels=RGB, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **options)
    return file.getvalue()


def encode_tiff(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as tiff:
        for page in pages:
            tiff.write(page, **{"photometric": "rgb"} | options)
    return file.getvalue()


def make_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    return exif.tobytes()


def assert_equal_photos(photo, expected):
    assert np.abs(photo.pixels.astype(int) - expected.pixels).mean() < 0.5
    assert (photo.size, photo.focal_px) == (expected.size, expected.focal_px)
    assert photo.icc_profile == expected.icc_profile


@pytest.mark.parametrize(
    ("gain", "white_level", "profile"),
    [
        (0.2, 65500, None),
        (0.04, 65535, None),
        (0.04, 65280, None),
        (0.04, 65500, SRGB_PROFILE),
        (1, 16383, None),
    ],
    ids=["dark", "converted", "shifted", "profile", "14-bit"],
)
@pytest.mark.filterwarnings("ignore:16-bit images with no color profile")
def test_16_bit_image_keeps_its_exposure(gain, white_level, profile):
    expected = (RGB * gain).astype(np.uint8)
    samples = np.rint(expected * (white_level / 255)).astype(np.uint16)
    assert np.array_equal(read_photo(encode_tiff(samples, iccprofile=profile)).pixels, expected)


def test_16_bit_file_in_a_sensor_range_is_scaled_with_a_warning():
    with pytest.warns(InputWarning, match="12-bit sensor data"):
        photo = read_photo(encode_tiff(np.full((4, 4, 3), 3000, np.uint16)))
    assert (photo.pixels == 187).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("highlight", [2, 20, 5000])
def test_float_highlights_do_not_darken_the_image(dtype, highlight):
    samples = (RGB / 255).astype(dtype)
    samples[:4] = highlight
    assert np.array_equal(read_photo(encode_tiff(samples)).pixels[4:], RGB[4:])


def test_premultiplied_16_bit_alpha_is_made_straight():
    samples = np.full((4, 4, 4), [100, 200, 300, 13107], np.uint16)
    image = read_full_depth_image(encode_tiff(samples, extrasamples=["assocalpha"]))
    assert image.samples[0, 0].tolist() == [500, 1000, 1500, 13107]


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
@pytest.mark.parametrize("compression", [1, 5], ids=["none", "lzw"])
def test_16_bit_tiff_keeps_its_exif(tmp_path, compression):
    path = tmp_path / "a.tif"
    cv2.imwrite(path, RGB[..., ::-1] * np.uint16(257), [cv2.IMWRITE_TIFF_COMPRESSION, compression])
    tags = ["-FocalLengthIn35mmFormat=24", "-Orientation#=6"]
    subprocess.run(["exiftool", "-q", *tags, path], check=True)
    assert_equal_photos(read_photo(path), read_photo(encode_with_pillow("PNG", exif=make_exif())))


def test_tiff_with_several_pages_is_rejected_but_a_thumbnail_is_ignored():
    with pytest.raises(InputError, match="has 2 pages"):
        read_photo(encode_tiff(RGB, RGB))
    assert np.array_equal(read_photo(encode_tiff(RGB, RGB[::2, ::2])).pixels, RGB)


def test_raw_files_are_rejected_by_content_and_by_suffix(tmp_path):
    dng_version = (50706, "B", 4, (1, 4, 0, 0), True)
    (tmp_path / "a.CR3").write_bytes(b"raw data")
    for source in (encode_tiff(RGB, extratags=[dng_version]), tmp_path / "a.CR3"):
        with pytest.raises(InputError, match="camera raw file"):
            read_photo(source)


@pytest.mark.parametrize("image_format", ["GIF", "PNG", "WEBP"])
def test_animation_is_read_with_a_warning(image_format):
    data = encode_with_pillow(image_format, save_all=True, append_images=[Image.fromarray(~RGB)])
    with pytest.warns(InputWarning, match="first frame"):
        assert np.abs(read_photo(data).pixels.astype(int) - RGB).mean() < 10


@pytest.mark.parametrize(
    ("options", "trailer"),
    [*[(options, b"") for options in JPEG_OPTIONS], ({}, bytes(16) + b"ftyp\xff\xff\xc4\0\1")],
)
def test_complete_jpeg_without_end_marker_is_read(options, trailer):
    data = encode_with_pillow("JPEG", exif=make_exif(), **options)
    assert_equal_photos(read_photo(data[:-2] + trailer), read_photo(data))


@pytest.mark.parametrize("options", JPEG_OPTIONS)
@pytest.mark.parametrize("is_zero_filled", [False, True])
def test_truncated_jpeg_is_not_completed(options, is_zero_filled):
    data = encode_with_pillow("JPEG", **options)
    for size in range(700, len(data) - 100, 23):
        with pytest.raises(InputError):
            read_photo(data[:size] + bytes(is_zero_filled * (len(data) - size)))


def test_png_with_large_xmp_is_read():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "<rdf:li/>" * 200_000, zip=True)
    options = {"exif": make_exif(), "icc_profile": SRGB_PROFILE}
    photo = read_photo(encode_with_pillow("PNG", pnginfo=text, **options))
    assert_equal_photos(photo, read_photo(encode_with_pillow("PNG", **options)))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_image_over_the_limit_of_pillow_is_read(monkeypatch, image_format):
    data = encode_with_pillow(image_format, exif=make_exif(), icc_profile=SRGB_PROFILE)
    expected, thumbnail = read_photo(data), read_photo(data, max_side=32)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_equal_photos(read_photo(data), expected)
    assert_equal_photos(read_photo(data, max_side=32), thumbnail)
    assert read_full_depth_image(data).format == image_format


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP", "GIF", "16-bit TIFF"])
def test_corrupted_files_give_pixels_or_input_error(kind):
    pixels, rng = RGB[:24, :32], np.random.default_rng(0)
    is_deep = kind == "16-bit TIFF"
    original = encode_tiff(pixels * np.uint16(257)) if is_deep else encode_with_pillow(kind, pixels)
    trial_count, accepted_count = 100, 0
    for _ in range(trial_count):
        corrupted = bytearray(original)
        corrupted[rng.integers(-16, 200)] = rng.integers(256)
        try:
            photo = read_photo(corrupted, max_side=64)
        except InputError:
            continue
        accepted_count += 1
        assert (photo.pixels.dtype, photo.pixels.shape[2]) == (np.uint8, 3)
    assert 0 < accepted_count < trial_count


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP"])
def test_metadata_over_the_limit_of_pillow_is_read(monkeypatch, image_format):
    file = io.BytesIO(encode_with_pillow(image_format, exif=make_exif(), xmp=b"<x/>"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    image = open_image_metadata(file, image_format)
    assert (image.getexif()[ExifTags.Base.Orientation], image.info["xmp"]) == (6, b"<x/>")


def test_avif_over_half_the_limit_of_pillow_is_read(monkeypatch):
    data = encode_with_pillow("AVIF", exif=make_exif(), icc_profile=SRGB_PROFILE)
    expected = read_photo(data)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", RGB.shape[0] * RGB.shape[1])
    assert_equal_photos(read_photo(data), expected)
