"""Compares experiments image by image, each with the first, and gates them for CI."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import linked_ids
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import SplitName, natural_order
from scenepipe.evaluation import metrics
from scenepipe.evaluation.experiments import Experiment, differing_keys
from scenepipe.evaluation.statistics import CHANCE, holm, paired_interval, paired_p
from scenepipe.evaluation.text import SET_TITLES

Result = dict[str, Any]
MIN_SHARED = 0.5  # Of the smallest set. With fewer, the data or the split is another one.
BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"


def compare(*runs: Experiment, margin: float | None = None) -> Result:
    """What changes on going from the first run to each other, on the images that all share.

    With a `margin`, `passed` says whether every other run is shown to be at most that much worse.
    """
    tables = _answer_tables(runs)
    shared = reduce(pd.Index.intersection, (table.index for table in reversed(tables)))
    causes = [_left_out_causes(table, runs, tables) for table in tables]
    if len(shared) < MIN_SHARED * min(map(len, tables)):
        raise ScenepipeError(
            f"The runs have different {SET_TITLES[runs[0].scored].lower()} sets, so their scores "
            f"cannot be compared: they share only {len(shared):,} labelled images. Use the same "
            "data and split params for all.\n"
            + "\n".join(left_out_lines([run.name for run in runs], causes))
        )
    tables = [table.loc[shared] for table in tables]
    # Images are in one group if any run knew them to be.
    groups = linked_ids(
        list(zip(tables[0].sha256, *(table.group for table in tables), strict=True))
    )
    changes = [
        _change(runs[0], run, tables[0], table, groups, margin)
        for run, table in zip(runs[1:], tables[1:], strict=True)
    ]
    tested = [each["wrong_labels_p" if "wrong_labels" in each else "mcnemar_p"] for each in changes]
    for change, p in zip(changes, holm(tested), strict=True):
        change |= {"p": p, "verdict": _verdict(change, p)}
    result: Result = {
        "names": [run.name for run in runs],
        "set": runs[0].scored,
        "sample": runs[-1].sample,
        "images": len(shared),
        "units": len(set(groups)),
        "left_out": [len(run.predictions) - len(shared) for run in runs],
        "left_out_causes": causes,
        "accuracy": [float(table.right.mean()) for table in tables],
        "loss": [run.loss for run in runs],
    }
    if margin is not None:
        result["passed"] = all(change["gate"]["passed"] for change in changes)
    return result | (changes[0] if len(changes) == 1 else {"comparisons": changes})


def _answer_tables(runs: Sequence[Experiment]) -> list[pd.DataFrame]:
    """Each run's answers, indexed by the image's content and labels, and which duplicate it is."""
    # A label that some multi-label run does not know is no part of the comparison.
    lists = [run.label_list for run in runs if run.label_list]
    unshared = frozenset.union(*lists) - frozenset.intersection(*lists) if lists else frozenset()
    tables = []
    for run in runs:
        rows = []
        for row in sorted(run.predictions, key=lambda row: row.file_path):
            labels, answer = set(row.labels) - unshared, set(row.answer) - unshared
            rows.append(
                {
                    name: getattr(row, name)
                    for name in ("file_path", "sha256", "actual", "predicted")
                }
                | {"labels": labels, "answer": answer, "found": labels & answer}
                | {"identity": row.sha256 + ascii(sorted(labels)), "group": row.unit}
                | {"right": labels == answer, "wrong": len(labels ^ answer)}
            )
        # As objects, since pandas's own strings refuse a name that is not valid Unicode.
        table = pd.DataFrame(rows, dtype=object).astype({"right": int, "wrong": int})
        tables.append(table.set_index(["identity", table.groupby("identity").cumcount()]))
    return tables


def _left_out_causes(
    table: pd.DataFrame, runs: Sequence[Experiment], tables: list[pd.DataFrame]
) -> dict[str, int]:
    """The table's images that are not compared, by what the first run that lacks them did."""
    causes: Counter[str] = Counter()
    for run, other in zip(runs, tables, strict=True):
        there = table.index.isin(other.index)
        scored, splits = set(other.sha256), {row.sha256: row.split for row in run.split}
        splits |= {row.sha256: row.split for row in run.split if row.split != SplitName.EXCLUDED}
        for (identity, _), sha256 in table.sha256[~there].items():
            if (identity, 0) in other.index:
                causes[f"duplicates that {run.name} counts less often"] += 1
            elif sha256 in scored:
                causes[f"labelled otherwise in {run.name}"] += 1
            elif not splits:
                causes[f"not scored by {run.name}"] += 1
            elif sha256 not in splits:
                causes[f"not in the labelled data of {run.name}"] += 1
            elif splits[sha256] == SplitName.EXCLUDED:
                causes[f"excluded in {run.name}"] += 1
            else:
                causes[f"in the {splits[sha256]} split of {run.name}"] += 1
        table = table[there]
    return dict(causes.most_common())


