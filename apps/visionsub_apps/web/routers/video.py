"""The API of the Video page."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from visionsub_apps.web.context import ServicesDependency
from visionsub_apps.web.jobs import JobStatus
from visionsub_apps.web.routers.responses import JpegResponse
from visionsub_apps.web.state import VideoSettings

router = APIRouter(prefix="/video")


@router.get("")
def describe_video(services: ServicesDependency, path: str) -> object:
    return services.video.describe_video(path)


@router.get("/frame")
def get_frame(
    services: ServicesDependency, path: str, time: Annotated[float, Query(ge=0, lt=1e9)] = 0
) -> Response:
    return JpegResponse(services.video.render_frame(path, time))


@router.put("/settings")
def save_settings(services: ServicesDependency, path: str, settings: VideoSettings) -> None:
    services.video.save_settings(path, settings)


@router.post("/segment")
def segment_video(services: ServicesDependency, path: str, settings: VideoSettings) -> JobStatus:
    return services.video.start_segmentation(path, settings)
