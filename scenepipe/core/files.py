"""Reading and writing the pipeline's own files. A file appears whole or not at all."""

import csv
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

# File names that are not valid UTF-8 pass through our tables unchanged.
TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}


@contextmanager
def replacing(path: Path, mode: str = "wb") -> Iterator[IO[Any]]:
    """Open a neighbour of `path` for writing, and rename it once it is complete.

    The file keeps its permissions. Of two writers at once, the later one's whole file stays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with partial_file(path) as partial:
        with partial.open(mode, **({} if "b" in mode else TEXT)) as file:
            _copy_permissions(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def _copy_permissions(old: Path, new: Path) -> None:
    # There may be no old file, and some file systems have no permissions.
    with suppress(OSError):
        before = old.stat()
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(new, -1, before.st_gid)
                os.chown(new, before.st_uid, -1)  # Only root may.
        shutil.copystat(old, new)  # With any access control list.
        os.utime(new)
        if new.stat().st_gid != before.st_gid:
            new.chmod(before.st_mode & ~stat.S_IRWXG)  # Those rights were another group's.


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_json(path: Path, value: Any) -> None:
    with replacing(path, "w") as file:
        file.write(json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    with path.open(**TEXT) as file:
        return json.load(file)


def write_rows(file: IO[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(str, row) for row in rows)


if sys.platform != "win32":
    import fcntl


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A new, empty file beside `path`. It is removed at the end, unless it has been renamed."""
    # Locks may not reach other hosts that share the folder, but those differ in rank.
    stem = f".{path.name[:50]}.{os.environ.get('RANK', '0')}"
    # What replaces a private file must at no moment be open to others.
    permissions = 0o600 if path.exists() else 0o666
    for number in count():
        partial = path.with_name(f"{stem}.{number}.partial")
        _remove_if_abandoned(partial)
        try:
            descriptor = os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, permissions)
        except FileExistsError:
            continue
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None
        if sys.platform == "win32":  # An open file can be neither removed nor renamed there.
            os.close(descriptor)
            try:
                yield partial
            except BaseException:
                partial.unlink(missing_ok=True)
                raise
            return
        try:
            with suppress(OSError):  # Without locks, no other writer takes it for abandoned.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if _is_at(descriptor, partial):  # Another writer may have come before the lock.
                yield partial
                return
        finally:
            if _is_at(descriptor, partial):
                partial.unlink()
            os.close(descriptor)


def _remove_if_abandoned(partial: Path) -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            partial.unlink()
            return
        with partial.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_at(file.fileno(), partial):
                partial.unlink()


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
