"""The progress, preview and cancellation of background jobs."""

from fastapi import APIRouter, Response

from visionsub_apps.web.context import ServicesDependency
from visionsub_apps.web.jobs import JobStatus
from visionsub_apps.web.routers.responses import JpegResponse

router = APIRouter(prefix="/jobs")


@router.get("")
async def list_jobs(services: ServicesDependency) -> list[JobStatus]:
    return services.jobs.list_statuses()


@router.get("/{job_id}/preview")
async def get_preview(services: ServicesDependency, job_id: int) -> Response:
    preview = services.jobs.get_job(job_id).preview
    return JpegResponse(preview) if preview else Response(status_code=204)


@router.post("/{job_id}/cancel")
async def cancel_job(services: ServicesDependency, job_id: int) -> None:
    services.jobs.cancel_job(job_id)
