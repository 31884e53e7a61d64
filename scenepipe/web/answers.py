"""Answers in JSON. A refusal is always `{"error": "the cause and the way out"}`."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

LINGER_SECONDS = 10
QUIET_SECONDS = 1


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
