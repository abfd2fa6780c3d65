import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

from visionsub.errors import InputError
from visionsub.faces import Face, Identity, write_face_regions

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is missing")
FOREIGN_SIDECAR = """<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<!-- a comment -->
<r:Description r:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
 xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/"
 xmlns:a="http://ns.adobe.com/xmp/sType/Area#"><xmp:Label>a&#13;b</xmp:Label>
<m:Regions r:parseType="Resource"><m:RegionList><r:Bag>
<r:li><r:Description m:Type="Face"><m:Area a:x=".1" a:y=".2" a:w=".1" a:h=".2"/>
</r:Description></r:li>
<r:li><r:Description m:Name="Grace" m:Type="Face"><m:Area a:x=".5" a:y=".2" a:w=".1" a:h=".2"/>
</r:Description></r:li>
</r:Bag></m:RegionList></m:Regions></r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>"""


def create_identity(x, name, size=(200, 100)):
    return Identity(Face((x, 10, 20, 20), np.zeros((5, 2)), 1, size), name)


def read_with_exiftool(*paths):
    command = ["exiftool", "-json", "-struct", *paths]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


@needs_exiftool
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
def test_regions_refer_to_the_stored_image_in_all_orientations(tmp_path, suffix):
    stored = Image.new("L", (200, 100))
    stored.paste(255, (20, 10, 60, 40))
    sidecars = []
    for orientation in range(1, 9):
        exif, path = stored.getexif(), tmp_path / f"{orientation}{suffix}"
        exif[0x0112] = orientation
        if suffix == ".heic":
            pillow_heif = pytest.importorskip("pillow_heif")
            image = pillow_heif.from_bytes("L", stored.size, stored.tobytes())
            image.save(path, exif=exif.tobytes())
        else:
            stored.save(path, exif=exif)
        upright = ImageOps.exif_transpose(stored)
        x1, y1, x2, y2 = upright.getbbox()
        face = Face((x1, y1, x2 - x1, y2 - y1), np.zeros((5, 2)), 1, upright.size)
        sidecars.append(write_face_regions(path, [Identity(face, "Ada")]).path)
    expected_area = {"X": 0.2, "Y": 0.25, "W": 0.2, "H": 0.3, "Unit": "normalized"}
    expected = {
        "AppliedToDimensions": {"W": 200, "H": 100, "Unit": "pixel"},
        "RegionList": [{"Name": "Ada", "Type": "Face", "Area": expected_area}],
    }
    assert [tags["RegionInfo"] for tags in read_with_exiftool(*sidecars)] == [expected] * 8


@needs_exiftool
def test_names_stay_text_and_precede_unnamed_regions(photo):
    name = '</mwg-rs:Name> & "é人" ]]> <!-- %s'
    result = write_face_regions(photo, [create_identity(10, None), create_identity(90, name)])
    [tags] = read_with_exiftool(result.path)
    assert [region.get("Name") for region in tags["RegionInfo"]["RegionList"]] == [name, None]
    with pytest.raises(InputError, match=r"'a\\x01'"):
        write_face_regions(photo, [create_identity(10, "a\x01")])


@needs_exiftool
def test_merge_keeps_foreign_data_and_is_idempotent(photo):
    sidecar = photo.with_suffix(".jpg.xmp")
    sidecar.write_text(FOREIGN_SIDECAR)
    identities = [create_identity(x, name) for x, name in [(10, "Ada"), (90, "Bo"), (160, "Cy")]]
    [warning] = write_face_regions(photo, identities).warnings
    assert "'Grace'" in warning
    merged = sidecar.read_bytes()
    [tags] = read_with_exiftool(sidecar)
    assert (tags["Rating"], tags["Label"]) == (4, "a\rb")
    assert {region["Name"] for region in tags["RegionInfo"]["RegionList"]} == {"Ada", "Grace", "Cy"}
    assert b"<!-- a comment -->" in merged
    write_face_regions(photo, identities)
    assert sidecar.read_bytes() == merged


def test_own_sidecar_is_replaced_until_it_is_edited(photo):
    sidecar = write_face_regions(photo, [create_identity(10, "Ada")]).path
    write_face_regions(photo, [create_identity(10, "Grace")])
    assert b"Ada" not in sidecar.read_bytes()
    sidecar.write_bytes(edited := sidecar.read_bytes().replace(b"Grace", b"Grace H."))
    write_face_regions(photo, [create_identity(10, "Grace")])
    assert sidecar.read_bytes() == edited


@pytest.mark.parametrize("content", ["notes", "<a/>", FOREIGN_SIDECAR[:-50]])
def test_invalid_sidecar_is_refused_unchanged(photo, content):
    photo.with_suffix(".jpg.xmp").write_text(content)
    with pytest.raises(InputError, match=r"a\.jpg\.xmp"):
        write_face_regions(photo, [create_identity(10, "Ada")])
    assert photo.with_suffix(".jpg.xmp").read_text() == content
