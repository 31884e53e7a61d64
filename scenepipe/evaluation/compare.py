"""Compares experiments image by image, each with the first."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.frames import frame
from scenepipe.core.groups import linked_ids
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.evaluation.experiments import Experiment
from scenepipe.evaluation.statistics import holm, paired_interval, paired_p

MIN_SHARED = 0.5  # Of the smallest set. With fewer, the data or the split is another one.


def compare(*runs: Experiment) -> dict[str, Any]:
    """What changes on going from the first run to each other, on the images that all share."""
    tables = _shared(runs)
    # Images are related if any run knew them to be.
    units = linked_ids(list(zip(tables[0].sha256, *(table.unit for table in tables), strict=True)))
    changes = [
        _change(runs[0], run, tables[0], table, units)
        for run, table in zip(runs[1:], tables[1:], strict=True)
    ]
    tested = [change.get("wrong_labels_p", change["mcnemar_p"]) for change in changes]
    for change, p in zip(changes, holm(tested), strict=True):
        change["p"] = p
    common = {
        "names": [run.name for run in runs],
        "set": runs[0].scored,
        "sample": runs[-1].sample,
        "images": len(units),
        "units": len(set(units)),
        "left_out": [len(run.predictions) - len(units) for run in runs],
        "accuracy": [float((table.wrong == 0).mean()) for table in tables],
    }
    return common | (changes[0] if len(changes) == 1 else {"comparisons": changes})


def _shared(runs: Sequence[Experiment]) -> list[pd.DataFrame]:
    """Each run's answers for the images that have the same content and labels in all."""
    # Of several labels, one that some run does not know is no part of the comparison.
    lists = [run.label_list for run in runs if run.label_list]
    unshared = frozenset().union(*lists) - frozenset.intersection(*lists or [frozenset()])
    tables = [_answers(run, unshared) for run in runs]
    shared = tables[-1].index
    for table in tables[:-1]:
        shared = shared[shared.isin(table.index)]
    if len(shared) < MIN_SHARED * min(map(len, tables)):
        sizes = ", ".join(f"{len(run.predictions):,} in {run.name}" for run in runs)
        raise ScenepipeError(
            f"The runs have different {runs[0].scored.replace('_', '-')} sets, so their scores "
            f"cannot be compared: they share only {len(shared):,} labelled images, of {sizes}. "
            "Use the same data and split params for all."
        )
    return [table.loc[shared] for table in tables]


def _answers(run: Experiment, unshared: frozenset[str]) -> pd.DataFrame:
    table = frame(run.predictions, "file_path", "sha256", "actual", "predicted", "unit")
    labels = [set(row.labels) - unshared for row in run.predictions]
    answers = [set(row.answer) - unshared for row in run.predictions]
    table["wrong"] = [len(has ^ named) for has, named in zip(labels, answers, strict=True)]
    table["identity"] = table.sha256 + [ascii(sorted(has)) for has in labels]
    table = table.sort_values("file_path")
    return table.set_index(["identity", table.groupby("identity").cumcount()])


def _change(
    first: Experiment,
    second: Experiment,
    before: pd.DataFrame,
    after: pd.DataFrame,
    units: list[int],
) -> dict[str, Any]:
    in_folds = first.scored == CROSS_VALIDATION
    gains = (after.wrong == 0).astype(int) - (before.wrong == 0).astype(int)
    shown = after[["file_path", "actual"]].assign(before=before.predicted, after=after.predicted)
    change = {
        "names": [first.name, second.name],
        "difference": float(gains.mean()),
        "interval": paired_interval(gains, units, in_folds),
        "mcnemar_p": paired_p(gains, units, in_folds),
    }
    if first.label_list or second.label_list:
        # With many labels, hardly any image has them all right, whichever model is better.
        change["wrong_labels"] = [int(before.wrong.sum()), int(after.wrong.sum())]
        change["wrong_labels_p"] = paired_p(before.wrong - after.wrong, units, in_folds)
    return change | {
        "params": {
            key: [first.params.get(key), second.params.get(key)]
            for key in sorted(first.params.keys() | second.params.keys())
            if first.params.get(key) != second.params.get(key)
        },
        "fixed": shown[gains > 0].to_dict("records"),
        "broken": shown[gains < 0].to_dict("records"),
    }
