"""The files that a command line names, directly or through folders and zips."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from scenepipe.core.errors import PictureError
from scenepipe.images.source import Archive, Source, read_file

VIDEO = re.compile(r"\.(mp4|m4v|mov|3gp|avi|mkv|webm|mpe?g|m2?ts|wmv|flv|ogv)\Z", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Entry:
    source: Source | None  # None for a file that was named directly.
    path: str

    @property
    def shown(self) -> str:
        return f"{self.source.location.as_posix()}/{self.path}" if self.source else self.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_video(self) -> bool:
        return bool(VIDEO.search(self.path))

    @property
    def on_disk(self) -> Path | None:
        return None if isinstance(self.source, Archive) else Path(self.shown)

    def read(self) -> bytes:
        return self.source.read(self.path) if self.source else read_file(self.path)

    def open(self) -> io.BufferedIOBase:
        """For a video, which on disk may be larger than memory."""
        if self.on_disk is None or not self.on_disk.is_file():  # Reading says what else it is.
            return io.BytesIO(self.read())
        try:
            return self.on_disk.open("rb")
        except OSError as error:
            raise PictureError(f"cannot be read: {error.strerror}") from None
