"""Reads what DVC experiments and git revisions recorded, and ranks them in a table."""

import json
import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.core.groups import group_ids
from scenepipe.core.records import Assignment, DataKind, Scored, SplitName
from scenepipe.evaluation.text import SET_TITLES, aligned

Read = Callable[[Path], bytes]
WORKSPACE, LOCK = "workspace", Path("dvc.lock")
WIDTH = 120


@dataclass(frozen=True)
class Experiment:
    name: str
    params: dict[str, Any]
    predictions: list[Scored]
    sample: bool = False
    scored: str = SplitName.TEST  # The split that the predictions are of.
    label_list: frozenset[str] = frozenset()  # Only for a multi-label model.
    loss: float | None = None
    split: list[Assignment] = field(default_factory=list)  # Empty if it was not fetched.


class Experiments:
    """Those of the project around `folder`, which may lie anywhere in its repository."""

    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("DVC_NO_ANALYTICS", "1")
        from dvc.exceptions import NotDvcRepoError
        from dvc.repo import Repo

        folder = folder.resolve()
        roots = (root for root in (folder, *folder.parents) if (root / paths.PARAMS).exists())
        try:
            root = next(roots)
            self._repo = Repo(str(root))
        except StopIteration, NotDvcRepoError:
            raise ScenepipeError("Run `scenepipe compare` inside a scenepipe project.") from None
        self._inside = root.relative_to(self._repo.root_dir)

    @contextmanager
    def _reading(self, revision: str) -> Iterator[Read]:
        """A file that git lacks comes from DVC's cache or remote. Raises OSError if from none."""
        from dvc.exceptions import DvcException
        from dvc.scm import RevError

        def read(path: Path) -> bytes:
            try:
                return self._repo.dvcfs.fs.read_bytes(f"/{(self._inside / path).as_posix()}")
            except DvcException as error:
                raise OSError(error) from None

        try:
            with self._repo.switch(revision):
                yield read
        except RevError:
            raise ScenepipeError(
                f"{revision} is not an experiment, a git revision or `{WORKSPACE}`. "
                "`scenepipe compare` without runs lists the experiments."
            ) from None
        except DvcException as error:  # The revision is from before the project.
            raise OSError(error) from None
        except (json.JSONDecodeError, YAMLError) as error:
            path = LOCK if isinstance(error, YAMLError) else paths.METRICS
            raise ScenepipeError(
                f"{path.as_posix()} of {revision} is damaged, perhaps by a merge conflict. Take "
                "either side's version, and run `dvc repro`."
            ) from None

    def load(self, name: str, scored: str | None = None) -> Experiment:
        """By default the test set is read, or the folds of a run that has none."""
        try:
            with self._reading(name) as read:
                return _experiment(name, scored, read)
        except OSError:
            raise ScenepipeError(
                f"The predictions of {name} are not here. Fetch them with `dvc fetch "
                "--all-commits` or `dvc exp pull`, or run `dvc repro` on that revision."
            ) from None

    def ranked(self, scored: str) -> list[dict[str, Any]]:
        """Every run with its scores and the params that differ, best first.

        Runs on another split than the workspace's come last, since their images differ.
        """
        runs = []
        for name, revision in self._revisions():
            with suppress(OSError), self._reading(revision) as read:
                scores, lock = json.loads(read(paths.METRICS)).get(scored, {}), _stages(read)
                if scores.get("images"):
                    runs.append((name, scores, _locked_params(lock), _locked_split(lock)))
        if not runs:
            raise ScenepipeError(
                f"DVC has recorded no run with {SET_TITLES[scored].lower()} scores yet. Make one "
                "with `dvc repro` or `dvc exp run`."
            )
        differing = differing_keys([params for _, _, params, _ in runs])
        *_, first_split = runs[0]
        rows = [
            {
                "name": name,
                "scores": scores,
                "params": {key: params[key] for key in differing if key in params},
                "same_split": split == first_split,
            }
            for name, scores, params, split in runs
        ]
        return sorted(rows, key=_sort_key)

    def _revisions(self) -> list[tuple[str, str]]:
        from dvc.repo.experiments.utils import exp_refs

        git = self._repo.scm
        if git.no_commits:
            return [(WORKSPACE, WORKSPACE)]
        experiments = sorted((ref.name, git.get_ref(str(ref))) for ref in exp_refs(git))
        return [(WORKSPACE, WORKSPACE), ("HEAD", "HEAD"), *experiments]


