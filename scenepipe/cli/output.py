"""Opens the place where predictions go. Unless forced, it replaces only our own untouched output.

No look at a table can tell whether a user has corrected it. So each output leaves a receipt in the
cache folder, named after its place and its content.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import TEXT, replacing
from scenepipe.core.paths import cache_folder

RECEIPTS_KEPT = 8  # For each place. More than one, since several runs may end at once.


def holds_something(path: Path | None) -> bool:
    return path is not None and path.is_file() and path.stat().st_size > 0


@contextmanager
def text_output(path: Path | None, force: bool) -> Iterator[IO[str]]:
    """Standard output, or a file that changes only if the block ends without an error."""
    if path is None:
        if not sys.stdout.isatty():
            sys.stdout.reconfigure(**TEXT, line_buffering=False)  # type: ignore[union-attr]
        yield sys.stdout
    elif path.exists() and not path.is_file():  # A pipe or a device cannot be renamed over.
        with path.open("w", **TEXT) as file:
            yield file
    else:
        _check_replaceable(path, force)
        with replacing(path.resolve(), "w") as file:
            yield file
            file.flush()
            _check_replaceable(path, force)  # It may have been edited during a long run.
            with suppress(OSError):  # Without a receipt, the next run asks for --force.
                _keep(_receipt(path, content=Path(file.name)))


def _check_replaceable(path: Path, force: bool) -> None:
    if not holds_something(path):
        return
    with path.open("rb") as old:
        if b"\0" in old.read(4096):  # A slip such as `--output *.jpg`.
            raise ScenepipeError(f"--output would overwrite {path}, which is not text.")
    if not force and not os.path.exists(_receipt(path, content=path)):
        raise ScenepipeError(
            f"--output would overwrite {path}, which `scenepipe predict` did not write here, or "
            "which has been edited since. Choose another name, or add --force to replace it."
        )


def _receipt(place: Path, content: Path) -> Path:
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return (
        cache_folder() / "outputs-1" / hashlib.sha256(bytes(place.resolve())).hexdigest() / digest
    )


def _keep(receipt: Path) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    receipt.parent.mkdir(parents=True, exist_ok=True)
    receipt.touch()
    for old in sorted(receipt.parent.iterdir(), key=os.path.getmtime)[:-RECEIPTS_KEPT]:
        old.unlink()
