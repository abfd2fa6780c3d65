"""The JSON messages that the Camera page sends on its WebSocket."""

from typing import Literal

from pydantic import BaseModel, SecretStr


class StartMessage(BaseModel):
    """The first message. For "webcam", the page then sends each frame as a binary message."""

    source: Literal["webcam", "stream", "sample"]
    url: SecretStr = SecretStr("")
    records_visits: bool = False


class EnrollmentMessage(BaseModel):
    """Starts enrolling the face in view as `name`; None cancels the enrollment."""

    name: str | None
