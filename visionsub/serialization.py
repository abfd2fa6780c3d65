"""Conversion of results to the types of JSON."""

import math
import os
from collections.abc import Mapping
from typing import Any


def to_json_value(value: Any) -> Any:
    """Convert recursively: arrays and tuples to lists, paths to text, NaN and infinity to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
