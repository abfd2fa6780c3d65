"""The services of one server. Each is imported on first use, so that the page opens quickly."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, cast

from fastapi import Depends
from starlette.requests import HTTPConnection

from visionsub_apps.web.jobs import JobQueue
from visionsub_apps.web.state import StateStore
from visionsub_apps.web.workspace import Workspace

if TYPE_CHECKING:
    from visionsub.faces import Gallery
    from visionsub_apps.web.services.camera import CameraService
    from visionsub_apps.web.services.files import FileService
    from visionsub_apps.web.services.people import PeopleService
    from visionsub_apps.web.services.perspective import PerspectiveService
    from visionsub_apps.web.services.video import VideoService


class Services:
    """The parts that the routers share. The properties may block, so read them in a thread."""

    def __init__(self, workspace: Workspace, gallery: Gallery | None = None) -> None:
        self.workspace, self.store = workspace, StateStore(workspace.root)
        self.jobs = JobQueue(workspace.format_message)
        self._instances: dict[str, Any] = {} if gallery is None else {"gallery": gallery}
        self._lock = threading.RLock()

    @property
    def files(self) -> FileService:
        def create_service() -> FileService:
            from visionsub_apps.web.services.files import FileService

            return FileService(self.workspace, self.store)

        return self._get_instance("files", create_service)

    @property
    def camera(self) -> CameraService:
        def create_service() -> CameraService:
            from visionsub_apps.web.services.camera import CameraService

            return CameraService(self.open_gallery())

        return self._get_instance("camera", create_service)

    @property
    def people(self) -> PeopleService:
        def create_service() -> PeopleService:
            from visionsub_apps.web.services.people import PeopleService

            return PeopleService(self.files, self.jobs, self.open_gallery())

        return self._get_instance("people", create_service)

    @property
    def video(self) -> VideoService:
        def create_service() -> VideoService:
            from visionsub_apps.web.services.video import VideoService

            return VideoService(self.files, self.jobs)

        return self._get_instance("video", create_service)

    @property
    def perspective(self) -> PerspectiveService:
        def create_service() -> PerspectiveService:
            from visionsub_apps.web.services.perspective import PerspectiveService

            return PerspectiveService(self.files, self.jobs)

        return self._get_instance("perspective", create_service)

    def open_gallery(self) -> Gallery:
        """Return the gallery that the Camera and People pages share."""

        def create_gallery() -> Gallery:
            from visionsub.faces import Gallery

            return Gallery()

        return self._get_instance("gallery", create_gallery)

    def close(self) -> None:
        """Stop the jobs, which keep what they have finished."""
        self.jobs.close()

    def _get_instance[Instance](self, name: str, create: Callable[[], Instance]) -> Instance:
        if name not in self._instances:
            with self._lock:  # also keeps two threads from importing the same packages at once
                if name not in self._instances:
                    self._instances[name] = create()
        return cast(Instance, self._instances[name])


async def _get_services(connection: HTTPConnection) -> Services:
    return cast(Services, connection.app.state.services)


ServicesDependency = Annotated[Services, Depends(_get_services)]
