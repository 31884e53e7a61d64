"""The files that a release gives to a project, and the project's record of them."""

import hashlib
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError

PACKAGE = Path(__file__).parents[1]
BUNDLE = "_project"
RECORD = ".scenepipe.json"
_LEFT_OUT = {BUNDLE, "__pycache__", ".DS_Store"}

Files = dict[str, bytes]  # By path in the project, with forward slashes.


class Record(BaseModel):
    """What `upgrade` needs to tell the user's edits from the release's own text."""

    format_version: Literal[1] = 1
    release: str
    # Each file's git id as it was shipped. It also finds that text in the project's history.
    blobs: dict[str, str]
    # The text itself of the settings, and of files that the history may never have held unedited.
    originals: dict[str, str]

    @classmethod
    def of(cls, files: Files, edited: Collection[str] = (), release: str = __version__) -> Self:
        kept = [name for name in files if "/" not in name or name in edited]
        return cls(
            release=release,
            blobs={name: blob_id(data) for name, data in files.items()},
            originals={name: files[name].decode() for name in kept if is_text(files[name])},
        )

    def encode(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def read_as_git(path: Path) -> bytes:
    """With the line ends that .gitattributes gives, so that an editor's are no edit."""
    data = path.read_bytes()
    return data.replace(b"\r\n", b"\n") if is_text(data) else data


def clone_manifest(folder: Path) -> dict[str, Any] | None:
    """pyproject.toml, if `folder` is a clone of scenepipe itself and not a project."""
    try:
        manifest = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return manifest if manifest.get("project", {}).get("name") == PACKAGE.name else None


def release_files() -> Files:
    """A wheel bundles the project's files. A clone has them, and their list, at its root."""
    if (PACKAGE / BUNDLE).is_dir():
        tops = {path.name: path for path in (PACKAGE / BUNDLE).iterdir()}
    elif manifest := clone_manifest(PACKAGE.parent):
        names = manifest["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
        tops = {name: PACKAGE.parent / name for name in names}
    else:
        raise ScenepipeError(
            "This is a project's own copy of scenepipe, which holds no release to copy from. "
            "Use the installed `scenepipe` command, not `python -m scenepipe`."
        )
    tops[PACKAGE.name] = PACKAGE
    return dict(sorted(file for name, path in tops.items() for file in _walk(name, path)))


def _walk(name: str, path: Path) -> Iterator[tuple[str, bytes]]:
    if path.name in _LEFT_OUT:
        return
    if path.is_dir():
        for child in path.iterdir():
            yield from _walk(f"{name}/{child.name}", child)
    else:
        yield name, read_as_git(path)
