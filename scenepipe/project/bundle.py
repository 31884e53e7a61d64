"""The small install: a model with only the code and the libraries that run it."""

import hashlib
import json
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import BaseModel, ValidationError

from scenepipe import __version__
from scenepipe.core.code_version import ROOT, source_files
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.files import write_bytes
from scenepipe.core.outputs import is_replaceable
from scenepipe.inference.classifier import Classifier, read_model

Files = dict[str, bytes]  # By path in the bundle, with forward slashes.
# With all that they import, also inside functions.
WHOLE = ("cli.model_commands", "cli.server_commands")
# Alone, so that `--help` lists every command, and the others can say what to install.
ALONE = ("__main__.py", "cli/main.py", "cli/*commands.py")
PAGES = ("*.html", "static/*.*")
CHECKSUMS = "bundle.json"

# tests/cli/test_bundle.py holds this list to what the bundle's files import.
LIBRARIES = (
    "fastapi",
    "imagecodecs",
    "jinja2",
    "joblib",
    "numpy",
    "onnxruntime",
    "packaging",
    "pillow",
    "pillow-heif",
    "platformdirs",
    "pydantic",
    "pydicom",
    "python-multipart",
    "starlette",
    "tifffile",
    "tqdm",
    "typer",
    "uvicorn",
)
VIDEO = ("opencv-python-headless",)  # It would add almost half to the size of the rest.

PYPROJECT = """\
[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[project]
name = "scenepipe"
version = "{version}+small"
description = "Runs a scenepipe model, without torch or DVC."
requires-python = ">=3.14"
dependencies = {dependencies}

[project.optional-dependencies]
video = {video}

[project.scripts]
scenepipe = "scenepipe.cli.main:main"

[tool.hatch.build]
packages = ["scenepipe"]
ignore-vcs = true
"""
README = """\
# A scenepipe model

In a new environment of Python 3.14, from this folder:

```sh
pip install .               # or '.[video]', which adds OpenCV for videos
scenepipe predict model.onnx photo.jpg
scenepipe explain model.onnx photo.jpg
scenepipe serve model.onnx  # then open the address that it prints; /docs has the API
```

```python
from scenepipe import Classifier

print(Classifier.load("model.onnx").predict("photo.jpg").predicted)
```
"""


def bundle_files(model: Path) -> Files:
    content = read_model(model)
    Classifier(content, str(model))  # A damaged model should fail here, and not where it is needed.
    requirements = pinned(LIBRARIES)
    video = [pin for pin in pinned(VIDEO) if pin not in requirements]
    texts = {
        "README.md": README,
        "requirements.txt": "".join(f"{pin}\n" for pin in requirements),
        "pyproject.toml": PYPROJECT.format(
            version=__version__,
            dependencies=json.dumps(requirements, indent=4),
            video=json.dumps(video),
        ),
    }
    code = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in sorted(_sources())}
    return {"model.onnx": content} | {name: text.encode() for name, text in texts.items()} | code


def _sources() -> set[Path]:
    found = {path for module in WHOLE for path in source_files(f"scenepipe.{module}")}
    found |= {path for pattern in ALONE for path in ROOT.glob(f"scenepipe/{pattern}")}
    for folder in {path.parent for path in found}:
        found |= {path for pattern in ("__init__.py", *PAGES) for path in folder.glob(pattern)}
    return {path for path in found if not path.name.startswith(".")}


def pinned(libraries: Iterable[str]) -> list[str]:
    """With all that they require, at the versions that are installed here and give our answers."""
    versions: dict[str, str] = {}
    pending = list(libraries)
    while pending:
        if (name := canonicalize_name(pending.pop())) in versions:
            continue
        try:
            library = distribution(name)
        except PackageNotFoundError:
            raise ScenepipeError(
                f"A bundle pins the versions that are installed here, and {name} is not. "
                f"Run `pip install {name}`."
            ) from None
        versions[name] = library.version.partition("+")[0]  # No index has a local build.
        for needed in map(Requirement, library.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                pending.append(needed.name)
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


class Checksums(BaseModel):
    """They lie in the bundle, so that they travel with it."""

    format_version: Literal[1] = 1
    sha256: dict[str, str]  # Of each file as it was written.


def write_bundle(folder: Path, files: Files) -> None:
    """Replaces only files that an earlier bundle wrote, and that are unchanged."""
    earlier = _read_checksums(folder)
    now = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}

    def is_ours(name: str) -> bool:
        path = folder.resolve() / name
        inside = path.resolve() == path and path.is_relative_to(folder.resolve())  # No link or `..`
        checksums = [recorded[name] for recorded in (earlier, now) if name in recorded]
        return inside and is_replaceable(path, checksums=checksums)

    if edited := [name for name in files if not is_ours(name)]:
        raise ScenepipeError(
            f"{printable(str(folder))} has files that were edited, or that no bundle wrote: "
            f"{some(edited)}. Move them away, or choose a new folder."
        )
    if not earlier:  # So that a run that is cut short can be repeated.
        _write_checksums(folder, now)
    for name, content in files.items():
        write_bytes(folder / name, content)
    for name in filter(is_ours, earlier.keys() - now.keys()):
        (folder / name).unlink(missing_ok=True)
    _write_checksums(folder, now)


def _read_checksums(folder: Path) -> dict[str, str]:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return {}
    try:
        return Checksums.model_validate_json((folder / CHECKSUMS).read_bytes()).sha256
    except FileNotFoundError, NotADirectoryError, ValidationError:
        raise ScenepipeError(
            f"{printable(str(folder))} exists, and is neither empty nor a bundle of this release "
            "or an earlier one. Choose a new folder."
        ) from None


def _write_checksums(folder: Path, checksums: dict[str, str]) -> None:
    text = Checksums(sha256=checksums).model_dump_json(indent=1)
    write_bytes(folder / CHECKSUMS, f"{text}\n".encode())
