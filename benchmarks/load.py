"""Starts a server on loopback and sends it requests.

The clients share the cores with the server, so they send bytes that were made beforehand.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

import psutil

from benchmarks.harness import REPOSITORY

Request = list[bytes]  # In pieces, which may be one object many times over.
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
PATIENCE_SECONDS = 120


def form(image: bytes) -> Request:
    part = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
    body = part + image + b"\r\n--edge--\r\n"
    kind = b"Content-Type: multipart/form-data; boundary=edge\r\n"
    return [HEAD + kind + b"Content-Length: %d\r\n\r\n" % len(body) + body]


def padded(image: bytes, megabytes: int, chunked: bool = False) -> Request:
    pieces = [image.ljust(10**6), *[bytes(10**6)] * (megabytes - 1)]
    if not chunked:
        return [HEAD + b"Content-Length: %d\r\n\r\n" % (megabytes * 10**6), *pieces]
    chunks = [each for piece in pieces for each in (b"%x\r\n" % len(piece), piece, b"\r\n")]
    return [HEAD + b"Transfer-Encoding: chunked\r\n\r\n", *chunks, b"0\r\n\r\n"]


class Reply(NamedTuple):
    status: int
    seconds: float


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    port: int

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def send(self, requests: Sequence[Request], count: int, clients: int) -> list[Reply]:
        """Each client sends its next request as soon as it has the answer to its last."""
        pending = islice(cycle(requests), count)

        async def all_clients() -> list[list[Reply]]:
            return await asyncio.gather(*(self._client(pending) for _ in range(clients)))

        return [reply for replies in asyncio.run(all_clients()) for reply in replies]

    async def _client(self, pending: Iterable[Request]) -> list[Reply]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        replies = []
        for request in pending:
            start = time.perf_counter()
            async with asyncio.timeout(PATIENCE_SECONDS):
                for piece in request:
                    writer.write(piece)
                    await writer.drain()
                head = await reader.readuntil(b"\r\n\r\n")
                [length] = re.findall(rb"content-length: (\d+)", head)
                await reader.readexactly(int(length))
            replies.append(Reply(int(head.split()[1]), time.perf_counter() - start))
        writer.close()
        return replies


@contextmanager
def started(*arguments: object, cap_mb: int | None = None) -> Iterator[Server]:
    """Python with these arguments, which must make it print its address."""
    command = [sys.executable, *map(str, arguments)]
    if cap_mb:
        command = ["sh", "-c", f'ulimit -d {cap_mb * 10**6 // 1024} && exec "$@"', "sh", *command]
    with psutil.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as process:
        try:
            [port] = re.findall(r"http://127\.0\.0\.1:(\d+)", process.stdout.readline())
            yield Server(process, int(port))
        finally:
            process.kill()
