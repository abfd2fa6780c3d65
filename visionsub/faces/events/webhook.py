"""Posting events to a URL from a background thread."""

import base64
import http.client
import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from typing import Self
from urllib.parse import quote, unquote_to_bytes, urlsplit, urlunsplit

from visionsub.errors import ParameterError
from visionsub.faces.events.records import Event
from visionsub.redaction import redact_url

MAX_QUEUE_LENGTH = 1000  # events; the oldest is dropped first
REQUEST_TIMEOUT_S = 5.0
RETRY_DELAYS_S = (0.5, 2.0, 8.0)  # covers a short restart, after which a greeting is stale
CLOSE_TIMEOUT_S = 5.0  # for the queued events at exit
RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
CONNECTION_TYPES: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}


class Webhook:
    """A context manager that posts events as JSON, in order, without blocking the caller.

    It connects only to the host of `url`: it follows no redirect and uses no proxy.

    Parameters
    ----------
    url : str
        An HTTP or HTTPS URL. A user and password in it are sent as basic authentication. No
        message contains more of it than the scheme, host and port.
    on_warning : callable, optional
        Called with a message, possibly on another thread, when delivery starts to fail, when it
        recovers, and at exit if events were lost.
    """

    def __init__(self, url: str, on_warning: Callable[[str], None] = lambda _: None) -> None:
        try:
            parts = urlsplit(url.strip())
            self._connection_type = CONNECTION_TYPES[parts.scheme]
            self._host = (parts.hostname or "").encode("idna").decode()
            self._port = parts.port or self._connection_type.default_port
            if not self._host or " " in self._host or not self._host.isprintable():
                raise ValueError
            target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
            self._target = quote(target, safe="%/:=&?~+!$,;'@()*[]")
        except KeyError, ValueError:
            raise ParameterError(
                "the webhook URL must have the form http://HOST[:PORT]/PATH or https://..."
            ) from None
        self._headers = {"Content-Type": "application/json"}
        if parts.username is not None:
            credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._name, self._on_warning = redact_url(url.strip()), on_warning
        self._queue: deque[bytes] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._condition, self._aborted = threading.Condition(), threading.Event()
        self._is_closing = self._is_failing = False
        self._event_count = self._delivered_count = 0
        self._thread = threading.Thread(target=self._deliver_queue, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._condition:
            self._is_closing = True
            self._condition.notify()
        self._thread.join(CLOSE_TIMEOUT_S)
        self._aborted.set()
        if lost_count := self._event_count - self._delivered_count:
            self._on_warning(
                f"the webhook at {self._name} missed {lost_count} of {self._event_count} events"
            )

    def post_event(self, event: Event) -> None:
        """Queue `event`, and return at once."""
        with self._condition:
            self._queue.append(json.dumps(event.to_dict()).encode())
            self._event_count += 1
            self._condition.notify()

    def _deliver_queue(self) -> None:
        while not self._aborted.is_set():
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._is_closing)
                if not self._queue:
                    return
                body = self._queue.popleft()
            self._deliver_body(body)

    def _deliver_body(self, body: bytes) -> None:
        for delay_s in (0, *RETRY_DELAYS_S):
            if self._aborted.wait(delay_s):
                return
            try:
                status = self._send_request(body)
            except (OSError, http.client.HTTPException) as error:
                # The text of an HTTPException may quote the response, and that the secret path.
                self._report_failure(getattr(error, "strerror", None) or type(error).__name__)
                continue
            if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
                self._report_success()
                return
            self._report_failure(f"HTTP status {status}")
            if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in RETRYABLE_CLIENT_ERRORS:
                return

    def _send_request(self, body: bytes) -> int:
        connection = self._connection_type(self._host, self._port, timeout=REQUEST_TIMEOUT_S)
        with closing(connection):
            connection.request("POST", self._target, body, self._headers)
            with connection.getresponse() as response:
                return response.status

    def _report_failure(self, reason: str) -> None:
        if not self._is_failing and not self._aborted.is_set():
            self._on_warning(f"the webhook at {self._name} fails ({reason}); check the receiver")
        self._is_failing = True

    def _report_success(self) -> None:
        self._delivered_count += 1
        if self._is_failing:
            self._on_warning(f"the webhook at {self._name} works again")
        self._is_failing = False
