"""The entry point: the table of commands, and the exit code of each kind of error."""

import glob
import sys
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from visionsub.errors import ParameterError, UnavailableError, VisionsubError
from visionsub_apps.cli import console
from visionsub_apps.diagnostics import silence_library_diagnostics
from visionsub_apps.tasks.interrupts import install_stop_handlers

EXIT_FAILED, EXIT_USAGE, EXIT_UNAVAILABLE, EXIT_INTERRUPTED = 1, 2, 3, 130


def _get_version() -> str:
    from importlib.metadata import version

    return version("visionsub")


app = App(
    name="visionsub",
    version=_get_version,
    help="Recognize faces, segment moving objects and find vanishing points, on a CPU.",
    default_parameter=Parameter(negative=()),
    result_action="return_int_as_exit_code_else_zero",
    suppress_keyboard_interrupt=False,
)
for target, name, summary in [
    ("demo:run_demos", "demo", "Run all three applications on built-in scenes."),
    ("faces:app", "faces", "Detect, enroll, recognize and group faces."),
    ("motion:app", "motion", "Segment the moving objects in video."),
    ("vanishing:app", "vanishing", "Find vanishing points and the camera; straighten photos."),
    ("explore:explore", "explore", "Draw PCA, LLE and Isomap of images or an array."),
    ("serve:serve_directory", "serve", "Use all three applications in the browser."),
]:
    app.command(f"visionsub_apps.cli.{target}", name=name, help=summary)


def main() -> int:
    console.prepare_standard_streams()
    silence_library_diagnostics()
    install_stop_handlers()
    try:
        return _run_command()
    except KeyboardInterrupt:
        return _report_failure("interrupted", EXIT_INTERRUPTED)
    except (CycloptsError, ParameterError) as error:
        return _report_failure(f"{str(error).rstrip('.')} (see --help)", EXIT_USAGE)
    except UnavailableError as error:
        return _report_failure(str(error), EXIT_UNAVAILABLE)
    except VisionsubError as error:
        return _report_failure(str(error), EXIT_FAILED)
    except OSError as error:  # such as help that cannot be printed, or a path too long to look up
        return _report_failure(f"{error}; check the path, and the free space", EXIT_FAILED)
    except MemoryError:
        return _report_failure(
            "out of memory; close other programs or give a smaller input", EXIT_FAILED
        )


def expand_wildcards(arguments: list[str]) -> list[str]:
    """Expand `*` and `?` as a POSIX shell does, since the shells of Windows do not."""
    expanded = []
    for argument in arguments:
        is_pattern = "://" not in argument and ("*" in argument or "?" in argument)
        pattern = argument.replace("[", "[[]")  # brackets are ordinary in Windows file names
        matches = sorted(glob.glob(pattern)) if is_pattern else []  # noqa: PTH207  It may be absolute.
        expanded += matches or [argument]
    return expanded


def _run_command() -> int:
    try:
        arguments = expand_wildcards(sys.argv[1:]) if sys.platform == "win32" else None
        return int(app(arguments, exit_on_error=False, print_error=False))
    except ImportError:
        import_module("visionsub.media")  # names the remedy if it is OpenCV that does not load
        raise


def _report_failure(message: str, code: int) -> int:
    console.flush_stdout()
    console.print_warning(" ".join(message.splitlines()))
    return code
