"""Makes a new project from the files of this release."""

import re
import shutil
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.data.dvc_view import Obstacle, Unhashable, is_utf8, unhashable
from scenepipe.images.source import open_source
from scenepipe.project.editing import set_params
from scenepipe.project.git import Git
from scenepipe.project.importing import import_copy
from scenepipe.project.release import RECORD, Record, release_files

README = """\
# {name}

An image classifier, trained by its own copy of the scenepipe pipeline.

```sh
pip install -r requirements.txt    # not needed where scenepipe is installed
dvc repro                          # then open data/06_reporting/report.html
dvc exp run -S train.epochs=5
python -m scenepipe predict data/04_model/model.onnx photo.jpg
```

`data.source` in `params.yaml` names the images. The manual is in `docs/`.
"""


def create_project(directory: Path, data: Path | None, copy: bool = False) -> None:
    """The project reads `data` where it is or, with `copy`, a copy that DVC versions."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise ScenepipeError(f"{directory} exists and is not empty. Choose a new or empty folder.")
    if copy and not data:
        raise ScenepipeError("--copy needs --data, the folder or zip to copy.")
    data = data and data.resolve()
    obstacles = _check_data(data, directory, copy) if data else []
    git, files = Git(directory), release_files()
    files[RECORD] = Record.of(files).encode()
    files["README.md"] = README.format(name=directory.resolve().name).encode(errors="replace")

    try:
        for name, content in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(content)
        git.run("init")
        if data:
            if copy:
                data = _import(data, directory)
            elif obstacles:
                data = _link(data, git, obstacles)
            set_params(directory / paths.PARAMS, {"data.source": data.as_posix()})
        _commit(git)
    except BaseException:
        _empty(directory)  # It was empty, and half a project would refuse a second try.
        raise


def _check_data(data: Path, directory: Path, copy: bool) -> list[Unhashable]:
    """The files in DVC's way that the project can hide from it. Any other stops here."""
    open_source(data)
    if directory.resolve().is_relative_to(data):
        raise ScenepipeError(f"{directory} lies inside the data. Choose a folder beside it.")
    if not is_utf8(str(data)):
        raise ScenepipeError(f"{printable(str(data))} has {Obstacle.BAD_NAME}. Rename it for DVC.")
    obstacles = list(unhashable(data)) if data.is_dir() else []
    # Hiding a badly named image would lose it, and a copy is made of all that is there.
    if fatal := [file for file in obstacles if copy or file.obstacle is Obstacle.BAD_NAME]:
        raise ScenepipeError(
            f"DVC cannot read all of {data}: {_listed(fatal)}. Rename a file with such a name, "
            "and move or delete any other. Or give a zip of the images."
        )
    return obstacles


def _listed(files: list[Unhashable]) -> str:
    return some(f"{file.path} ({file.obstacle})" for file in files)


def _place_for(data: Path) -> Path:
    # Both .gitignore and .dvcignore would hide the .dvc file of a name that starts with a dot.
    return paths.RAW / (data.name.lstrip(".") or "images")


def _import(data: Path, directory: Path) -> Path:
    place = _place_for(data)
    import_copy(directory, data, place)
    print(
        f"{place.as_posix()} is a copy of {data}. Make changes in the original, then run "
        f"`dvc update` on {place.as_posix()}.dvc."
    )
    return place


def _link(data: Path, git: Git, obstacles: list[Unhashable]) -> Path:
    """.dvcignore applies only inside the project, so reach the images through a link there."""
    place = _place_for(data)
    (git.folder / place).symlink_to(data, target_is_directory=True)
    git.run("--literal-pathspecs", "add", "--force", str(place))  # For queued experiments.
    with (git.folder / ".dvcignore").open("a", encoding="utf-8", newline="\n") as file:
        file.write("\n# DVC cannot read these.\n")
        file.writelines(f"{_pattern(place / each.path)}\n" for each in obstacles)
    print(
        f"DVC cannot read {_listed(obstacles)}. So data.source is a link to {data}, and the "
        "project's .dvcignore lists what DVC must pass over."
    )
    return place


def _pattern(path: Path) -> str:
    """A line of .dvcignore for this one path. `?` stands in for signs that a pattern would read."""
    return "/" + re.sub(r"[\\*\[\]\s]", "?", path.as_posix())


def _commit(git: Git) -> None:
    """`dvc exp run` needs a first commit, and a name to make its own commits under."""
    if git.attempt("var", "GIT_COMMITTER_IDENT") is None:
        git.run("config", "user.name", "scenepipe")
        git.run("config", "user.email", "scenepipe.localhost")
        print("git has no name and address for you, so this project commits as `scenepipe`.")
    git.run("add", "--all")
    git.run("commit", "--message", "Start a scenepipe project")


def _empty(directory: Path) -> None:
    for path in directory.glob("*"):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
