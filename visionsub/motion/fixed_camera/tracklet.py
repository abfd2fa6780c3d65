"""The state of one followed blob: an alpha-beta filter, its size, its appearance and its travel."""

import math

import numpy as np

from visionsub.arrays import FloatArray, ImageArray
from visionsub.motion.blobs import Blob
from visionsub.motion.evidence import Instance, compute_color_histograms
from visionsub.motion.fixed_camera.occlusion import Template

# Time constants of the filters, for an object that is isolated, shares a blob, or is partly hidden.
VELOCITY_S, OCCLUDED_VELOCITY_S = 0.25, 0.6
SIZE_S, SHARED_SIZE_S, PARTLY_HIDDEN_SIZE_S = 0.6, 2.0, 8.0
SETTLING_STEPS = 5  # in which a new tracklet's size is a plain mean
HISTOGRAM_INTERVAL_S, HISTOGRAM_GAIN = 0.4, 0.4

# A blob below these fractions of the object's height or width, and of its last box, is a part.
MAX_PART_HEIGHT, MAX_PART_WIDTH, MAX_PART_AREA = 0.75, 0.5, 0.6

MIN_SOLID_FILL = 0.3  # of its box; scattered fragments say nothing about an object's size
MAX_LENGTH_RATIO = 2.2  # to the square root of the area, as for a person

MIN_TRAVEL_PX = 14.0  # of an object; foliage, water and changing digits stay within it
MIN_OBJECT_FRACTION = 0.0008  # of the frame's area, when it has traveled that far
MIN_SMOOTH_FRACTION = 0.6  # of that distance; an object that comes into view changes abruptly
MAX_STEP_ERROR = 0.35  # of a smooth step, in object sizes; noise jumps from one blob to another


