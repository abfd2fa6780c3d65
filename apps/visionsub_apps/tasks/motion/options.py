"""The options of `motion segment`."""

import math
from dataclasses import dataclass

from visionsub.errors import ParameterError

OUTPUT_KINDS = ("overlay", "tracks", "masks", "clips", "mot", "matte", "colmap", "background")
MASK_KINDS = frozenset({"masks", "matte", "colmap", "background"})  # computed from the masks
PIXEL_KINDS = frozenset({"colmap", "background"})  # computed from the full-size images
VIDEO_KINDS = MASK_KINDS | {"clips"}  # not available for a track file


@dataclass(frozen=True, kw_only=True)
class MotionOptions:
    """The options of `segment_motion`.

    Attributes
    ----------
    n_motions : int or None
        The number of motions, including the background; None estimates it.
    start, end : float
        The time range to segment, in seconds.
    regions, excluded_regions : tuple of (X, Y, ...)
        As `include` and `exclude` of `RegionFilter`.
    line : (X1, Y1, X2, Y2) or None
        The line whose crossings are counted.
    save : tuple of str
        The outputs to write: any of `OUTPUT_KINDS`.
    clip_padding : float
        The seconds before and after an event that its clip includes.
    preview : bool
        Whether each `Progress` of a new frame includes its overlay.
    """

    n_motions: int | None = None
    start: float = 0.0
    end: float = math.inf
    regions: tuple[tuple[float, ...], ...] = ()
    excluded_regions: tuple[tuple[float, ...], ...] = ()
    line: tuple[float, ...] | None = None
    save: tuple[str, ...] = ("overlay",)
    clip_padding: float = 1.0
    preview: bool = False

    def __post_init__(self) -> None:
        if not set(self.save) <= set(OUTPUT_KINDS):
            raise ParameterError(f"save={self.save} may contain only {','.join(OUTPUT_KINDS)}")
        if not 0 <= self.clip_padding < math.inf:
            raise ParameterError(f"clip_padding={self.clip_padding} must be 0 or more seconds")

    @property
    def is_overlay_needed(self) -> bool:
        return self.preview or "overlay" in self.save
