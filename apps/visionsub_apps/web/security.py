"""The checks that every request passes: Host, Origin and the token."""

import re
import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::(\d{1,5}))?")
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # a browser's disk cache would outlive `forget`
}
TOKEN_REMEDY = "open the URL that `visionsub serve` printed in the terminal, with its token"
LOCKED_PAGE = (
    '<!doctype html><html lang="en"><meta name="color-scheme" content="light dark">'
    "<title>visionsub</title><h1>This page needs its token</h1><p>Open the whole URL that "
    "<code>visionsub serve</code> printed in the terminal. It changes with every start."
)


@dataclass(frozen=True)
class SecurityMiddleware:
    """Admit only requests from this server's own page, or from a program that has the token.

    `GET /?token=...` exchanges the token for an HttpOnly cookie. A program sends the header
    `Authorization: Bearer ...` instead.
    """

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        is_request = scope["type"] != "lifespan"
        response = self._intercept_request(HTTPConnection(scope)) if is_request else None
        if response is not None and scope["type"] == "websocket":
            await send({"type": "websocket.close"})  # refuses the handshake with status 403
        else:
            await (response or self.app)(scope, receive, send_with_headers)

    def _intercept_request(self, request: HTTPConnection) -> Response | None:
        """Return the refusal or the redirect to send, or None to pass the request on."""
        headers, path, method = request.headers, request.scope["path"], request.scope.get("method")
        if (host := LOOPBACK_HOST.fullmatch(headers.get("host", ""))) is None:
            return _make_refusal(403, "the Host header must be 127.0.0.1 or localhost")
        origin = headers.get("origin")
        is_cross_origin = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if origin not in (None, f"http://{host[0]}") or (is_cross_origin and path != "/"):
            return _make_refusal(403, "the request comes from another origin")
        cookie_name = f"visionsub-{host[1]}"  # all ports of a host share their cookies
        if (method, path) == ("GET", "/") and self._is_token(request.query_params.get("token")):
            redirect = RedirectResponse("/", 303)
            redirect.set_cookie(cookie_name, self.token, httponly=True, samesite="lax")
            return redirect
        if not self._is_token(headers.get("authorization", "").removeprefix("Bearer ")):
            if not self._is_token(request.cookies.get(cookie_name)):
                page = HTMLResponse(LOCKED_PAGE, 401)
                return page if path == "/" else _make_refusal(401, TOKEN_REMEDY)
            if origin is None and method not in ("GET", "HEAD"):
                return _make_refusal(403, "a write with the cookie needs an Origin header")
        return None

    def _is_token(self, candidate: str | None) -> bool:
        return secrets.compare_digest((candidate or "").encode(), self.token.encode())


def _make_refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
