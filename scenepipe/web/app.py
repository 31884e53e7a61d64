"""The base of both servers: a FastAPI app with static files, errors in JSON, and a guard.

A refusal is always `{"error": "the cause and the way out"}`. The guard keeps other sites' pages
away from a server, although the user's browser can reach both.
"""

import asyncio
import json
import mimetypes
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError, some

LINGER_SECONDS = 10
QUIET_SECONDS = 1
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

# Windows may call a script plain text, and a browser then refuses to run it.
mimetypes.add_type("text/javascript", ".js")


def web_app(static: Path, any_host: bool = False, **settings: Any) -> FastAPI:
    """`/` is `static/index.html`, and `/static/` has that folder's files and the shared ones.

    The settings go to FastAPI. Its own pages of docs are off, because they load from a CDN.
    """
    defaults: dict[str, Any] = {"openapi_url": None, "docs_url": None, "redoc_url": None}
    app = FastAPI(version=__version__, default_response_class=Json, **defaults | settings)
    app.add_middleware(Guard, any_host=any_host)
    app.mount("/static", StaticFiles(directory=static, packages=[("scenepipe.web", "static")]))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(static / "index.html")

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        _let_go(error)
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(ScenepipeError)
    async def bad_input(request: Request, error: ScenepipeError) -> Response:
        _let_go(error)
        return refusal(400, str(error))

    @app.exception_handler(RequestValidationError)
    async def bad_fields(request: Request, error: RequestValidationError) -> Response:
        found = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return refusal(422, some(found, separator="; "))

    @app.exception_handler(ClientDisconnect)
    async def gone(request: Request, error: ClientDisconnect) -> Response:
        return refusal(400, "The request broke off.")

    @app.exception_handler(Exception)
    async def bug(request: Request, error: Exception) -> Response:
        return refusal(500, "The server failed. Its terminal or log has the details.")

    return app


def _let_go(error: Exception) -> None:
    """Its frames hold the request's body, for as long as a slow client draws out the refusal."""
    error.__traceback__ = error.__context__ = None


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, which can also spell a file's name that is not UTF-8."""
        return json.dumps(content, allow_nan=False).encode()


class _Refusal(Json):
    """Goes out at once, but ends only when the client has stopped sending.

    Many clients read nothing until they have sent all. If the connection closed before that, they
    would see a broken pipe, and not the reason.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        if scope["http_version"] == "1.0" or dict(scope["headers"]).get(b"connection") == b"close":
            await _discard_rest(receive)  # On other connections, uvicorn does.
        await send({"type": "http.response.body"})


async def _discard_rest(receive: Receive) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await asyncio.wait_for(receive(), QUIET_SECONDS)).get("more_body"):
                pass


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> Json:
    return _Refusal({"error": message}, status, headers)


class Guard:
    """Middleware. An answer that sets one of `HEADERS` itself keeps its own value."""

    def __init__(self, app: ASGIApp, any_host: bool) -> None:
        self._app, self._any_host, self._proxies = app, any_host, _proxy_hosts()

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
        host = headers.get("host", "").lower()
        if not (self._any_host or LOCAL_HOST.fullmatch(host) or host in self._proxies):
            return (
                "This server answers only under the names localhost and 127.0.0.1. If you reach "
                f"it through a proxy of your own, start it with SCENEPIPE_HOSTS={host}."
            )
        foreign = _from_another_site(headers, own={host, *self._proxies})
        if foreign and not _follows_a_link(scope, headers):
            return "This server does not answer the pages of other sites."
        return None


def _proxy_hosts() -> set[str]:
    """The names, with any port, under which the user's own proxy shows this server."""
    given = (os.environ.get(name, "") for name in ("SCENEPIPE_HOSTS", "JUPYTERHUB_PUBLIC_URL"))
    return {_host_of(address) for addresses in given for address in addresses.split(",")} - {""}


def _host_of(address: str) -> str:
    return address.strip().lower().split("://", 1)[-1].partition("/")[0]


def _from_another_site(headers: Headers, own: set[str]) -> bool:
    """A program sends neither header. A browser sends the first only to loopback and HTTPS."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and _host_of(origin) not in own


def _follows_a_link(scope: Scope, headers: Headers) -> bool:
    """The page that holds the link cannot read what it leads to."""
    return scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
