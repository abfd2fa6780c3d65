"""The API of the Camera page: the visits, and the WebSocket of the live view."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Body, Query, Response, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from visionsub.errors import VisionsubError
from visionsub_apps.web.context import Services, ServicesDependency
from visionsub_apps.web.messages import EnrollmentMessage, StartMessage
from visionsub_apps.web.routers.responses import JpegResponse

if TYPE_CHECKING:
    from visionsub_apps.web.services.live_session import LiveSession

SEND_TIMEOUT_S = 2.0  # a stalled page must not keep the session from ending its visits

router = APIRouter(prefix="/camera")


@router.get("/visits")
def list_visits(
    services: ServicesDependency, limit: Annotated[int, Query(ge=1, le=100_000)] = 50
) -> object:
    return {"visits": services.camera.list_visits(limit), "names": services.camera.list_names()}


@router.get("/visits/{visit_id}/thumbnail")
def get_thumbnail(services: ServicesDependency, visit_id: str) -> Response:
    return JpegResponse(services.camera.gallery.events.read_thumbnail(visit_id))


@router.post("/visits/{visit_id}/name")
def name_visitor(
    services: ServicesDependency, visit_id: str, name: Annotated[str, Body(embed=True)]
) -> None:
    services.camera.name_visitor(visit_id, name)


@router.delete("/visits/{visit_id}")
def delete_visit(services: ServicesDependency, visit_id: str) -> None:
    services.camera.gallery.events.delete_visit(visit_id)


@router.websocket("/live")
async def stream_live_view(services: ServicesDependency, websocket: WebSocket) -> None:
    """Run one `LiveSession`, and report an error that ends it as a last message."""
    await websocket.accept()
    try:
        await _run_session(services, websocket)
    except VisionsubError as error:
        message = services.workspace.format_message(error)
        await _send_message(websocket, {"type": "error", "message": message})
    except ValidationError:  # its text would quote the stream's URL
        await _send_message(websocket, {"type": "error", "message": "the message is malformed"})
    with suppress(WebSocketDisconnect, RuntimeError):  # the page has closed it already
        await websocket.close()


async def _run_session(services: Services, websocket: WebSocket) -> None:
    first_message = await websocket.receive()
    start = StartMessage.model_validate_json(first_message.get("text") or "")
    send = partial(_send_from_thread, websocket, asyncio.get_running_loop())
    session = await asyncio.to_thread(lambda: services.camera.create_session(start, send))
    worker = asyncio.create_task(asyncio.to_thread(session.run_until_stopped))
    receiver = asyncio.create_task(_receive_messages(websocket, session))
    try:
        await asyncio.wait([worker, receiver], return_when=asyncio.FIRST_COMPLETED)
    finally:
        session.stop()
        receiver.cancel()
        await worker
    with suppress(asyncio.CancelledError):
        await receiver


async def _receive_messages(websocket: WebSocket, session: LiveSession) -> None:
    while (message := await websocket.receive())["type"] == "websocket.receive":
        if message.get("bytes") is not None:
            session.add_frame(message["bytes"])
        else:
            session.request_enrollment(EnrollmentMessage.model_validate_json(message["text"]).name)


def _send_from_thread(
    websocket: WebSocket, loop: asyncio.AbstractEventLoop, message: dict[str, Any] | bytes
) -> None:
    """Wait until the message is sent, so that a slow page makes the source skip frames."""
    future = asyncio.run_coroutine_threadsafe(_send_message(websocket, message), loop)
    try:
        future.result(SEND_TIMEOUT_S)
    except TimeoutError:
        future.cancel()


async def _send_message(websocket: WebSocket, message: dict[str, Any] | bytes) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # the receiver notices the disconnection
        if isinstance(message, bytes):
            await websocket.send_bytes(message)
        else:
            await websocket.send_json(message)
