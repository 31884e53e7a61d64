"""A FastAPI app with the guard, errors in JSON, and a folder of static files."""

import mimetypes
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.web.answers import Json, refusal
from scenepipe.web.guard import Guard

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
