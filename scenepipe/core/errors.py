"""Failures that a user can act on, and how a program reports them."""

import atexit
import errno
import gc
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scenepipe.core import interrupts


class ScenepipeError(Exception):
    """Bad input. The message names the file or parameter, the cause and the way out."""


class PictureError(ScenepipeError):
    """One file cannot be read as an image."""


def some(names: Iterable[str], limit: int = 8, separator: str = ", ") -> str:
    """Join the first few names for a message, and count the rest."""
    names = [printable(name) for name in names]
    rest = [f"and {len(names) - limit:,} more"] if len(names) > limit else []
    return separator.join(names[:limit] + rest)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    """Of a library's error, for a message of ours."""
    return str(error).strip().partition("\n")[0][:200]


def bad_rows(file_name: str, problems: list[str]) -> ScenepipeError:
    """One error for all that is wrong with a table, so that one edit can fix it."""
    return ScenepipeError(f"{file_name} has bad rows:\n  " + some(problems, 50, "\n  "))


@contextmanager
def system_errors_explained() -> Iterator[None]:
    """A full disk, a missing file or a lack of memory is no bug, and has a way out."""
    try:
        yield
    except BrokenPipeError:
        raise  # `| head` closed the pipe; the command line ends quietly on this.
    except OSError as error:
        advice = ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            advice = " Free some disk space and run the command again; finished work is kept."
        elif error.errno == errno.ENOENT and re.match(r"data[/\\]0[2-6]_", str(error.filename)):
            advice = " An earlier stage writes it, so run `dvc repro` first."
        place = f": {error.filename}" if error.filename else ""
        raise ScenepipeError(f"{error.strerror or error}{place}.{advice}") from error
    except MemoryError as error:
        raise ScenepipeError(
            "There is not enough memory. Close other programs, or use fewer or smaller images or "
            "a smaller model, and run the command again; finished work is kept."
        ) from error


@contextmanager
def plain_errors() -> Iterator[None]:
    """End a program with one message and a non-zero status where the cause is not a bug."""
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    try:
        with interrupts.raising_on_interrupt(), system_errors_explained():
            yield
    except ScenepipeError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print(interrupts.MESSAGE, file=sys.stderr)
        sys.exit(interrupts.STATUS)
    finally:
        gc.freeze()  # Spares the exit a last search for garbage among torch's many objects.
        atexit.register(_close_stderr)


def _close_stderr() -> None:
    """Triton, which torch loads, would list the objects that were spared as hundreds of leaks."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
