"""The certificates that a stream trusts, and why a server's is rejected."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from visionsub.errors import ParameterError

TLS_PORTS = {"https": 443, "rtmps": 443, "rtsps": 322}  # the default, by scheme
HANDSHAKE_TIMEOUT_S = 5.0


class TlsTrust:
    """Trusts the PEM certificates in `ca_file`, or else the system's, for the server at `url`.

    A camera's certificate seldom names its address. If `ca_file` is exactly the certificate that
    the server presents, it is pinned: verified under its own name in place of the URL's host.
    """

    def __init__(self, url: str, ca_file: str | os.PathLike[str] | None) -> None:
        self._url, self._can_pin = url, ca_file is not None
        self._pinned_name: str | None = None
        # PyAV's Linux wheel knows only Red Hat's path. SSL_CERT_FILE overrides Python's.
        self._ca_file = ssl.get_default_verify_paths().cafile
        if ca_file is not None:
            self._ca_file = str(Path(ca_file).absolute())
            try:
                self.create_context()
            except OSError as error:
                raise ParameterError(f"ca_file={ca_file} is not a PEM certificate") from error

    def build_ffmpeg_options(self) -> dict[str, str]:
        """Return FFmpeg's TLS options. With a `ca_file`, this may connect to the server."""
        if self._can_pin and self._pinned_name is None:
            self._pinned_name = self._find_pinned_name()
        options = {"tls_verify": "1", "ca_file": self._ca_file, "verifyhost": self._pinned_name}
        return {name: value for name, value in options.items() if value}

    def create_context(self) -> ssl.SSLContext:
        """Return the equivalent of `build_ffmpeg_options` for Python's sockets."""
        context = ssl.create_default_context(cafile=self._ca_file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg does not enforce it either
        context.check_hostname = self._pinned_name is None
        return context

    def find_certificate_problem(self) -> str | None:
        """Repeat the handshake, because FFmpeg reports a rejected certificate as an I/O error."""
        with suppress(OSError, ValueError):
            try:
                with self._connect(self.create_context()):
                    pass
            except ssl.SSLCertVerificationError as error:
                return error.verify_message.rstrip(".")
        return None

    def _find_pinned_name(self) -> str | None:
        context = self.create_context()
        context.check_hostname = False
        with suppress(OSError, ValueError), self._connect(context) as connection:
            pem = Path(str(self._ca_file)).read_text(encoding="ascii").strip()
            is_single = pem.count(ssl.PEM_HEADER) == 1
            if is_single and ssl.PEM_cert_to_DER_cert(pem) == connection.getpeercert(True):
                return _get_certificate_name(connection.getpeercert() or {})
        return None

    @contextmanager
    def _connect(self, context: ssl.SSLContext) -> Iterator[ssl.SSLSocket]:
        url = urlsplit(self._url)
        if url.scheme not in TLS_PORTS:
            raise ValueError(f"scheme={url.scheme} does not use TLS")
        address = url.hostname, url.port or TLS_PORTS[url.scheme]
        with (
            socket.create_connection(address, HANDSHAKE_TIMEOUT_S) as connection,
            context.wrap_socket(connection, server_hostname=url.hostname) as tls_connection,
        ):
            yield tls_connection


def _get_certificate_name(certificate: dict[str, Any]) -> str | None:
    fields = [*certificate.get("subjectAltName", ())]
    fields += [field for component in certificate.get("subject", ()) for field in component]
    return next(
        (name for kind, name in fields if kind in ("DNS", "IP Address", "commonName")), None
    )
