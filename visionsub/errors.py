"""The exceptions of visionsub. Each message is one line that names the cause and the remedy."""


class VisionsubError(Exception):
    """Base class of the errors that the user can correct."""


class InputError(VisionsubError, ValueError):
    """An input file or array is missing, malformed, too large or of an unsupported type."""


class ParameterError(VisionsubError, ValueError):
    """An option or a parameter has an invalid value."""


class OutputError(VisionsubError):
    """An output cannot be written."""


class UnavailableError(VisionsubError):
    """A camera, a display, a cluster or a library is unavailable."""


class GalleryError(UnavailableError):
    """The gallery file cannot be opened, read or written."""


class CutOffError(InputError):
    """A video is truncated or corrupt. It is raised after the last decodable frame."""


class InputWarning(UserWarning):
    """Only a part of an input is read, such as the first frame of an animated image."""
