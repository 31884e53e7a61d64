"""Writes a bundle. It replaces only files that an earlier bundle wrote, and that are unchanged."""

import hashlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.files import write_bytes
from scenepipe.project.bundle.contents import Files

RECORD = "bundle.json"


class Record(BaseModel):
    format_version: Literal[1] = 1
    sha256: dict[str, str]  # Of each file as it was written.


def write_bundle(folder: Path, files: Files) -> None:
    earlier = _earlier(folder)
    now = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}

    def is_ours(name: str) -> bool:
        return _checksum(folder, name) in {earlier.get(name), now.get(name)} - {None}

    edited = [name for name in files if _is_taken(folder / name) and not is_ours(name)]
    if edited:
        raise ScenepipeError(
            f"{printable(str(folder))} has files that were edited, or that no bundle wrote: "
            f"{some(edited)}. Move them away, or choose a new folder."
        )
    if not earlier:  # So that a run that is cut short can be repeated.
        _keep(folder, now)
    for name, content in files.items():
        write_bytes(folder / name, content)
    for name in filter(is_ours, earlier.keys() - now.keys()):
        (folder / name).unlink()
    _keep(folder, now)


def _earlier(folder: Path) -> dict[str, str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return Record.model_validate_json((folder / RECORD).read_bytes()).sha256
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        raise ScenepipeError(
            f"{printable(str(folder))} exists, and is neither empty nor a bundle of this release "
            "or an earlier one. Choose a new folder."
        ) from None


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _checksum(folder: Path, name: str) -> str | None:
    """None unless it is a plain file, and neither a link nor `..` leads to it."""
    path = folder.resolve() / name
    if not path.is_file() or path.resolve() != path or not path.is_relative_to(folder.resolve()):
        return None
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _keep(folder: Path, checksums: dict[str, str]) -> None:
    write_bytes(folder / RECORD, f"{Record(sha256=checksums).model_dump_json(indent=1)}\n".encode())
