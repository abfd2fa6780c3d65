"""The installed version, in a module of its own because `importlib.metadata` is slow to import."""

from importlib.metadata import version

__version__ = version("visionsub")
