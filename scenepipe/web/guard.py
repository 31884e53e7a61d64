"""Keeps other sites' pages away from a server, although the user's browser can reach both."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenepipe.web.answers import refusal

# Nobody can point these names at another machine, so a page that has one came from this server.
LOCAL_HOST = re.compile(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", re.IGNORECASE)
POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)
HEADERS = {
    b"content-security-policy": POLICY.encode(),
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"cache-control": b"no-cache",  # Another project or release may have had this port before.
}


class Guard:
    """Middleware. An answer that sets one of `HEADERS` itself keeps its own value."""

    def __init__(self, app: ASGIApp, any_host: bool) -> None:
        self._app, self._any_host = app, any_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                names = {name for name, _ in own}
                message["headers"] = own + [
                    pair for pair in HEADERS.items() if pair[0] not in names
                ]
            await send(message)

        objection = self._objection(scope) if scope["type"] == "http" else None
        app = refusal(403, objection) if objection else self._app
        await app(scope, receive, send_guarded)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not self._any_host and not LOCAL_HOST.fullmatch(headers.get("host", "")):
            return "This server answers only under the names localhost and 127.0.0.1."
        if _from_another_site(headers) and not _follows_a_link(scope, headers):
            return "This server does not answer the pages of other sites."
        return None


def _from_another_site(headers: Headers) -> bool:
    """A program sends neither header. A browser sends the first only to loopback and HTTPS."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """The page that holds the link cannot read what it leads to."""
    return scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
