"""Faces, moving objects and vanishing points, on one engine of subspace methods."""

import lazy_loader

# The names in __init__.pyi are imported on first use: scikit-learn alone takes a second to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
