"""Lets in as much work as the limits allow, and refuses the rest at once.

Only the event loop's thread touches the counts, so they need no lock.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from scenepipe.serve.forms import Upload, uploads_in
from scenepipe.serve.limits import MB, Limits

R = TypeVar("R")
RETRY = {"Retry-After": "1"}


class Room:
    """A number of places, for bytes or for images."""

    def __init__(self, places: int) -> None:
        self.free = places

    def check(self, count: int) -> None:
        if count > self.free:
            raise HTTPException(503, "The server is busy. Try again in a moment.", RETRY)

    def take(self, count: int) -> None:
        self.check(count)
        self.free -= count


class Intake:
    """Reads bodies. Bytes count as they arrive, so a stalled upload keeps no other waiting."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._room = limits, Room(limits.held_mb * MB)

    @asynccontextmanager
    async def uploads(self, request: Request, most: int) -> AsyncIterator[list[Upload]]:
        """They count against the limit until the block ends."""
        announced, held = int(request.headers.get("content-length", 0)), 0
        self._check_size(announced)
        self._room.check(announced)

        async def counted() -> AsyncIterator[bytes]:
            nonlocal held
            async for chunk in self._timely(request):
                self._check_size(held + len(chunk))
                self._room.take(len(chunk))
                held += len(chunk)
                yield chunk

        try:
            yield await uploads_in(counted(), request.headers.get("content-type", ""), most)
        finally:
            self._room.free += held

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_mb * MB:
            raise HTTPException(
                413,
                f"The request is over the limit of {self._limits.body_mb} MB. Send fewer or "
                "smaller images, or start the server with a higher --max-mb.",
            )

    async def _timely(self, request: Request) -> AsyncIterator[bytes]:
        now, more = asyncio.get_running_loop().time, True
        deadline = now() + self._limits.upload_seconds
        while more:
            try:
                async with asyncio.timeout_at(min(deadline, now() + self._limits.pause_seconds)):
                    message = await request.receive()
            except TimeoutError:
                raise HTTPException(408, "The upload was too slow. Send it again.") from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            more = message.get("more_body", False)
            yield message.get("body", b"")


class Lane:
    """Threads with a queue of their own, so that one kind of work never waits behind another."""

    def __init__(self, threads: int, places: int) -> None:
        self.room, self._pool = Room(places), ThreadPoolExecutor(threads)

    async def map(
        self, work: Callable[[Upload], R], uploads: Sequence[Upload], request: Request
    ) -> list[R]:
        """If the client goes away, the work that has not begun is dropped."""
        self.room.take(len(uploads))
        waiting, loop = list(uploads), asyncio.get_running_loop()

        def run(index: int) -> R:
            return work(waiting[index])

        jobs = [loop.run_in_executor(self._pool, run, index) for index in range(len(uploads))]
        results = asyncio.gather(*jobs)
        gone = asyncio.ensure_future(request.receive())  # After the body, no other news can come.
        gone.add_done_callback(lambda _: results.cancel())
        try:
            return await results
        except asyncio.CancelledError:
            if gone.done():
                raise ClientDisconnect from None
            raise
        finally:
            gone.cancel()
            waiting.clear()  # A dropped job stays in the pool's queue, and must hold no image.
            self.room.free += len(jobs)
