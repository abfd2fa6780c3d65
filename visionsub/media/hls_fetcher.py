"""Fetching HLS over HTTPS for FFmpeg, which does not apply its `ca_file` option to segments."""

import io
import ssl
from collections.abc import Mapping
from http.client import HTTPException
from urllib import request
from urllib.parse import unquote, urlsplit

MAX_SEGMENT_BYTES = 256 * 2**20  # ten seconds at 200 Mbit/s
# Connection reuse requires FFmpeg's own HTTP client.
DEMUXER_OPTIONS = {"http_persistent": "0", "http_multiple": "0"}


class HlsFetcher:
    """Downloads the playlists and segments of `url`, whose credentials go only to its own host."""

    def __init__(
        self, url: str, context: ssl.SSLContext, timeout: float, *, use_proxy: bool
    ) -> None:
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        passwords = request.HTTPPasswordMgrWithDefaultRealm()
        if parts.username is not None:
            credentials = unquote(parts.username), unquote(parts.password or "")
            passwords.add_password(None, f"https://{host}", *credentials)
        self._opener = request.build_opener(
            request.ProxyHandler(None if use_proxy else {}),
            request.HTTPSHandler(context=context),
            request.HTTPBasicAuthHandler(passwords),
            request.HTTPDigestAuthHandler(passwords),
        )
        self._url, self._timeout = parts._replace(netloc=host).geturl(), timeout

    def resolve_url(self) -> str:
        """Return the playlist's URL after redirects, to which its entries are relative."""
        with self._opener.open(self._url, timeout=self._timeout) as response:
            return str(response.url)

    def fetch_url(self, url: str, _flags: int, options: Mapping[str, str]) -> io.BytesIO:
        """The `io_open` callback of `av.open`."""
        if not url.startswith(("http://", "https://")):
            raise HTTPException  # a local file or an encrypted segment
        headers = {}
        if end_offset := int(options.get("end_offset", 0)):
            headers["Range"] = f"bytes={options.get('offset', 0)}-{end_offset - 1}"
        with self._opener.open(
            request.Request(url, None, headers), None, self._timeout
        ) as response:
            return io.BytesIO(response.read(MAX_SEGMENT_BYTES))
