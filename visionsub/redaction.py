"""Removing the credentials from stream URLs, before they are printed or stored."""

import os
import re

# A scheme, `user:password@host` or `host/path?key=value`. One letter is a Windows drive.
_URL_LIKE = re.compile(r"\w\w+:/|[^\s:/\\@]{2,}:\S*@[\w\[]|[\w.:-]+/\S*\?\S*=|.*\w\w://")
_URL = re.compile(r"(\w+://)(?:[^/?#]*@)?([\w.-]+|\[[\w:.]+\])(:\d+)?(?:[/?#][^@]*)?")


def is_url_like(text: str) -> bool:
    """Return whether `text` is a URL, also a malformed one, and not the path of a file."""
    return _URL_LIKE.match(text) is not None and not os.path.lexists(text)


def redact_url(url: str) -> str:
    """Return only the scheme, host and port: credentials also occur in the path and the query."""
    match = _URL.fullmatch(url)
    return "".join(match.groups("")) if match else "the given address"
