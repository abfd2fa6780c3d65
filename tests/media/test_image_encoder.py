import io
import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, JpegImagePlugin, PngImagePlugin
from pillow_heif import HeifImageFile

from visionsub.errors import ParameterError
from visionsub.media import read_full_depth_image
from visionsub.media.image_encoder import EncoderOptions, encode_copy
from visionsub.media.image_encoding import read_image_encoding
from visionsub.media.xmp_filter import filter_xmp

Tag = ExifTags.Base
ICC_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8), (48, 32))
COPYRIGHT = "© Zoë 写真"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:e="http://ns.adobe.com/exif/1.0/"
  xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
  e:GPSLatitude="SECRET" photoshop:City="SECRET" photoshop:Credit="A &amp; B">
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default" e:GPSAltitude="SECRET">© XMP</rdf:li></rdf:Alt>
</dc:rights><xmp:Thumbnails>SECRET</xmp:Thumbnails>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()
FORMATS = ["jpg", "png", "tif", "webp", "avif", "heic"]


def copy_image(data, **options):
    image = read_full_depth_image(data)
    encoding = read_image_encoding(data, image)
    return encode_copy(image.samples, encoding, EncoderOptions(**options))


def save_image(image_format, pixels=PIXELS, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, image_format, **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def tagged_jpeg():
    exif = Image.Exif()
    exif.update({Tag.Copyright: COPYRIGHT.encode(), Tag.Orientation: 6, Tag.Model: "Model"})
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: "SECRET"}
    exif[ExifTags.IFD.Exif] = {
        Tag.DateTimeOriginal: "2020:01:02 03:04:05",
        Tag.ExposureTime: 0.004,
        Tag.FocalLengthIn35mmFilm: 28,
        Tag.ExifImageWidth: 48,
        Tag.BodySerialNumber: "SECRET",
        Tag.MakerNote: b"SECRET",
        ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"},
    }
    return save_image("JPEG", exif=exif, xmp=XMP, icc_profile=ICC_PROFILE, dpi=(300, 300))


@pytest.mark.parametrize("file_format", FORMATS)
def test_allowed_metadata_survives_two_copies_and_the_rest_none(tagged_jpeg, file_format):
    first_copy = copy_image(tagged_jpeg, format=file_format)
    assert b"SECRET" not in first_copy
    open_image = HeifImageFile if file_format == "heic" else Image.open
    image = open_image(io.BytesIO(copy_image(first_copy)))
    exif = image.getexif()
    assert image.format == open_image(io.BytesIO(first_copy)).format
    assert (image.size, exif.get(Tag.Orientation, 1)) == ((32, 48), 1)
    assert exif[Tag.Copyright].encode("latin-1").decode() == COPYRIGHT
    capture_tags = exif.get_ifd(ExifTags.IFD.Exif)
    assert capture_tags.keys() == {Tag.DateTimeOriginal, Tag.ExposureTime, ExifTags.IFD.Interop}
    assert capture_tags[Tag.ExposureTime] == 0.004
    assert exif.get_ifd(ExifTags.IFD.Interop) == {1: "R03"}
    assert all(text.encode() in image.info["xmp"] for text in ("© XMP", "A &amp; B"))
    assert image.info["icc_profile"] == ICC_PROFILE
    if file_format in ("jpg", "png", "tif"):
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="requires exiftool")
def test_exiftool_reads_the_credits_without_errors(tagged_jpeg, tmp_path):
    encoding = read_image_encoding(tagged_jpeg, read_full_depth_image(tagged_jpeg))
    for file_format in FORMATS:
        data = encode_copy(PIXELS * np.uint16(257), encoding, EncoderOptions(format=file_format))
        (tmp_path / f"copy.{file_format}").write_bytes(data)
    command = ["exiftool", "-json", *tmp_path.glob("copy.*")]
    records = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert len(records) == len(FORMATS)
    for record in records:
        credits = record["Copyright"], record["Rights"], record["DateTimeOriginal"]
        assert credits == (COPYRIGHT, "© XMP", "2020:01:02 03:04:05")
        assert not [key for key in record if key.startswith(("GPS", "Warning", "Thumbnail"))]


