"""The files of a bundle: the model, the source files that run it, and what pip needs."""

import json
from pathlib import Path

from scenepipe import __version__
from scenepipe.core.code_version import ROOT, source_files
from scenepipe.inference.classifier import Classifier, read_model
from scenepipe.project.bundle.pins import LIBRARIES, VIDEO, pinned

Files = dict[str, bytes]  # By path in the bundle, with forward slashes.
# With all that they import, also inside functions.
WHOLE = ("cli.model_commands", "cli.server_commands", "cli.missing")
# Alone, so that `--help` lists every command, and the others can say what to install.
ALONE = ("__main__.py", "cli/main.py", "cli/*commands.py")
PAGES = ("*.html", "static/*.*")

PYPROJECT = """\
[build-system]
requires = ["hatchling>=1.27"]
build-backend = "hatchling.build"

[project]
name = "scenepipe"
version = "{version}+small"
description = "Runs a scenepipe model, without torch or DVC."
requires-python = ">=3.11"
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

In a new Python environment, from this folder:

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
