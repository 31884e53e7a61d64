"""The files that a release gives to a project, and the project's record of them."""

import base64
import hashlib
import io
import json
import re
import tomllib
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, ValidationError

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError

PACKAGE = Path(__file__).parents[1]
# A wheel carries the files of a project inside the package. A clone has them at its root.
TEMPLATE = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent
RECORD = ".scenepipe.json"
WHEEL = f"wheels/scenepipe-{__version__}-py3-none-any.whl"
INSTALLING = "# The release that the stages run. In this folder: pip install -r requirements.txt"

Files = dict[str, bytes]  # By path, with forward slashes.


class Record(BaseModel):
    """The release that the stages need, and what tells the user's edits from its own text."""

    format_version: Literal[1] = 1
    release: str = Field(pattern=r"^\d+(\.\d+)*((a|b|rc|\.dev)\d+)?$")
    shared: bool = False  # The folder held other work before `init`.
    upgrading: bool = False  # An upgrade from this release has begun.
    # Each file's git id as it was shipped. It also finds that text in the project's history.
    blobs: dict[str, str]
    # The text itself of the settings, which the history may never have held unedited.
    originals: dict[str, str]

    @classmethod
    def of(cls, files: Files, shared: bool = False) -> Self:
        return cls(
            release=__version__,
            shared=shared,
            blobs={name: blob_id(data) for name, data in files.items()},
            originals={name: data.decode() for name, data in files.items() if "/" not in name},
        )

    @classmethod
    def read(cls, root: Path) -> Self:
        try:
            return cls.model_validate_json((root / RECORD).read_bytes())
        except ValidationError:
            raise ScenepipeError(
                f"{root / RECORD} is damaged, or was written by a later release than "
                f"{__version__}. Install the latest scenepipe, or bring the file back with git."
            ) from None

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


def project_files(sample: bool, shared: bool = False) -> Files:
    """This repository's own pipeline, with a pinned release in place of the package's code."""
    files = dict(template())
    del files["pyproject.toml"]

    graph = files["dvc.yaml"].decode().partition("\n\n")[2]  # Without the note on code deps.
    graph = re.sub(r"\bscenepipe/[\w/.]+,\s*", "", graph)
    if not sample:
        graph = re.sub(r"(?ms)^  sample:\n.*?\n\n", "", graph)
        del files["stages/sample.py"]
    files["dvc.yaml"] = graph.encode()

    if shared:
        # Pins, line ends and rules by file type would reach the other work in the folder.
        del files[".dvcignore"], files[".gitattributes"]
        files[".gitignore"] = files[".gitignore"].partition(b"\n\n")[0] + b"\n"
        files["requirements.txt"] = b""
    if url := _git_url():
        pin = f"scenepipe @ {url}"
    else:
        files[WHEEL], digest = _wheel()
        pin = f"./{WHEEL}  # Build {digest[:12]}"  # So DVC sees a new build of the same release.
    files["requirements.txt"] += f"{INSTALLING}\n{pin}\n".encode()
    return files


@cache
def template() -> Files:
    names = _pyproject()["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    files = dict(sorted(file for name in names for file in _walk(name, TEMPLATE / name)))
    # The rows below the header are about the images of the clone's owner.
    files["corrections.csv"] = files["corrections.csv"].splitlines(keepends=True)[0]
    files["test_set.txt"] = b"\n"  # DVC warns of an empty dependency on every run.
    return files


def _pyproject() -> dict[str, Any]:
    return tomllib.loads((TEMPLATE / "pyproject.toml").read_text("utf-8"))


def _walk(name: str, path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_file():
        yield name, read_as_git(path)
        return
    for child in path.iterdir():
        if child.name not in ("_project", "__pycache__") and not child.name.startswith("."):
            yield from _walk(f"{name}/{child.name}", child)


def _git_url() -> str | None:
    """The repository and commit that pip installed this code from, if others can reach them."""
    for installed in distributions(name=PACKAGE.name, path=[str(PACKAGE.parent)]):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        url = urlsplit(origin.get("url", ""))
        if origin.get("vcs_info", {}).get("vcs") != "git" or url.scheme == "file":
            continue
        # Over HTTP even the user's name may be a token. SSH needs it, and has keys for secrets.
        user = f"{url.username}@" if url.scheme == "ssh" and url.username else ""
        host, commit = url.netloc.rpartition("@")[2], origin["vcs_info"]["commit_id"]
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"git+{url.scheme}://{user}{host}{url.path}@{commit}{folder}"
    return None


@cache
def _wheel() -> tuple[bytes, str]:
    """The running code as a wheel, with a hash of its files.

    The wheel that pip installed may be gone, and building one from a clone needs the network.
    """
    project, info = _pyproject()["project"], f"scenepipe-{__version__}.dist-info"
    descriptions = {
        "METADATA": [
            "Metadata-Version: 2.1",
            "Name: scenepipe",
            f"Version: {__version__}",
            f"Requires-Python: {project['requires-python']}",
            *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        ],
        "WHEEL": ["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "entry_points.txt": ["[console_scripts]", f"scenepipe = {project['scripts']['scenepipe']}"],
    }
    files = dict(sorted(_walk(PACKAGE.name, PACKAGE)))
    files |= {f"{PACKAGE.name}/_project/{name}": data for name, data in template().items()}
    files |= {f"{info}/{name}": _joined(lines) for name, lines in descriptions.items()}
    rows = [f"{name},sha256={_digest(data)},{len(data)}" for name, data in files.items()]
    files[f"{info}/RECORD"] = _joined([*rows, f"{info}/RECORD,,"])

    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # Without the time, so the same code gives the same file.
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.getvalue(), blob_id(files[f"{info}/RECORD"])


def _joined(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
