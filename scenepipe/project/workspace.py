"""The folder in which `fit` runs the stages: a project, or a temporary one without git."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scenepipe import __version__
from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import write_bytes
from scenepipe.core.params import load_params, parse_yaml
from scenepipe.data.params import AUTO, FOLDERS, NAMES, NONE
from scenepipe.images.params import SourceParams
from scenepipe.images.source import open_source
from scenepipe.project.dataframes import FrameSource
from scenepipe.project.editing import with_params
from scenepipe.project.git import ignore_source
from scenepipe.project.pipeline import check_params
from scenepipe.project.release import RECORD, Record, blob_id, read_as_git, template
from scenepipe.project.scaffold import create_project

if TYPE_CHECKING:
    from pandas import DataFrame

LINKS = paths.RAW / "dataframe"
SETTINGS = ("hub_weights.yaml", paths.CORRECTIONS.name)
# The report, the model and what `evaluate` reads stay. These are large, and of no further use.
INTERMEDIATE = (*paths.INPUT_ARRAYS.values(), paths.ENCODER, paths.TRAINED, paths.WEIGHTS)


@dataclass(frozen=True)
class Workspace:
    root: Path
    source: Path
    frame_paths: Mapping[str, Any]  # A DataFrame's own paths, by their names in the source.


@contextmanager
def workspace(
    data: Path | DataFrame, project: Path | None, params: Mapping[str, Any]
) -> Iterator[Workspace]:
    changes, frame, table = _plain(params), None, None
    if isinstance(data, Path):
        open_source(data)
        if table := _outside_table(data, str(changes.get("data.labels", AUTO))):
            changes["data.labels"] = (paths.LABELS / table.name).as_posix()
    else:
        section = {k.removeprefix("data."): v for k, v in changes.items() if k.startswith("data.")}
        frame = FrameSource.of(data, section)
        changes |= {f"data.{key}": value for key, value in frame.options.items()}

    with _temporary_root() if project is None else _restoring_params(project) as root:
        source = data if isinstance(data, Path) else root / LINKS
        is_project = (root / RECORD).exists()
        if is_project:
            _check_scripts(root)
        if not (is_project and _reads(root, source)):
            changes["data.source"] = source.as_posix()  # Absolute, so that a queued run finds it.
        before = (root / paths.PARAMS).read_bytes() if is_project else template()["params.yaml"]
        after = with_params(before, changes)
        check_params(parse_yaml(after, "params.yaml"))

        if project and not is_project:
            create_project(root, None if frame else source, params=changes)
        else:
            write_bytes(root / paths.PARAMS, after)
        if frame:
            frame.write(source)
        if table:
            _link_table(root, table)
        if project:
            ignore_source(root)
        yield Workspace(root, source, frame.frame_paths if frame else {})


def _plain(params: Mapping[str, Any]) -> dict[str, Any]:
    """The values as YAML holds them: a notebook's are often paths, tuples or NumPy's numbers."""

    def simpler(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else str(value)

    values = json.loads(json.dumps(dict(params), default=simpler))
    if "data.source" in values:
        raise ScenepipeError(
            "data.source is no param of fit. Give the images as its first argument."
        )
    if isinstance(weights := values.get("model.weights"), str) and os.path.exists(weights):
        values["model.weights"] = os.path.abspath(weights)
    return {key: "none" if value is None else value for key, value in values.items()}


def _outside_table(source: Path, labels: str) -> Path | None:
    """The file that data.labels names from the working folder, unless the source holds it."""
    table = Path(labels).expanduser().resolve()
    if labels in (AUTO, FOLDERS, NAMES, NONE) or not table.is_file():
        return None
    is_inside = any(f"/{name}".endswith(f"/{labels}") for name in open_source(source).files)
    return None if is_inside or table.is_relative_to(source) else table


def _link_table(root: Path, table: Path) -> None:
    """The stages read a table outside the source only from data/labels."""
    link = root / paths.LABELS / table.name
    if link.resolve() == table:
        return
    if os.path.lexists(link):
        raise ScenepipeError(f"{link} is another table than {table}. Remove it, or rename one.")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(table)


@contextmanager
def _temporary_root() -> Iterator[Path]:
    """It outlives the process, so that the report's path stays valid."""
    if os.path.exists(paths.CUSTOM):
        print(f"{paths.CUSTOM} is not used: fit reads it only in the folder given as `project`.")
    root = Path(tempfile.mkdtemp(prefix="scenepipe-")).resolve()
    try:
        for name in SETTINGS:
            (root / name).write_bytes(template()[name])
        yield root
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        raise
    for path in INTERMEDIATE:
        (root / path).unlink(missing_ok=True)


@contextmanager
def _restoring_params(root: Path) -> Iterator[Path]:
    """A run that fails leaves an existing project's params as they were."""
    before = (root / paths.PARAMS).read_bytes() if (root / RECORD).exists() else None
    try:
        yield root
    except BaseException:
        if before is not None:
            write_bytes(root / paths.PARAMS, before)
        raise


def _check_scripts(root: Path) -> None:
    """fit must run the code that `dvc repro` would."""
    record = Record.read(root)
    if record.release != __version__:
        raise ScenepipeError(
            f"{root} needs scenepipe {record.release}, and this is {__version__}. Run `scenepipe "
            "upgrade` there, or choose another folder."
        )
    scripts = [name for name in record.blobs if name.startswith("stages/") and name.endswith(".py")]
    present = [name for name in scripts if (root / name).exists()]
    if edited := [n for n in present if blob_id(read_as_git(root / n)) != record.blobs[n]]:
        raise ScenepipeError(
            f"{root} has edits in {some(edited)}, which fit would not run. Use `dvc repro` there."
        )


def _reads(root: Path, source: Path) -> bool:
    """Whether the project has this source already. Another of the user's own is not replaced."""
    current = Path(load_params(root, "data", SourceParams).source)
    if (root / current).resolve() == source:
        return True
    was_moved = source == root / LINKS and current.match(LINKS.as_posix())
    if current == paths.SAMPLE or was_moved:
        return False
    raise ScenepipeError(
        f"{root} trains on {current}, and fit would replace its model by one of other images. "
        "Choose another folder for `project`."
    )