class Tracklet:
    """One candidate object. Points and vectors are complex numbers x + iy, in mask pixels.

    Attributes
    ----------
    neighbors : set of Tracklet
        Those that it has been next to ever since one of the two started: possibly its parts.
    hidden_s, split_s : float
        Leaky sums of the time for which it has been behind another, and has looked like two.
    """

    def __init__(self, key: int, blob: Blob, planes: ImageArray, time: float) -> None:
        self.key, self.template = key, Template(blob, planes)
        self.time = self.start_time = self.isolated_time = time
        self.center, self.extent = _get_center_and_extent(blob.bounds)
        self.size = self.extent  # filtered, and kept through an occlusion
        self.velocity, self.step_count = 0j, 0
        self.has_moved = self.is_shared = False
        self.hidden_s = self.split_s = 0.0
        self.neighbors: set[Tracklet] = set()
        self.histograms: FloatArray | None = None
        self._histogram_time = -math.inf
        self._start_center, self._start_extent, self._travel = self.center, self.extent, 0j

    @property
    def length(self) -> float:
        """The longer side of the object, unless its box is mostly empty."""
        max_length = MAX_LENGTH_RATIO * math.sqrt(self.template.blob.area)
        return min(max(self.size.real, self.size.imag), max_length)

    def predict_bounds(self, time: float, *, at_full_size: bool = False) -> list[float]:
        """Return left, top, right and bottom at `time`, under constant velocity."""
        center = self.center + self.velocity * (time - self.time)
        half = (self.size if at_full_size else self.extent) / 2
        low, high = center - half, center + half
        return [low.real, low.imag, high.real, high.imag]

    def is_partly_hidden(self, blob: Blob, planes: ImageArray) -> bool:
        """Return whether `blob` is suddenly much smaller than the object, inside the frame."""
        (height, width), (frame_height, frame_width) = blob.mask.shape, planes.shape[1:]
        return bool(
            self.has_moved
            and self.step_count > SETTLING_STEPS
            and self.template.blob.area > MIN_SOLID_FILL * self.template.blob.mask.size
            and (
                height < MAX_PART_HEIGHT * self.size.imag or width < MAX_PART_WIDTH * self.size.real
            )
            and width * height < MAX_PART_AREA * self.extent.real * self.extent.imag
            and min(blob.left, blob.top, frame_width - blob.right, frame_height - blob.bottom) > 1
        )

    def observe_isolated(self, blob: Blob, planes: ImageArray, time: float) -> Instance:
        """Update with a blob that shows this object alone, and all of it."""
        center, extent = _get_center_and_extent(blob.bounds)
        if not self.has_moved:
            is_large = blob.area >= MIN_OBJECT_FRACTION * planes[0].size
            self.has_moved = (
                self._update_travel(center, extent, time) > MIN_TRAVEL_PX
                and is_large
                and self.step_count > 0
            )
        self._resize(extent, time, SIZE_S)
        self._move(center, extent, time, VELOCITY_S)
        self.template, self.hidden_s, self.is_shared = Template(blob, planes), 0.0, False
        self.isolated_time = time
        histograms = self._measure_colors(blob, planes)
        return Instance(self.key, blob, blob.bounds, histograms, self.has_moved)

    def observe_occluded(
        self, part: Blob, placed: FloatArray, limits: FloatArray, time: float, *, is_shared: bool
    ) -> Instance:
        """Update with its visible `part`, and the bounds at which its template was `placed`."""
        low = np.minimum(np.maximum(np.rint(placed[:2]), limits[:2]), part.bounds[:2])
        high = np.maximum(np.minimum(np.rint(placed[2:]), limits[2:]), part.bounds[2:])
        bounds = np.concatenate([low, high])
        extent = _get_center_and_extent(bounds if is_shared else part.bounds)[1]
        self._resize(extent, time, SHARED_SIZE_S if is_shared else PARTLY_HIDDEN_SIZE_S)
        self._move(_get_center_and_extent(placed)[0], self.size, time, OCCLUDED_VELOCITY_S)
        self.is_shared = is_shared
        return Instance(self.key, part, bounds, None, self.has_moved)

    def reshape(self, old_bounds: FloatArray, new_bounds: FloatArray) -> None:
        """Account for a part that was split off or merged in, which is no motion."""
        (old_center, old_extent), (center, extent) = map(
            _get_center_and_extent, (old_bounds, new_bounds)
        )
        self.center += center - old_center
        self._start_center += center - old_center
        self._start_extent += extent - old_extent
        self.size = self.extent = extent

    def take_over(self, other: Tracklet) -> None:
        """Continue from the position and motion of `other`, which turns out to be this object."""
        self.center, self.extent, self.velocity = other.center, other.extent, other.velocity
        self.time, self.hidden_s, self.is_shared = other.time, 0.0, False

    def _resize(self, extent: complex, time: float, time_constant_s: float) -> None:
        gain = 1 - math.exp((self.time - time) / time_constant_s)
        if self.step_count < SETTLING_STEPS:
            gain = max(gain, 1 / (1 + self.step_count))
        self.size += gain * (extent - self.size)

    def _move(self, center: complex, extent: complex, time: float, time_constant_s: float) -> None:
        """Where the extent changes, either edge may be the one that shows the motion."""
        interval_s, shift = time - self.time, center - self.center
        innovation = shift - self.velocity * interval_s
        innovation = (innovation + _shrink_toward_zero(innovation, (extent - self.extent) / 2)) / 2
        self.step_count += 1
        gain = max(1 - math.exp(-interval_s / time_constant_s), 1 / self.step_count)
        self.velocity += gain * innovation / interval_s
        self.center, self.extent, self.time = center, extent, time

    def _update_travel(self, center: complex, extent: complex, time: float) -> float:
        """Return the distance that opposite edges have both covered, in smooth steps."""
        shift = center - self.center
        error = abs(shift - self.velocity * (time - self.time)) + abs(extent - self.extent) / 2
        if error < MAX_STEP_ERROR * math.sqrt(extent.real * extent.imag) + abs(shift) / 2:
            self._travel += shift
        net = _shrink_toward_zero(center - self._start_center, (extent - self._start_extent) / 2)
        return min(abs(net), abs(self._travel) / MIN_SMOOTH_FRACTION)

    def _measure_colors(self, blob: Blob, planes: ImageArray) -> FloatArray | None:
        if self.time - self._histogram_time < HISTOGRAM_INTERVAL_S:
            return None
        histograms, self._histogram_time = compute_color_histograms(blob, planes), self.time
        mean = histograms if self.histograms is None else self.histograms
        self.histograms = mean + HISTOGRAM_GAIN * (histograms - mean)
        return histograms


def _get_center_and_extent(bounds: FloatArray) -> tuple[complex, complex]:
    left, top, right, bottom = bounds.tolist()
    return complex(left + right, top + bottom) / 2, complex(right - left, bottom - top)


def _shrink_toward_zero(vector: complex, amount: complex) -> complex:
    """Soft-threshold each component of `vector` by the magnitude of that of `amount`."""
    x = math.copysign(max(abs(vector.real) - abs(amount.real), 0), vector.real)
    y = math.copysign(max(abs(vector.imag) - abs(amount.imag), 0), vector.imag)
    return complex(x, y)
