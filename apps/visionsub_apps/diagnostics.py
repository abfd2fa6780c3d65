"""Process-wide logging settings, which the command chooses and the library leaves alone."""

import logging
import os
import re
import warnings

from visionsub.errors import InputWarning

# A terminal would execute them, start a new line, or reorder the text that follows.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

_format_python_warning = warnings.formatwarning


def silence_library_diagnostics() -> None:
    """Hide the logs of OpenCV, Pillow and tifffile, and print an `InputWarning` as one line.

    They report failures that visionsub reports itself, or metadata that it does not need. Call it
    before OpenCV is imported.
    """
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    warnings.filterwarnings("ignore", module=r"PIL\.")
    warnings.formatwarning = _format_input_warning
    for name in ("PIL", "tifffile"):
        logging.getLogger(name).setLevel(logging.CRITICAL)


def escape_control_characters(text: str) -> str:
    """Replace each control character, such as a line feed, with its Python escape sequence."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def format_warning(text: str) -> str:
    """Return the line that reports `text` on stderr."""
    return f"visionsub: {escape_control_characters(text)}"


def _format_input_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    line: str | None = None,
) -> str:
    if issubclass(category, InputWarning):
        return format_warning(str(message)) + "\n"
    return _format_python_warning(message, category, filename, lineno, line)
