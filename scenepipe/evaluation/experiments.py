"""Reads what an experiment or a git revision recorded."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import group_ids
from scenepipe.core.records import DataKind, Scored, SplitName


@dataclass(frozen=True)
class Experiment:
    name: str
    params: dict[str, Any]
    predictions: list[Scored]
    sample: bool = False
    scored: str = SplitName.TEST  # The set that the predictions are of.
    label_list: frozenset[str] = frozenset()  # Only where an image can have several labels.


def load_experiment(name: str, scored: str | None = None) -> Experiment:
    """`name` is a DVC experiment, a git revision, or `workspace`.

    By default the test set is read, or the folds of a run that has none.
    """
    os.environ.setdefault("DVC_NO_ANALYTICS", "1")
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException, NotDvcRepoError
    from dvc.scm import RevError

    def read(path: Path) -> bytes:
        return files.read_bytes(f"/{path.as_posix()}")

    try:
        files = DVCFileSystem(rev=None if name == "workspace" else name)
        metrics, params = json.loads(read(paths.METRICS)), _locked_params(read(Path("dvc.lock")))
        scored = _chosen_set(name, metrics, scored)
        predictions = paths.SCORED[scored].parse(read(paths.SCORED[scored].path))
        several = "map" in metrics[scored]
        classes = paths.PER_CLASS.parse(read(paths.PER_CLASS.path)) if several else []
    except NotDvcRepoError:
        raise ScenepipeError("Run `scenepipe compare` inside a scenepipe project.") from None
    except RevError:
        raise ScenepipeError(
            f"{name} is not an experiment, a git revision or `workspace`. "
            "`dvc exp list --all-commits` lists the experiments."
        ) from None
    except (DvcException, OSError):
        raise ScenepipeError(
            f"The predictions of {name} are not here. Fetch them with `dvc fetch "
            "--all-commits` or `dvc exp pull`, or run `dvc repro` on that revision."
        ) from None
    if predictions[0].unit is None:
        with suppress(DvcException, OSError):  # Only the predictions may have been fetched.
            predictions = _with_annotated_units(predictions, read)
    sample = metrics["data"]["kind"] == DataKind.SAMPLE
    label_list = frozenset(row.class_name for row in classes)
    return Experiment(name, params, predictions, sample, scored, label_list)


def _chosen_set(name: str, metrics: dict[str, Any], asked: str | None) -> str:
    has_test, has_folds = metrics[SplitName.TEST]["images"] > 0, paths.CROSS_VALIDATION in metrics
    chosen = asked or (paths.CROSS_VALIDATION if has_folds and not has_test else SplitName.TEST)
    if chosen == paths.CROSS_VALIDATION and not has_folds:
        raise ScenepipeError(
            f"{name} has no folds. Run it with cross_validate.folds set, or choose another set "
            "with --on."
        )
    if chosen == SplitName.TEST and not has_test:
        raise ScenepipeError(f"{name} has no test set. Choose another set with --on.")
    return chosen


def _with_annotated_units(rows: list[Scored], read: Callable[[Path], bytes]) -> list[Scored]:
    """Release 0.1.0 recorded groups and copies in its annotations alone."""
    tables = (paths.ANNOTATIONS[name] for name in (SplitName.TRAIN, SplitName.TEST))
    images = {image.file_path: image for table in tables for image in table.parse(read(table.path))}
    if not all(row.file_path in images for row in rows):  # The workspace has moved on.
        return rows
    units = group_ids([images[row.file_path] for row in rows])
    return [replace(row, unit=unit) for row, unit in zip(rows, units, strict=True)]


def _locked_params(lock: bytes) -> dict[str, Any]:
    """The params that made the outputs; params.yaml may have moved on. DVC writes YAML 1.2."""
    params: dict[str, Any] = {}
    for stage in YAML(typ="safe").load(lock)["stages"].values():
        params |= _flatten(stage.get("params", {}).get("params.yaml", {}))
    return params


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
