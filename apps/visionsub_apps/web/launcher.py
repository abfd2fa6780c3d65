"""Listening on the loopback interface, and opening the browser while the server is imported."""

import html
import os
import secrets
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from visionsub.errors import UnavailableError
from visionsub_apps.web.workspace import Workspace

if TYPE_CHECKING:
    from visionsub.faces import Gallery

HOST = "127.0.0.1"
DEFAULT_PORT = 8730  # a browser remembers the camera permission for each port


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """The served directory, and the `--gallery` and `--model` of the face commands."""

    directory: Path
    gallery: Path | None = None
    model: str = "builtin"


def run_server(
    options: ServerOptions,
    *,
    port: int | None,
    opens_browser: bool,
    on_ready: Callable[[str], None],
) -> None:
    """Serve until a stop signal, then cancel the jobs and wait for them to close their outputs.

    `on_ready` is called with the URL, including its token, once connections are accepted.
    """
    workspace, gallery = Workspace(options.directory), _open_custom_gallery(options)
    token = secrets.token_urlsafe(32)
    with _open_listener(port) as listener, suppress(KeyboardInterrupt):
        url = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        on_ready(url)
        with _open_browser(url) if opens_browser and _has_browser() else nullcontext():
            # The browser starts during these imports; its request waits in the listener's backlog.
            from visionsub_apps.web.context import Services
            from visionsub_apps.web.server import create_app, create_server

            with closing(Services(workspace, gallery)) as services:
                create_server(create_app(services, token)).run([listener])


def _open_custom_gallery(options: ServerOptions) -> Gallery | None:
    """Report a wrong `--gallery` or `--model` in the terminal. The default is opened on use."""
    if options == ServerOptions(directory=options.directory):
        return None
    from visionsub.faces import Gallery, load_model

    return Gallery(options.gallery, model=load_model(options.model, options.gallery))


def _open_listener(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((HOST, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _open_listener(0)
        reason = os.strerror(error.errno or 0)
        raise UnavailableError(
            f"cannot listen on port={port} ({reason}); choose another --port"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # connections inherit it
    return listener


def _has_browser() -> bool:
    """Without a display, `webbrowser` would start a text browser in the terminal."""
    return sys.platform != "linux" or any(
        map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"])
    )


@contextmanager
def _open_browser(url: str) -> Iterator[None]:
    """Open a private file that redirects to `url`, since other users can read command lines."""
    with tempfile.TemporaryDirectory(prefix="visionsub-") as directory:
        path, target = Path(directory, "open.html"), html.escape(url)
        path.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0;url={target}">'
            f'<a href="{target}">Open visionsub</a>'
        )
        threading.Thread(target=webbrowser.open, args=[path.as_uri()], daemon=True).start()
        yield
