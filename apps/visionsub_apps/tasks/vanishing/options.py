"""The options that the vanishing point tasks share."""

from dataclasses import dataclass
from pathlib import Path

from visionsub.vanishing import Perspective, detect
from visionsub.vanishing.focal import ESTIMATE, parse_focal
from visionsub.vanishing.priors import Up


@dataclass(frozen=True, kw_only=True)
class CameraOptions:
    """What is known about the camera, as `visionsub.vanishing.detect` takes them."""

    focal: str | None = None
    principal_point: tuple[float, float] | None = None
    up: Up | None = None

    def __post_init__(self) -> None:
        if self.focal not in (None, ESTIMATE):
            parse_focal(str(self.focal))  # fails before a batch starts

    def detect_perspective(self, input_path: Path) -> Perspective:
        """Call `detect` with these options."""
        return detect(input_path, self.focal, self.principal_point, up=self.up)