@pytest.mark.parametrize("file_format", FORMATS)
def test_metadata_none_keeps_only_the_color_profile(tagged_jpeg, file_format):
    data = copy_image(tagged_jpeg, format=file_format, metadata="none")
    assert not any(text in data for text in (b"Zo\xc3\xab", b"xmpmeta", b"2020:01"))
    assert read_full_depth_image(data).icc_profile == ICC_PROFILE


@pytest.mark.parametrize(("quality", "subsampling"), [(55, 2), (85, 1), (100, 0)])
def test_jpeg_keeps_its_tables_and_subsampling(quality, subsampling):
    data = save_image("JPEG", quality=quality, subsampling=subsampling, progressive=True)
    files = data, copy_image(data), copy_image(data, quality=30), save_image("JPEG", quality=30)
    source, copy, requantized, reference = (Image.open(io.BytesIO(file)) for file in files)
    assert copy.quantization == source.quantization
    assert requantized.quantization == reference.quantization
    assert {JpegImagePlugin.get_sampling(image) for image in (copy, requantized)} == {subsampling}
    assert copy.info["progressive"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [0, [0, 1, 2], [0, 1, 2, 0]])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_dark_tiff_keeps_its_samples(dtype, channels, compression):
    samples = (PIXELS[..., channels] / (1024 if dtype == np.float32 else 4)).astype(dtype)
    if samples.shape[2:] == (4,):
        samples[..., 3] = 1 if dtype == np.float32 else np.iinfo(dtype).max
    buffer = io.BytesIO()
    photometric = "rgb" if samples.ndim == 3 else "minisblack"
    tifffile.imwrite(buffer, samples, photometric=photometric, compression=compression)
    with tifffile.TiffFile(io.BytesIO(copy_image(buffer.getvalue()))) as tiff:
        assert np.array_equal(tiff.asarray(), samples)
        assert tiff.pages.first.dtype == dtype
        assert (tiff.pages.first.compression == 1) == (compression is None)
        assert not tiff.pages.first.description  # tifffile's states the source's shape


@pytest.mark.parametrize("suffix", [".png", ".pnm"])
@pytest.mark.parametrize("channels", [0, [0, 1, 2]])
def test_16_bit_file_keeps_its_samples(suffix, channels):
    samples = PIXELS[..., channels] * np.uint16(201)
    copy = np.frombuffer(copy_image(cv2.imencode(suffix, samples)[1].tobytes()), np.uint8)
    assert np.array_equal(cv2.imdecode(copy, cv2.IMREAD_UNCHANGED), samples)


@pytest.mark.parametrize("image_format", ["PNG", "BMP", "PPM", "WEBP", "JPEG2000"])
def test_lossless_file_stays_lossless(image_format):
    copy = Image.open(io.BytesIO(copy_image(save_image(image_format, lossless=True))))
    assert copy.format == image_format
    assert np.array_equal(copy, PIXELS)


def test_png_keeps_its_gamma_and_its_credit():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", (100_000).to_bytes(4))
    chunks.add_text("Copyright", COPYRIGHT)
    chunks.add_text("Location", "SECRET")
    copy = Image.open(io.BytesIO(copy_image(save_image("PNG", pnginfo=chunks))))
    assert copy.info == {"gamma": 1.0, "Copyright": COPYRIGHT}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("file_format", ["jpg", "tif"])
def test_corrupt_metadata_does_not_prevent_a_copy(tagged_jpeg, file_format):
    exif, rng = Image.open(io.BytesIO(tagged_jpeg)).info["exif"], np.random.default_rng(0)
    for _ in range(150):
        corrupt = np.frombuffer(exif, np.uint8).copy()
        corrupt[rng.integers(6, len(exif), 6)] = rng.integers(0, 13, 6)
        copy = copy_image(save_image("JPEG", exif=corrupt.tobytes()), format=file_format)
        assert read_full_depth_image(copy).samples.size == PIXELS.size


@pytest.mark.parametrize("packet", [b"", b"<a/>", XMP[:200], b"<?xml version='1.0' encoding='x'?>"])
def test_malformed_xmp_is_dropped(packet):
    assert filter_xmp(packet) is None


@pytest.mark.parametrize("options", [{"format": "eps"}, {"quality": 0}, {"metadata": "all"}])
def test_invalid_options_are_named(options):
    with pytest.raises(ParameterError, match=f"{next(iter(options))}="):
        EncoderOptions(**options)
