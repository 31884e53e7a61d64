"""A folder or a zip of files, read in place. Nothing is ever extracted or changed."""

import hashlib
import os
import posixpath
import stat
import struct
import uuid
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from scenepipe.core.errors import PictureError, ScenepipeError, printable
from scenepipe.core.records import File

MAX_FILE_BYTES = 1_000_000_000
MAX_EXPANSION = 100  # A zip may unpack to this many times its size, or to MAX_FILE_BYTES.
MAX_FILES_BESIDE_PARQUET = 20
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
UTF8_FLAG = 0x800
UNICODE_PATH_FIELD = 0x7075
CODE_PAGES = {
    "cp850": "Western European",
    "cp852": "Central European",
    "cp866": "Cyrillic",
    "cp932": "Japanese",
    "cp936": "Simplified Chinese",
    "cp949": "Korean",
    "cp950": "Traditional Chinese",
}


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise PictureError(f"file too large: {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder or a link to one" if stat.S_ISDIR(status.st_mode) else "a special file"
            raise PictureError(f"not an image: {kind}")
        check_size(status.st_size)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise PictureError(f"cannot be read: {error.strerror}") from None
    except ValueError as error:  # Such as a null character in the path.
        raise PictureError(f"cannot be read: {error}") from None


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := posixpath.dirname(path)) and path not in folders:
            folders.add(path)
    return folders


