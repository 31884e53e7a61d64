"""Opens a port, and runs an app on it until Ctrl-C or SIGTERM."""

import asyncio
import errno
import ipaddress
import signal
import socket
from types import FrameType
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from scenepipe.core.errors import ScenepipeError, printable

LOOPBACK = "127.0.0.1"
IDLE_SECONDS = 15


def listen(port: int, host: str = LOOPBACK) -> socket.socket:
    """Port 0 takes any free one. Clients that come before `run` wait for it."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        raise ScenepipeError(_why_not(error, printable(host), port)) from None
    # asyncio leaves this out for a socket that it did not make, and each answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _why_not(error: Exception, host: str, port: int) -> str:
    number = getattr(error, "errno", None)
    if number in (errno.EADDRINUSE, errno.EACCES):
        state = "in use" if number == errno.EADDRINUSE else "not open to this user"
        return f"Port {port} is {state}. Choose another with --port; --port 0 takes a free one."
    return (
        f"--host is {host or 'empty'}, which is not an address of this machine. Give {LOOPBACK} "
        "for this machine alone, or 0.0.0.0 for all its networks."
    )


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Connection(H11Protocol):
    """On h11, because uvicorn's other parser puts no limit on the size of headers.

    uvicorn would wait for ever for a client that sends no headers, goes on sending after a refusal,
    or reads no answer. This drops one that is found in such a state twice in a row.
    """

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._check(was_idle=False, earlier=None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _check(self, was_idle: bool, earlier: object) -> None:
        idle = self.cycle is None or self.cycle.response_complete or self.flow.write_paused
        if idle and was_idle and self.cycle is earlier:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(IDLE_SECONDS, self._check, idle, self.cycle)


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own ends in the signal's status, and after a second Ctrl-C in tracebacks."""
        self.should_exit = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_Connection,
        ws="none",
        timeout_keep_alive=IDLE_SECONDS,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )
    return _Server(config)


def run(app: ASGIApp, listener: socket.socket, announcement: str) -> None:
    """Return once a signal has come and the requests under way have their answers."""
    server = server_for(app)
    # Before the announcement, on which a caller may act sooner than uvicorn sets its handlers.
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = {number: signal.signal(number, server.handle_exit) for number in stops}
    print(f"{announcement} at {address(listener)} (Ctrl-C stops it)", flush=True)
    try:
        server.run([listener])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
