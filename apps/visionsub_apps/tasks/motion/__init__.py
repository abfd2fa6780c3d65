"""The task of `visionsub motion segment`."""

from visionsub_apps.tasks.motion.options import OUTPUT_KINDS, MotionOptions
from visionsub_apps.tasks.motion.segment import MotionResult, segment_motion

__all__ = ["OUTPUT_KINDS", "MotionOptions", "MotionResult", "segment_motion"]
