import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from visionsub.vanishing import upright

CORNERS = [-5, 20, 150, 10, 170, 110, 20, 100]


@pytest.fixture
def photo_path(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Test Artist"
    Image.new("RGB", (200, 120), "teal").save(tmp_path / "photo.JPEG", exif=exif, dpi=(300, 300))
    return tmp_path / "photo.JPEG"


@pytest.mark.parametrize(
    ("options", "arguments"),
    [
        ("--angle -4 --aspect 1:1", {"angle": -4, "aspect": "1:1"}),
        (
            "--guide -2,0,-9,110 --guide 170,0,180,110 --strength 0.5 --keep-all",
            {"guides": [(-2, 0, -9, 110), (170, 0, 180, 110)], "strength": 0.5, "crop": False},
        ),
        (f"--corners {','.join(map(str, CORNERS))}", {"corners": CORNERS}),
    ],
)
def test_command_equals_the_library(cli, tmp_path, photo_path, options, arguments):
    (record,) = cli("vanishing", "upright", *options.split(), photo_path, "--json").records
    expected = upright(photo_path, **arguments)
    assert record.items() >= expected.to_dict().items()
    output_path = tmp_path / record["files"]["upright"]
    assert (output_path.name, output_path.read_bytes()) == ("photo.upright.jpg", expected.encode())
    image = Image.open(output_path)
    assert (image.getexif()[ExifTags.Base.Artist], image.info["dpi"]) == ("Test Artist", (300, 300))


def test_focal_length_changes_the_proportions_of_corners(cli, photo_path):
    options = "--corners", "60,20,140,20,180,100,20,100", "--json", "--focal"
    wide, long = (
        cli("vanishing", "upright", photo_path, *options, focal).records[0]["size"]
        for focal in ("20mm", "60mm")
    )
    assert wide[0] / wide[1] > 1.5 * long[0] / long[1]


def test_dark_16_bit_tiff_keeps_its_depth_and_exposure(cli, tmp_path):
    tifffile.imwrite(tmp_path / "dark.tiff", np.full((60, 80, 3), (900, 3001, 5000), np.uint16))
    assert cli("vanishing", "upright", "dark.tiff", "--angle", "3").code == 0
    samples = tifffile.imread(tmp_path / "visionsub-out" / "dark.upright.tiff")
    assert np.abs(samples - np.array([900, 3001, 5000])).max() <= 1
    upright(tmp_path / "dark.tiff", angle=3).save(tmp_path / "saved.tif")
    assert np.array_equal(tifffile.imread(tmp_path / "saved.tif"), samples)


def test_format_and_metadata_options(cli, tmp_path, photo_path):
    options = "--angle 2 --format webp --quality 50 --metadata none"
    assert cli("vanishing", "upright", photo_path, *options.split()).code == 0
    image = Image.open(tmp_path / "visionsub-out" / "photo.upright.webp")
    assert (image.format, dict(image.getexif())) == ("WEBP", {})


@pytest.mark.parametrize(
    "options",
    [
        "--guide 1,2,3",
        "--guide 4,4,4,4",
        "--corners 0,0,5,5,9,9,0,9",
        "--angle 2 --guide 0,0,9,90",
        "--strength 2",
        "--aspect wide",
        "--format eps",
        "--quality 101",
    ],
)
def test_invalid_option_is_a_usage_error_that_names_it(cli, tmp_path, photo_path, options):
    run = cli("vanishing", "upright", photo_path, *options.split())
    assert (run.code, len(run.err.splitlines())) == (2, 1)
    assert options.split()[0].removeprefix("--") in run.err
    assert not (tmp_path / "visionsub-out").exists()
