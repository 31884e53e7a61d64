"""The one rule for a file that a user names as a command's output.

It is replaced only if it is empty, or is an earlier output that nobody has edited. To know that,
each output's checksum is recorded under its path in the cache folder. A path with no record may
hold an output from another machine, which is then known by the signature of its kind.
"""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.core.files import replacing
from scenepipe.core.paths import cache_folder

CHECKSUMS_KEPT = 8  # For each path. More than one, since several runs may end at once.
HEAD_BYTES = 4096  # A signature is among a file's first bytes.


def is_replaceable(path: Path, signature: bytes = b"", checksums: Collection[str] = ()) -> bool:
    """`checksums` are those of earlier outputs that the caller has recorded itself."""
    if not path.is_file():
        return not path.exists()
    if not path.stat().st_size:
        return True
    if known := {*checksums, *(record.name for record in _records(path, signature))}:
        return _checksum(path) in known
    return bool(signature) and signature in _head(path)


def check_replaceable(path: Path, signature: bytes = b"", force: bool | None = None) -> None:
    """`force` is None for a command that has no --force."""
    if is_replaceable(path, signature):
        return
    # Even --force spares an image from a slip such as `--output *.jpg`.
    is_text = path.is_file() and b"\0" not in _head(path)
    if not (force and is_text):
        way_out = "add --force" if force is False and is_text else "move it away"
        raise ScenepipeError(
            f"This would overwrite {printable(str(path))}, which is not an earlier output of this "
            f"command, or has been edited since. Choose another name, or {way_out}."
        )


@contextmanager
def output_file(
    path: Path, mode: str, signature: bytes = b"", force: bool | None = None
) -> Iterator[IO[Any]]:
    """The file changes only if the block ends without an error."""
    check_replaceable(path, signature, force)
    with replacing(path.resolve(), mode) as file:
        yield file
        file.flush()
        check_replaceable(path, signature, force)  # It may have been edited during a long run.
        with suppress(OSError):  # The cache folder may be read-only.
            _record(path, signature, _checksum(Path(file.name)))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record_folder(path: Path, signature: bytes) -> Path:
    name = hashlib.sha256(signature + bytes(path.resolve())).hexdigest()
    return cache_folder() / "outputs-1" / name


def _records(path: Path, signature: bytes) -> list[Path]:
    try:
        return list(_record_folder(path, signature).iterdir())
    except OSError:
        return []


def _record(path: Path, signature: bytes, checksum: str) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    _record_folder(path, signature).mkdir(parents=True, exist_ok=True)
    (_record_folder(path, signature) / checksum).touch()
    for old in sorted(_records(path, signature), key=os.path.getmtime)[:-CHECKSUMS_KEPT]:
        old.unlink()
