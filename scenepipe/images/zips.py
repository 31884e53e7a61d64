"""What `zipfile` leaves to its caller: the names of entries, and reading from several threads."""

import io
import os
import struct
import threading
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from scenepipe.core.errors import ScenepipeError, printable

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


class SharedFile(io.BufferedReader):
    """A file in which a relative seek starts from where the same thread left off.

    ZipFile locks each seek and read, but on Python 3.12.1 and 3.13.0 it skips an entry's extra
    field from wherever any thread left the file. Locking whole entries would inflate on one core.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._thread = threading.local()

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._thread.position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_CUR:
            offset, whence = self._thread.position + offset, os.SEEK_SET
        position = self._thread.position = super().seek(offset, whence)
        return position


def entry_name(entry: zipfile.ZipInfo, encoding: str) -> str:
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


def unreadable_name(location: Path, stored: bytes, encoding: str) -> ScenepipeError:
    readings = []
    for code_page, script in CODE_PAGES.items():
        with suppress(UnicodeError):
            readings.append(f"\n  {code_page} ({script}): {printable(stored.decode(code_page))}")
    return ScenepipeError(
        f"The names in {location} are not in {encoding}. Windows writes them in the code page of "
        "its language, and the zip does not say which. Set data.zip_encoding to the one that "
        f"reads rightly, or to any other that Python knows:{''.join(readings)}"
    )
