"""Keeps DVC's view of a folder of images and ours the same.

DVC hashes the source before any stage runs. It applies .dvcignore only inside its repository.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from scenepipe.core.errors import some
from scenepipe.images.source import Folder, Source


class Obstacle(StrEnum):
    BROKEN_LINK = "a link to nothing"
    SPECIAL_FILE = "a pipe, socket or device"
    IGNORE_FILE = "a .dvcignore of its own"
    BAD_NAME = "a name that is not UTF-8"


@dataclass(frozen=True)
class Unhashable:
    path: str
    obstacle: Obstacle


def is_utf8(name: str) -> bool:
    """Python keeps each byte of a file's name that it cannot decode as a lone surrogate."""
    return not any("\ud800" <= letter <= "\udfff" for letter in name)


def unhashable(folder: str | Path, prefix: str = "") -> Iterator[Unhashable]:
    """The files on which DVC would fail or hang. Unlike us, it reads hidden ones too."""
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            path = prefix + entry.name
            if not is_utf8(entry.name):
                yield Unhashable(path, Obstacle.BAD_NAME)
            elif entry.is_dir(follow_symlinks=False):
                yield from unhashable(entry.path, f"{path}/")
            elif entry.is_symlink() and not os.path.exists(entry):
                yield Unhashable(path, Obstacle.BROKEN_LINK)
            elif not entry.is_file() and not entry.is_dir():
                yield Unhashable(path, Obstacle.SPECIAL_FILE)
            elif entry.name == ".dvcignore":
                yield Unhashable(path, Obstacle.IGNORE_FILE)


def leave_out_ignored(root: Path, source: Source) -> None:
    """Drop the files that DVC ignores from `source.files`: a change to one would go unnoticed.

    What is no regular file stays listed, so that it is reported and counted as skipped.
    """
    # The project may be a sub-folder of a DVC repository, whose own .dvcignore applies too.
    here = Path(os.path.abspath(root))
    top = next((each for each in (here, *here.parents) if (each / ".dvc").is_dir()), here)
    folder = Path(os.path.abspath(source.location))
    if not isinstance(source, Folder) or not folder.is_relative_to(top):
        return
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnoreFilter

    hashed = set(DvcIgnoreFilter(localfs, str(top)).find(localfs, str(folder)))
    unseen = [path for path in source.files if str(folder / path) not in hashed]
    ignored = {path for path in unseen if os.path.isfile(folder / path)}
    if ignored:
        source.files = [path for path in source.files if path not in ignored]
        print(f"Left out, because DVC ignores them (see .dvcignore): {some(sorted(ignored), 3)}.")
