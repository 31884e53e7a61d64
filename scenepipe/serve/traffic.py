"""Reads uploads and queues their work within the limits, and refuses the rest at once.

Only the event loop's thread touches the counts, so they need no lock.
"""

import asyncio
import io
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from scenepipe.serve.limits import MB, Limits

Chunks = AsyncGenerator[bytes]
RETRY = {"Retry-After": "1"}
HOW_TO_SEND = "Send images as the form field `file`, or one image as the whole body."

logging.getLogger("python_multipart").addHandler(logging.NullHandler())  # The client is told.


class Upload(NamedTuple):
    name: str | None  # Only ever sent back.
    data: bytes


class Capacity:
    """How many more bytes, or images, the server can take."""

    def __init__(self, size: int) -> None:
        self.free = size

    def check(self, count: int) -> None:
        if count > self.free:
            raise HTTPException(503, "The server is busy. Try again in a moment.", RETRY)

    def take(self, count: int) -> None:
        self.check(count)
        self.free -= count


class BodyReader:
    """Bytes count as they arrive, so a stalled upload keeps no other waiting."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._capacity = limits, Capacity(limits.held_mb * MB)

    @asynccontextmanager
    async def uploads(self, request: Request, most: int) -> AsyncIterator[list[Upload]]:
        """They count against the limit until the block ends."""
        announced, held = int(request.headers.get("content-length", 0)), 0
        self._check_size(announced)
        self._capacity.check(announced)

        async def chunks() -> Chunks:
            nonlocal held
            deadline, more = asyncio.get_running_loop().time() + self._limits.upload_seconds, True
            while more:
                chunk, more = await self._receive(request, deadline)
                self._check_size(held + len(chunk))
                self._capacity.take(len(chunk))
                held += len(chunk)
                yield chunk

        try:
            yield await self._parse(request.headers, chunks(), most)
        finally:
            self._capacity.free += held

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_mb * MB:
            raise HTTPException(
                413,
                f"The request is over the limit of {self._limits.body_mb} MB. Send fewer or "
                "smaller images, or start the server with a higher --max-mb.",
            )

    async def _receive(self, request: Request, deadline: float) -> tuple[bytes, bool]:
        """The next chunk, and whether more follow."""
        pause_ends = asyncio.get_running_loop().time() + self._limits.pause_seconds
        try:
            async with asyncio.timeout_at(min(deadline, pause_ends)):
                message = await request.receive()
        except TimeoutError:
            raise HTTPException(408, "The upload was too slow. Send it again.") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return message.get("body", b""), message.get("more_body", False)

    async def _parse(self, headers: Headers, chunks: Chunks, most: int) -> list[Upload]:
        if headers.get("content-type", "").lower().startswith("multipart/form-data"):
            largest = self._limits.body_mb * MB
            form = _Form(headers, chunks, max_files=most, max_fields=most, max_part_size=largest)
            uploads = await form.uploads()
        else:  # Whatever its type: curl calls any body a URL-encoded form.
            body = io.BytesIO()
            async for chunk in chunks:
                body.write(chunk)
            uploads = [Upload(None, body.getvalue())] if body.tell() else []
        if not uploads:
            raise HTTPException(400, f"The request holds no image. {HOW_TO_SEND}")
        return uploads


class _Form(MultiPartParser):
    """Starlette's parser would move a large file to disk, and accept a form that is cut short."""

    spool_max_size = 0  # No limit.
    _complete = False

    def on_end(self) -> None:
        self._complete = True

    async def uploads(self) -> list[Upload]:
        too_many = f"Too many files: the limit is {self.max_files} in a request."
        damaged = f"The form is damaged or cut short. {HOW_TO_SEND}"
        try:
            form = await self.parse()
        except MultiPartException as error:
            refusal = (413, too_many) if error.message.startswith("Too many") else (400, damaged)
            raise HTTPException(*refusal) from None
        try:
            if not self._complete:
                raise HTTPException(400, damaged)
            uploads = [_upload(field, value) for field, value in form.multi_items()]
        finally:
            await form.close()
        if len(uploads) > self.max_files:  # Starlette counts files without a name apart.
            raise HTTPException(413, too_many)
        return uploads


def _upload(field: str, value: UploadFile | str) -> Upload:
    if field != "file":
        raise HTTPException(
            400,
            f"The form has the unknown field `{field[:100]}`. {HOW_TO_SEND} Parameters go in the "
            "URL, as in /predict?top=3.",
        )
    if isinstance(value, str):  # A file without a name, which Starlette has decoded as Latin-1.
        return Upload(None, value.encode("latin-1", "replace"))
    return Upload(value.filename, value.file.read())


class WorkQueue:
    """Threads with a queue of their own, so that one kind of work never waits behind another."""

    def __init__(self, threads: int, size: int) -> None:
        self.capacity, self._pool = Capacity(size), ThreadPoolExecutor(threads)

    async def map[R](
        self, work: Callable[[Upload], R], uploads: Sequence[Upload], request: Request
    ) -> list[R]:
        """If the client goes away, the work that has not begun is dropped."""
        self.capacity.take(len(uploads))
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
            self.capacity.free += len(jobs)
