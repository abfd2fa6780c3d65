"""Exporting identified faces to an XMP sidecar."""

import os
from collections.abc import Sequence
from pathlib import Path

from visionsub.faces.recognition import Identity
from visionsub.media.xmp_regions import FaceRegion, SidecarResult, write_sidecar


def write_face_regions(
    path: str | os.PathLike[str], identities: Sequence[Identity]
) -> SidecarResult | None:
    """Write MWG face regions to the sidecar beside a photo, such as `IMG.jpg.xmp`.

    Parameters
    ----------
    path : path
        The photo, which is not modified.
    identities : sequence of Identity
        Its faces. An unknown face becomes a region without a name.

    Returns
    -------
    SidecarResult or None
        The sidecar's `path`, and `warnings` about faces that it already names otherwise. None if
        there is no face to write.

    Raises
    ------
    InputError
        If the sidecar cannot be merged or written. It is then unchanged.
    """
    regions = [
        FaceRegion.from_corners(identity.xyxy, identity.face.image_size, identity.name)
        for identity in identities
    ]
    return write_sidecar(Path(path), regions)
