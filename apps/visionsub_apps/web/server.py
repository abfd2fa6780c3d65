"""The ASGI application, and the HTTP server that runs it."""

from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from visionsub.errors import VisionsubError
from visionsub_apps.web.context import Services
from visionsub_apps.web.limits import MAX_FRAME_BYTES, MAX_JSON_BYTES
from visionsub_apps.web.routers import camera, files, jobs, people, perspective, video
from visionsub_apps.web.security import SecurityMiddleware
from visionsub_apps.web.workspace import ForbiddenPathError

SHUTDOWN_TIMEOUT_S = 2  # for open requests, such as the download of a paused video
STATIC_DIRECTORY = Path(__file__).with_name("static")


def create_app(services: Services, token: str) -> FastAPI:
    """Return the ASGI application, which answers only requests that present `token`."""

    def report_error(_: Request, error: Exception) -> JSONResponse:
        status = 403 if isinstance(error, ForbiddenPathError) else 400
        return JSONResponse({"detail": services.workspace.format_message(error)}, status)

    app = FastAPI(
        openapi_url=None,
        max_body_size=MAX_JSON_BYTES,
        # Otherwise the environment can make FastAPI export URLs and errors to a collector.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.services = services
    app.add_middleware(SecurityMiddleware, token=token)
    app.add_exception_handler(VisionsubError, report_error)
    app.add_exception_handler(OSError, report_error)
    app.exception_handler(RequestValidationError)(_report_invalid_request)
    for module in (files, jobs, camera, people, video, perspective):
        app.include_router(module.router, prefix="/api")
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return app


def create_server(app: FastAPI) -> uvicorn.Server:
    """Return a server that logs no request, since URLs contain the token and file names."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    return uvicorn.Server(config)


def _report_invalid_request(_: Request, error: RequestValidationError) -> JSONResponse:
    """Name the invalid fields, but not their values, which may be secret."""
    problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:3])
    return JSONResponse({"detail": "; ".join(problems)}, 422)