class Source(ABC):
    def __init__(self, location: Path, zip_encoding: str | None = None) -> None:
        self.location = location
        self.notice = ""  # What a user should know about the names in `files`.
        self._zip_encoding = zip_encoding
        self._opening = uuid.uuid4()

    @property
    @abstractmethod
    def _listing(self) -> Collection[str]:
        """Files, and folders with a slash at the end, without hidden and system ones."""

    @cached_property
    def files(self) -> list[str]:
        """Sorted paths with forward slashes, without hidden and system files."""
        return sorted(path for path in self._listing if not path.endswith("/"))

    def empty_folders(self) -> list[str]:
        """Those that hold none of `files`, at any depth."""
        return sorted(_folders_of(self._listing) - _folders_of(self.files))

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    def linked_folders(self) -> list[str]:
        return []

    def read_listed(self, file: File) -> bytes:
        """A file that a table lists. Results are kept by content hash, so it must still match."""
        try:
            data = self.read(file.file_path)
            if hashlib.sha256(data).hexdigest() == file.sha256:
                return data
            problem = "has changed"
        except PictureError as error:
            problem = f"is gone or unreadable ({error})"
        raise ScenepipeError(
            f"{file.file_path} in {self.location} {problem} since build_annotations listed it. "
            "Run `dvc repro --force build_annotations`, then `dvc repro`."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process opens the source itself, once for all its tasks."""
        return _reopened, (self.location.absolute(), self._zip_encoding, self._opening)


class Folder(Source):
    @cached_property
    def _listing(self) -> Collection[str]:
        return list(self.walk())

    def walk(self) -> Iterator[str]:
        pending = [""]  # Folders can nest deeper than Python recurses.
        while pending:
            prefix = pending.pop()
            with os.scandir(os.path.join(self.location, prefix)) as entries:
                for entry in entries:
                    if is_ignored(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{prefix}{entry.name}/")
                        yield pending[-1]
                    else:
                        yield prefix + entry.name

    def read(self, path: str) -> bytes:
        return read_file(os.path.join(self.location, path))

    def linked_folders(self) -> list[str]:
        return [path for path in self.files if os.path.isdir(os.path.join(self.location, path))]


class Archive(Source):
    def __init__(self, location: Path, zip_encoding: str | None = None) -> None:
        super().__init__(location, zip_encoding)
        try:
            self._zip = zipfile.ZipFile(location)
        except zipfile.BadZipFile, NotImplementedError, ValueError:
            raise ScenepipeError(
                f"{location} is neither a folder nor a whole zip. If it is a download, fetch it "
                "again; if it is another kind of archive, unpack it and give the folder."
            ) from None
        self._entries: dict[str, zipfile.ZipInfo] = {}
        for entry in self._zip.infolist():
            path = self._path(entry)
            if path and self._entries.setdefault(path, entry).CRC != entry.CRC:
                raise ScenepipeError(
                    f"{location} holds two different files called {printable(path)}. "
                    "Unpack it, keep the right one and give the folder."
                )
        self._check_entries()

    def _path(self, entry: zipfile.ZipInfo) -> str:
        try:
            # macOS and Info-ZIP write UTF-8 names without setting the flag that says so.
            return _listed_path(_entry_name(entry, self._zip_encoding or "utf-8"))
        except UnicodeError as error:
            path = _listed_path(entry.orig_filename.replace("\\", "/"))
            if path and self._zip_encoding:
                stored = entry.orig_filename.encode("cp437")
                raise _unreadable_name(self.location, stored, self._zip_encoding) from error
            if path:
                self.notice = (
                    f"The names in {self.location} are in a Windows code page, so letters outside "
                    "ASCII may be shown wrongly. For exact names, unpack it and give the folder."
                )
            return path

    def _check_entries(self) -> None:
        entries = [self._entries[path] for path in self.files]
        unpacked, packed = sum(entry.file_size for entry in entries), self.location.stat().st_size
        if unpacked > max(MAX_FILE_BYTES, MAX_EXPANSION * packed):
            problem = f"expands from {packed:,} to {unpacked:,} bytes, past the limit of "
            problem += f"{MAX_EXPANSION} times"
        elif any(entry.flag_bits & 1 for entry in entries):
            problem = "is encrypted"
        elif {entry.compress_type for entry in entries} - {
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        }:
            # Python cannot bound the memory that the other methods take.
            problem = "uses a compression other than Deflate"
        else:
            return
        raise ScenepipeError(f"{self.location} {problem}. Unpack it and give the folder.")

    @property
    def _listing(self) -> Collection[str]:
        return self._entries

    def read(self, path: str) -> bytes:
        if path not in self._entries:
            raise PictureError("cannot be read: no such file in the zip")
        entry = self._entries[path]
        check_size(entry.file_size)
        try:
            with self._zip.open(entry) as file:
                return file.read(entry.file_size)  # A header that lies cannot make us unpack more.
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError) as error:
            raise PictureError(f"damaged in the zip: {error}") from None


def _entry_name(entry: zipfile.ZipInfo, encoding: str) -> str:
    """`encoding` is for a name that the zip does not declare as UTF-8. May raise UnicodeError."""
    name = entry.orig_filename  # `filename` differs between systems and releases of Python.
    if not name.isascii() and not entry.flag_bits & UTF8_FLAG:
        stored = name.encode("cp437")
        name = _unicode_path(entry.extra, stored) or stored.decode(encoding)
    # Only now: in Japanese and Chinese code pages, a backslash's byte can be half of a letter.
    return name.replace("\\", "/")


def _unicode_path(extra: bytes, stored: bytes) -> str:
    """Some programs add the name in UTF-8, with a checksum of the name that it stands for."""
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + length], extra[4 + length :]
        if kind == UNICODE_PATH_FIELD and field[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return field[5:].decode()
    return ""


def _unreadable_name(location: Path, stored: bytes, encoding: str) -> ScenepipeError:
    readings = []
    for code_page, script in CODE_PAGES.items():
        with suppress(UnicodeError):
            readings.append(f"\n  {code_page} ({script}): {printable(stored.decode(code_page))}")
    return ScenepipeError(
        f"The names in {location} are not in {encoding}. Windows writes them in the code page of "
        "its language, and the zip does not say which. Set data.zip_encoding to the one that "
        f"reads rightly, or to any other that Python knows:{''.join(readings)}"
    )


def _listed_path(name: str) -> str:
    """An entry's name without `..` and the like. Empty for a hidden or system file."""
    names = [part for part in name.split("/") if part not in ("", ".", "..")]
    if not names or any(map(is_ignored, names)):
        return ""
    return "/".join(names) + ("/" if name.endswith("/") else "")


@lru_cache(1)
def _reopened(location: Path, zip_encoding: str | None, _opening: uuid.UUID) -> Source:
    return open_source(location, zip_encoding)


def _parquet_shards(path: Path) -> list[Path]:
    """None in a folder with images or many other files: a Parquet file is only a table there."""
    if not path.is_dir():
        return [path] if path.suffix == ".parquet" and path.is_file() else []
    shards, others = [], []
    for name in Folder(path).walk():
        if name.endswith(".parquet"):
            shards.append(path / name)
        elif not name.endswith("/"):
            others.append(name)
        if len(others) > MAX_FILES_BESIDE_PARQUET:
            return []
    if not shards:
        return []
    from scenepipe.images.decoding import named_like_an_image  # Short stages need no decoder.

    return [] if any(map(named_like_an_image, others)) else shards


def array_advice(name: str) -> str:
    """For a file that may hold a whole data set as numbers. Empty for any other."""
    if name.lower().endswith((".npz", ".npy", ".h5", ".hdf5")):
        found = f"{name} holds arrays, which are not read."
    elif name.lower().endswith((".csv", ".tsv")):
        found = (
            f"{name} is a table. If it names images, give their folder as data.source and the "
            "table as data.labels. Pixel values in its rows are not read."
        )
    else:
        return ""
    return (
        f"{found} Save each image as a file in its class's folder, as in "
        '`Image.fromarray(pixels).save(f"{label}/{number}.png")`, and give the folder above those.'
    )


def open_source(location: str | Path, zip_encoding: str | None = None) -> Source:
    """Give `zip_encoding` wherever names are labels: a name that it cannot read is then refused."""
    path = Path(location)
    if shards := _parquet_shards(path):
        from scenepipe.images.parquet import Parquet  # Only then is pyarrow imported.

        return Parquet(path, shards)
    if path.is_dir():
        return Folder(path)
    if path.is_file():
        if advice := array_advice(path.name):
            raise ScenepipeError(f"{location} is neither a folder nor a zip of images. {advice}")
        return Archive(path, zip_encoding)
    advice = "Write the full path: ~ is not expanded." if str(location).startswith("~") else ""
    raise ScenepipeError(
        f"data.source {location} does not exist. "
        + (advice or "Give a folder or a zip, relative to the project or by absolute path.")
    )
