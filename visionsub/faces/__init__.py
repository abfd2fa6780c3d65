"""Finding, naming and following faces, and Eigenfaces."""

from importlib import import_module
from typing import TYPE_CHECKING

from visionsub.faces.detection import Face, detect
from visionsub.faces.enrollment import Enrolment, Outcome
from visionsub.faces.enrollment_session import EnrollmentSession
from visionsub.faces.evidence import TrackedFace
from visionsub.faces.extraction import face_crops
from visionsub.faces.gallery import Gallery, Person
from visionsub.faces.recognition import GallerySnapshot, Identity
from visionsub.faces.tracking import FaceTracker

if TYPE_CHECKING:
    from visionsub.faces.eigenfaces import Eigenfaces
    from visionsub.faces.grouping import group

_SLOW_TO_LOAD = {"Eigenfaces": "eigenfaces", "group": "grouping"}  # they need SciPy
__all__ = [
    "Eigenfaces",
    "EnrollmentSession",
    "Enrolment",
    "Face",
    "FaceTracker",
    "Gallery",
    "GallerySnapshot",
    "Identity",
    "Outcome",
    "Person",
    "TrackedFace",
    "detect",
    "face_crops",
    "group",
]


def __getattr__(name: str) -> object:
    if name not in _SLOW_TO_LOAD:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_SLOW_TO_LOAD[name]}"), name)
