"""The options of the commands that read a camera or a stream."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from visionsub.errors import ParameterError
from visionsub_apps.cli import console

if TYPE_CHECKING:
    from visionsub.media.camera import CameraStatus
    from visionsub_apps.tasks.faces.frame_source import CameraOptions

ReconnectTimeout = Annotated[
    float | None,
    Parameter(
        help="Exit once a camera has been offline for this many seconds. By default, never.",
        validator=validators.Number(gte=0),
    ),
]
CameraSize = Annotated[
    str | None, Parameter(help="The frame size to request from a camera device, such as 1280x720.")
]
CaFile = Annotated[
    Path | None, Parameter(help="Trust this PEM certificate, such as a camera's self-signed one.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CameraArguments:
    """How a live source is opened."""

    reconnect_timeout: ReconnectTimeout = None
    camera_size: CameraSize = None
    ca_file: CaFile = None

    def to_options(self) -> CameraOptions:
        """Return the task's options, which report status changes on stderr."""
        from visionsub_apps.tasks.faces.frame_source import CameraOptions

        size = None if self.camera_size is None else _parse_size(self.camera_size)
        return CameraOptions(self.reconnect_timeout, size, self.ca_file, print_camera_status)


DEFAULT_CAMERA_ARGUMENTS = CameraArguments()


def print_camera_status(status: CameraStatus) -> None:
    """Report on stderr that the camera went offline or is online again."""
    state = "online again" if status.is_online else f"offline, reconnecting: {status.reason}"
    console.print_warning(f"at {status.time:.1f} s, {state}")


def _parse_size(text: str) -> tuple[int, int]:
    if (match := re.fullmatch(r"(\d{1,5})[xX×](\d{1,5})", text)) is None:
        raise ParameterError(f"--camera-size takes WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return int(match[1]), int(match[2])
