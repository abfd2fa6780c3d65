"""Type aliases for the arrays that pass between modules. Docstrings state the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
type ImageArray = NDArray[np.uint8]  # (height, width) grayscale or (height, width, 3) RGB