def _experiment(name: str, asked: str | None, read: Read) -> Experiment:
    metrics = json.loads(read(paths.METRICS))
    scored = _chosen_split(name, metrics, asked)
    predictions = paths.SCORED[scored].parse(read(paths.SCORED[scored].path))
    classes = paths.PER_CLASS.parse(read(paths.PER_CLASS.path)) if "map" in metrics[scored] else []
    split = []
    with suppress(OSError):  # Only the predictions may have been fetched.
        split = paths.SPLIT.parse(read(paths.SPLIT.path))
    if predictions[0].unit is None:
        with suppress(OSError):
            predictions = _with_annotated_groups(predictions, read)
    return Experiment(
        name,
        _locked_params(_stages(read)),
        predictions,
        sample=metrics["data"]["kind"] == DataKind.SAMPLE,
        scored=scored,
        label_list=frozenset(row.class_name for row in classes),
        loss=metrics[scored].get("loss"),
        split=split,
    )


def _chosen_split(name: str, metrics: dict[str, Any], asked: str | None) -> str:
    has_test, has_folds = metrics[SplitName.TEST]["images"] > 0, paths.CROSS_VALIDATION in metrics
    chosen = asked or (paths.CROSS_VALIDATION if has_folds and not has_test else SplitName.TEST)
    if chosen == paths.CROSS_VALIDATION and not has_folds:
        raise ScenepipeError(
            f"{name} has no folds. Run it with cross_validate.folds set, or choose another split "
            "with --on."
        )
    if chosen == SplitName.TEST and not has_test:
        raise ScenepipeError(f"{name} has no test set. Choose another split with --on.")
    return chosen


def _with_annotated_groups(rows: list[Scored], read: Read) -> list[Scored]:
    """Release 0.1.0 recorded groups and duplicates in its annotations alone."""
    tables = (paths.ANNOTATIONS[name] for name in (SplitName.TRAIN, SplitName.TEST))
    images = {image.file_path: image for table in tables for image in table.parse(read(table.path))}
    if not all(row.file_path in images for row in rows):  # The workspace has moved on.
        return rows
    groups = group_ids([images[row.file_path] for row in rows])
    return [replace(row, unit=group) for row, group in zip(rows, groups, strict=True)]


def _stages(read: Read) -> list[dict[str, Any]]:
    return list(YAML(typ="safe").load(read(LOCK))["stages"].values())  # DVC writes YAML 1.2.


def _locked_params(stages: list[dict[str, Any]]) -> dict[str, Any]:
    """The params that made the outputs; params.yaml may have moved on."""
    sections = (stage.get("params", {}).get(paths.PARAMS.name, {}) for stage in stages)
    return {key: value for section in sections for key, value in _flatten(section)}


def _locked_split(stages: list[dict[str, Any]]) -> str | None:
    hashes = {out["path"]: out.get("md5") for stage in stages for out in stage.get("outs", ())}
    return hashes.get(paths.SPLIT.path.as_posix())


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def differing_keys(params: Sequence[dict[str, Any]]) -> list[str]:
    """A key that a run lacks, because its release had no such param, is no difference."""
    first = {key: value for run in params for key, value in run.items()}
    return sorted({key for run in params for key, value in run.items() if value != first[key]})


def _sort_key(row: dict[str, Any]) -> tuple[bool, float, float]:
    scores = row["scores"]
    return not row["same_split"], -scores.get("map", scores["accuracy"]), scores.get("loss", 0)


def table_lines(rows: list[dict[str, Any]], scored: str) -> list[str]:
    """What `ranked` found. Params that do not fit a line go on in the next."""
    lead, title = ("map", "mAP") if "map" in rows[0]["scores"] else ("accuracy", "accuracy")
    formats = {lead: ".2%", "f1_macro": ".4f", "loss": ".4f"}
    table = [["run", title, "macro F1", "loss"]]
    for row in rows:
        scores, mark = row["scores"], "" if row["same_split"] else " *"
        figures = (
            format(scores[key], form) if key in scores else "-" for key, form in formats.items()
        )
        table.append([row["name"] + mark, *figures])
    header, *starts = aligned(table)

    lines = [f"{SET_TITLES[scored]} scores, best first:"]
    indent = " " * min(len(header) + 2, WIDTH // 2)
    params = ["  ".join(f"{key}={value}" for key, value in row["params"].items()) for row in rows]
    for start, end in zip([header, *starts], ["params that differ", *params], strict=True):
        line = printable(f"{start}  {end}")
        lines += textwrap.wrap(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False)
    if not rows[-1]["same_split"]:
        lines.append("* Made from another split.csv, so its images or labels may be others.")
    on = " --on validation" if scored == SplitName.VALIDATION else ""
    return [*lines, f"`scenepipe compare ONE ANOTHER{on}` tells whether a gap is noise."]
