"""Makes Ctrl-C safe at any moment, and keeps the environment of a caller such as a notebook.

It loads before any slow library.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

MESSAGE = "Interrupted."
STATUS = 130


def exit_on_interrupt() -> None:
    """For the start of a program, which has nothing to clean up yet."""
    # A background job ignores the signal, and stays so.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit)


@contextmanager
def raising_on_interrupt() -> Iterator[None]:
    """For the work itself, which cleans up as a KeyboardInterrupt passes through it."""
    if signal.getsignal(signal.SIGINT) is not _exit:
        yield
        return
    signal.signal(signal.SIGINT, _raise_unless_importing)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, _exit)


@contextmanager
def interrupting_between_imports() -> Iterator[None]:
    """For a caller's process, which lives on: a half-loaded torch could never be imported again."""
    handler, outer = signal.getsignal(signal.SIGINT), _imports_under_way(sys._getframe())
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    retry: threading.Timer | None = None

    def after_imports(number: int, frame: FrameType | None) -> None:
        nonlocal retry
        if retry:
            retry.cancel()
        retry = None
        if _imports_under_way(frame) > outer:
            retry = threading.Timer(0.05, signal.raise_signal, [number])
            retry.start()
        else:
            handler(number, frame)

    signal.signal(signal.SIGINT, after_imports)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if retry:
            after_imports(signal.SIGINT, None)


@contextmanager
def restoring_environment() -> Iterator[None]:
    """Libraries set variables as they load, which the caller's own programs would inherit."""
    before = dict(os.environ)
    try:
        yield
    finally:
        # ONNX Runtime may look for its variable again, when it first runs a model.
        for name in os.environ.keys() - before.keys() - {"ORT_DISABLE_TELEMETRY"}:
            del os.environ[name]
        os.environ.update(before)


def _imports_under_way(frame: FrameType | None) -> int:
    count = 0
    while frame:
        count += frame.f_code.co_filename.startswith("<frozen importlib")
        frame = frame.f_back
    return count


def _exit(number: int, frame: FrameType | None) -> None:
    os.write(2, f"{MESSAGE}\n".encode())
    os._exit(STATUS)


def _raise_unless_importing(number: int, frame: FrameType | None) -> None:
    """A library that is loading may swallow an exception, or turn it into an ImportError."""
    if _imports_under_way(frame):
        _exit(number, frame)
    raise KeyboardInterrupt
