"""`visionsub serve`. The server is imported on use, to keep `--help` fast."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from visionsub_apps.cli import console
from visionsub_apps.cli.faces.options import GalleryFile, Model


def serve_directory(
    directory: Path = Path(),
    /,
    *,
    port: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))] = None,
    no_browser: bool = False,
    gallery: GalleryFile = None,
    model: Model = "builtin",
) -> None:
    """Use all three applications in the browser, on this machine only.

    Parameters
    ----------
    directory
        The only directory that the pages read. Uploads and outputs are written into it.
    port
        The port on 127.0.0.1. By default 8730, or a free one if that is in use.
    no_browser
        Only print the URL.
    """
    from visionsub_apps.web.launcher import ServerOptions, run_server

    def print_url(url: str) -> None:
        console.print_text(url)
        console.print_warning(f"serving {directory.absolute()} at this URL; Ctrl-C stops it")

    options = ServerOptions(directory=directory, gallery=gallery, model=model)
    run_server(options, port=port, opens_browser=not no_browser, on_ready=print_url)
