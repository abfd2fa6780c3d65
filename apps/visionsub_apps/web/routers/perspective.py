"""The API of the Perspective page."""

import json

from fastapi import APIRouter, Response

from visionsub_apps.web.context import ServicesDependency
from visionsub_apps.web.jobs import JobStatus
from visionsub_apps.web.routers.responses import JpegResponse
from visionsub_apps.web.state import PhotoSettings

router = APIRouter(prefix="/perspective")


@router.get("")
def list_photos(services: ServicesDependency) -> object:
    return services.perspective.list_photos()


@router.post("/scan")
def scan_photos(services: ServicesDependency) -> JobStatus:
    return services.perspective.start_scan()


@router.get("/photo")
def describe_photo(services: ServicesDependency, path: str) -> object:
    return services.perspective.describe_photo(path)


@router.get("/source")
def get_source(services: ServicesDependency, path: str, overlay: bool = False) -> Response:
    return JpegResponse(services.perspective.render_source(path, has_overlay=overlay))


@router.post("/preview")
def render_preview(
    services: ServicesDependency, path: str, settings: PhotoSettings, side: int = 0
) -> Response:
    """Send the JPEG, and its geometry as JSON in the header X-Warp."""
    preview = services.perspective.render_preview(path, settings, side)
    return JpegResponse(preview.jpeg, headers={"X-Warp": json.dumps(preview.warp)})


@router.put("/settings")
def save_settings(services: ServicesDependency, path: str, settings: PhotoSettings) -> object:
    return services.perspective.save_settings(path, settings)


@router.post("/export")
def export_photo(services: ServicesDependency, path: str, fspy: bool = False) -> JobStatus:
    return services.perspective.start_export(path, is_fspy=fspy)


@router.post("/export-all")
def export_all_photos(services: ServicesDependency) -> JobStatus:
    return services.perspective.start_batch_export()
