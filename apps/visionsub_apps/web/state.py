"""What the pages remember about a served directory. It contains no name and no face."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from visionsub.errors import InputError

type Page = Literal["people", "video", "perspective"]
type Polyline = Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=200)]
type Polylines = Annotated[list[Polyline], Field(max_length=100)]


class VideoSettings(BaseModel):
    """The shapes, in pixels of the upright frame, and the outputs besides the overlay."""

    regions: Polylines = []
    excluded_regions: Polylines = []
    line: Polyline | None = None
    save: list[str] = ["clips"]


class VideoEvent(BaseModel):
    """A period of motion in seconds, and the ids of its objects."""

    start: float
    end: float
    ids: list[int]


class VideoCrossing(BaseModel):
    """A crossing of the counting line."""

    time: float
    id: int
    direction: str


class VideoResult(BaseModel):
    """A part of the JSON record of `motion segment`, with file ids in place of paths."""

    source_state: str
    settings: VideoSettings
    is_complete: bool
    frames: int
    events: list[VideoEvent]
    crossings: list[VideoCrossing] = []
    counts: dict[str, int] | None = None
    files: dict[str, str]
    warnings: list[str]


class PhotoSettings(BaseModel):
    """The correction of one photo. The shapes are kept while another `method` is selected."""

    method: Literal["vertical", "level", "wall", "document", "angle", "guides", "corners"] = (
        "vertical"
    )
    angle: FiniteFloat = 0
    guides: Polylines = []
    corners: Polyline = []
    strength: FiniteFloat | None = None
    aspect: str = "free"


class WorkspaceState(BaseModel):
    """The files and directories that each page shows, and the settings and results by file id."""

    version: Literal[1] = 1
    sources: dict[Page, list[str]] = {}
    video_settings: dict[str, VideoSettings] = {}
    video_results: dict[str, VideoResult] = {}
    photo_settings: dict[str, PhotoSettings] = {}


class StateStore:
    """The state of one directory, as a private JSON file in the user's data directory."""

    def __init__(self, root: Path) -> None:
        key = hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
        self.path = platformdirs.user_data_path("visionsub") / "web" / f"{key}.json"
        self._lock = threading.Lock()

    def load_state(self) -> WorkspaceState:
        """Read the file, which another server of the same directory may have changed."""
        try:
            return WorkspaceState.model_validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return WorkspaceState()
        except ValidationError:
            raise InputError(
                f"{self.path} is corrupt or from a later release; move it away to start afresh"
            ) from None

    @contextmanager
    def edit_state(self) -> Iterator[WorkspaceState]:
        """Yield the state, and store it atomically if the block succeeds."""
        from visionsub.media.outputs import PRIVATE_DIRECTORY_MODE, write_atomically

        with self._lock:
            state = self.load_state()
            yield state
            for directory in (self.path.parents[1], self.path.parent):
                directory.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
            with write_atomically(self.path, private=True) as temporary_path:
                temporary_path.write_text(state.model_dump_json(), "utf-8")
