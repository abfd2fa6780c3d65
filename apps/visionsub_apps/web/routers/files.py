"""The served directory, uploads, downloads, and the inputs of each page."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from fastapi.responses import FileResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from visionsub.errors import InputError
from visionsub_apps.web.context import ServicesDependency
from visionsub_apps.web.limits import MAX_UPLOAD_BYTES
from visionsub_apps.web.routers.responses import JpegResponse
from visionsub_apps.web.state import Page
from visionsub_apps.web.workspace import FileReference

MAX_IMAGE_SIDE_PX = 4096

router = APIRouter(prefix="/files")


@router.get("/root")
async def describe_root(services: ServicesDependency) -> object:
    name = services.workspace.describe_file(services.workspace.root).name
    return {"name": name or "/", "max_upload_bytes": MAX_UPLOAD_BYTES}


@router.get("")
def browse_directory(services: ServicesDependency, page: Page = "people", path: str = "") -> object:
    return services.files.browse_directory(path, page)


@router.get("/image")
def get_image(
    services: ServicesDependency, path: str, side: Annotated[int, Query(ge=1, le=MAX_IMAGE_SIDE_PX)]
) -> Response:
    return JpegResponse(services.files.render_thumbnail(path, side))


@router.get("/output")
def download_output(services: ServicesDependency, path: str) -> Response:
    """Send a file, or a directory as a ZIP archive. As an attachment, it never runs as a page."""
    output_path = services.files.resolve_output(path)
    name = services.workspace.describe_file(output_path).name
    if output_path.is_file():
        return FileResponse(output_path, filename=name)
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{quote(name)}.zip"}
    chunks = services.files.stream_archive(output_path)
    return StreamingResponse(chunks, headers=headers, media_type="application/zip")


@router.post("/upload", max_body_size=MAX_UPLOAD_BYTES)
async def upload_file(
    services: ServicesDependency, request: Request, page: Page, name: str
) -> FileReference:
    """Store the body as a new file."""
    files = await run_in_threadpool(lambda: services.files)
    try:
        async with contextmanager_in_threadpool(files.open_upload(name, page)) as upload:
            with upload.temporary_path.open("xb") as file:
                async for chunk in request.stream():
                    await run_in_threadpool(file.write, chunk)
    except ClientDisconnect:
        raise InputError(f"the upload of {name} was cancelled") from None
    return services.workspace.describe_file(upload.path)


@router.get("/sources/{page}")
def list_inputs(services: ServicesDependency, page: Page) -> list[FileReference]:
    if not services.store.load_state().sources.get(page):
        return []  # an empty page needs no image library
    return list(map(services.workspace.describe_file, services.files.find_inputs(page)))


@router.post("/sources/{page}")
def add_sources(
    services: ServicesDependency, page: Page, paths: Annotated[list[str], Body(embed=True)]
) -> None:
    services.files.add_sources(page, paths)


@router.delete("/sources/{page}")
def clear_sources(services: ServicesDependency, page: Page) -> None:
    services.files.clear_sources(page)


@router.post("/samples/{page}")
def add_samples(services: ServicesDependency, page: Page) -> list[FileReference]:
    return services.files.add_samples(page)