def _change(
    first: Experiment,
    second: Experiment,
    before: pd.DataFrame,
    after: pd.DataFrame,
    groups: list[int],
    margin: float | None,
) -> Result:
    in_folds, gains = first.scored == CROSS_VALIDATION, after.right - before.right
    multi_label = bool(first.label_list or second.label_list)
    change: Result = {
        "names": [first.name, second.name],
        "difference": float(gains.mean()),
        "interval": paired_interval(gains, groups, in_folds),
        "mcnemar_p": paired_p(gains, groups, in_folds),
    }
    if multi_label:  # With many labels, hardly any image has them all right in either run.
        change["wrong_labels"] = [int(before.wrong.sum()), int(after.wrong.sum())]
        change["wrong_labels_p"] = paired_p(before.wrong - after.wrong, groups, in_folds)
    if margin is not None:
        overlaps = _jaccard(after) - _jaccard(before)
        worst, _ = paired_interval(overlaps, groups, in_folds)
        change["gate"] = {
            "score": "Jaccard index" if multi_label else "accuracy",
            "margin": margin,
            "difference": float(overlaps.mean()),
            "difference_low": worst,
            # No small test set could show that even the same model is within a small margin.
            "passed": bool(worst >= -margin or overlaps.min() >= 0),
        }
    shown = after[["file_path", "actual"]].assign(before=before.predicted, after=after.predicted)
    keys = differing_keys([first.params, second.params])
    return change | {
        "params": {key: [first.params[key], second.params[key]] for key in keys},
        "per_class": _per_class(before, after),
        "fixed": shown[gains > 0].to_dict("records"),
        "broken": shown[gains < 0].to_dict("records"),
    }


def _jaccard(table: pd.DataFrame) -> pd.Series:
    """The overlap of labels and answer. With one label, that is whether the answer is right."""
    found = table.found.map(len)
    return (found / (found + table.wrong)).fillna(1)  # No label, and none named.


def _per_class(before: pd.DataFrame, after: pd.DataFrame) -> list[Result]:
    classes = sorted(set().union(*before.labels), key=natural_order)

    def scores(table: pd.DataFrame) -> dict[str, list[Any]]:
        counts = (Counter(chain(*table[column])) for column in ("labels", "answer", "found"))
        support, called, found = (np.array([each[name] for name in classes]) for each in counts)
        return metrics.per_class(metrics.Counts(support, called, found, len(table)))

    old, new = scores(before), scores(after)
    return [
        {"class_name": name, "support": old["support"][at]}
        | {key: [old[key][at], new[key][at]] for key in ("recall", "precision", "f1")}
        for at, name in enumerate(classes)
    ]


def _verdict(change: Result, p: float) -> str:
    if p >= CHANCE:
        return UNCLEAR
    if "wrong_labels" in change:
        before, after = change["wrong_labels"]
        return BETTER if after < before else WORSE
    return BETTER if change["difference"] > 0 else WORSE


def left_out_lines(names: list[str], causes: list[dict[str, int]]) -> list[str]:
    return [
        f"Left out of {name}: {', '.join(f'{count:,} {cause}' for cause, count in own.items())}."
        for name, own in zip(names, causes, strict=True)
        if own
    ]
