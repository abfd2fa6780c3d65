"""Motion segmentation: each rigid body's trajectories span a subspace, and so does a background."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that a fixed camera does not load SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
