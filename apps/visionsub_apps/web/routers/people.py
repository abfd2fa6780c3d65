"""The API of the People page. Names are sent in bodies, so that no URL contains one."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import StringConstraints

from visionsub_apps.web.context import ServicesDependency
from visionsub_apps.web.jobs import JobStatus

FACE_ID_PATTERN = r"^([0-9a-f]+|enrolled-[0-9]{1,18})$"
MAX_CROP_COUNT = 200  # in one request

Name = Annotated[str, Body(embed=True)]
FaceId = Annotated[str, StringConstraints(pattern=FACE_ID_PATTERN)]
FaceIds = Annotated[list[FaceId], Body(embed=True)]

router = APIRouter(prefix="/people")


@router.get("")
def get_overview(services: ServicesDependency) -> object:
    return services.people.get_overview()


@router.post("/crops")
def read_crops(
    services: ServicesDependency,
    faces: Annotated[list[FaceId], Body(embed=True, max_length=MAX_CROP_COUNT)],
) -> dict[str, str]:
    return services.people.read_crops(faces)


@router.post("/scan")
def scan_photos(services: ServicesDependency) -> JobStatus:
    return services.people.start_scan()


@router.post("/name")
def name_faces(services: ServicesDependency, faces: FaceIds, name: Name) -> JobStatus:
    return services.people.start_naming(faces, name)


@router.post("/remove")
def remove_faces(services: ServicesDependency, faces: FaceIds) -> None:
    services.people.remove_faces(faces)


@router.post("/rename")
def rename_person(services: ServicesDependency, name: Name, new_name: Name) -> None:
    services.people.rename_person(name, new_name)


@router.post("/merge")
def merge_people(services: ServicesDependency, source: Name, target: Name) -> None:
    services.people.merge_people(source, target)


@router.post("/forget")
def forget_person(services: ServicesDependency, name: Name) -> None:
    services.people.forget_person(name)


@router.post("/export-xmp")
def export_xmp(services: ServicesDependency) -> JobStatus:
    return services.people.start_xmp_export()
