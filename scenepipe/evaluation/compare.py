"""Compares experiments image by image, each with the first, and gates them for CI."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.groups import anonymous_path, linked_ids
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import ImageRecord, Scored, SplitName, natural_order
from scenepipe.evaluation import metrics
from scenepipe.evaluation.experiments import Experiment, differing_keys
from scenepipe.evaluation.statistics import CHANCE, holm, paired_interval, paired_p
from scenepipe.evaluation.text import SET_TITLES, TABLE_ROWS, aligned

Result = dict[str, Any]
MIN_SHARED = 0.5  # Of the smallest set. With fewer, the data or the split is another one.
BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"
IMAGES_SHOWN = 10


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
            + "\n".join(_left_out_lines([run.name for run in runs], causes))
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
    # A path may name a patient, and what is printed ends up in CI logs.
    private = any(row.group for run in runs for row in run.split) or not any(r.split for r in runs)

    def answer_row(row: Scored) -> dict[str, Any]:
        labels, answer = set(row.labels) - unshared, set(row.answer) - unshared
        image = ImageRecord(row.file_path, row.sha256, group="unknown" if private else "")
        return {
            "identity": row.sha256 + ascii(sorted(labels)),
            "file_path": row.file_path,
            "name": anonymous_path(image),
            "sha256": row.sha256,
            "group": row.unit,
            "actual": row.actual,
            "predicted": row.predicted,
            "labels": labels,
            "answer": answer,
            "found": labels & answer,
            "right": labels == answer,
            "wrong": len(labels ^ answer),
        }

    tables = []
    for run in runs:
        rows = list(map(answer_row, sorted(run.predictions, key=lambda row: row.file_path)))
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
    shown = after[["file_path", "name", "actual"]]
    shown = shown.assign(before=before.predicted, after=after.predicted)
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


def _left_out_lines(names: list[str], causes: list[dict[str, int]]) -> list[str]:
    return [
        f"Left out of {name}: {', '.join(f'{count:,} {cause}' for cause, count in own.items())}."
        for name, own in zip(names, causes, strict=True)
        if own
    ]


def describe(result: Result) -> list[str]:
    """A comparison in words, for the terminal."""
    changes = result.get("comparisons", [result])
    kind = "exact-match accuracy" if "wrong_labels" in changes[0] else "accuracy"
    data = " of the synthetic sample data" if result["sample"] else ""
    title = SET_TITLES[result["set"]]
    lines = [f"{title} {kind} on the same {result['images']:,} images{data}:"]
    whose = " on all of its images" if any(result["left_out"]) else ""
    for name, accuracy, loss in zip(
        result["names"], result["accuracy"], result["loss"], strict=True
    ):
        with_loss = "" if loss is None else f" (loss {loss:.4f}{whose})"
        lines.append(f"  {accuracy:7.2%}  {name}{with_loss}")
    lines += _left_out_lines(result["names"], result["left_out_causes"])
    for change in changes:
        first, second = change["names"]
        if len(changes) > 1:
            lines += ["", f"{second} against {first}:"]
        lines += [*_test_lines(change, result), "", *_param_lines(change), *_class_lines(change)]
        lines += _image_lines(change, IMAGES_SHOWN if len(changes) == 1 else 0)
    gates = [_gate_line(change) for change in changes if "gate" in change]
    return [*lines, "", *gates] if gates else lines


def _test_lines(change: Result, result: Result) -> list[str]:
    low, high = (100 * bound for bound in change["interval"])
    by_group = result["units"] < result["images"]
    test = f"Exact test on {result['units']:,} groups" if by_group else "Exact McNemar test"
    lines = [
        f"Difference: {100 * change['difference']:+.2f} points (95% interval {low:+.2f} to "
        f"{high:+.2f}). {test}: p = {change['mcnemar_p']:.3g}."
    ]
    if "wrong_labels" in change:
        before, after = change["wrong_labels"]
        lines.append(
            f"Labels missed or wrongly given: {before:,} -> {after:,}, "
            f"p = {change['wrong_labels_p']:.3g}."
        )
    if "comparisons" in result:
        count = len(result["comparisons"])
        lines.append(f"Allowing for {count} comparisons, p = {change['p']:.3g}.")

    first, second = change["names"]
    if change["verdict"] != UNCLEAR:
        return [*lines, f"{second if change['verdict'] == BETTER else first} is better."]
    best_possible_p = 2 * 0.5 ** result["units"]
    if by_group and best_possible_p >= CHANCE:
        return [*lines, "The difference could be noise: so few groups cannot tell models apart."]
    return [*lines, "The difference could be noise."]


def _param_lines(change: Result) -> list[str]:
    lines = [f"  {key}: {old} -> {new}" for key, (old, new) in change["params"].items()]
    return ["Params that differ:" if lines else "No params differ.", *lines]


def _class_lines(change: Result) -> list[str]:
    """The classes that lost most come first."""

    def gain(row: Result) -> float:
        return row["f1"][1] - row["f1"][0]

    moved_most = sorted(change["per_class"], key=lambda row: -abs(gain(row)))[:TABLE_ROWS]
    table: list[list[object]] = [["class", "images", "recall", "F1", "change in F1"]]
    for row in sorted(moved_most, key=gain):
        moves = ("{:.3f} -> {:.3f}".format(*row[key]) for key in ("recall", "f1"))
        table.append([row["class_name"], row["support"], *moves, f"{gain(row):+.3f}"])
    rest = len(change["per_class"]) - len(moved_most)
    more = [f"{rest:,} more classes changed less; --json has them."] if rest else []
    return ["", *aligned(table), *more]


def _image_lines(change: Result, shown: int) -> list[str]:
    lines = []
    for kind in ("fixed", "broken"):
        lines += ["", f"{kind.capitalize()} by {change['names'][1]}: {len(change[kind]):,}"]
        if shown:
            rows = ({key: text or "no label" for key, text in row.items()} for row in change[kind])
            changes = ("{name} ({actual}): {before} -> {after}".format(**row) for row in rows)
            lines += [f"  {line}" for line in some(changes, shown, "\n").splitlines()]
    return lines


def _gate_line(change: Result) -> str:
    (first, second), gate = change["names"], change["gate"]
    margin, loss = 100 * gate["margin"], -100 * gate["difference_low"]
    within = f"within {margin:.2f} points of {first} in {gate['score']}"
    if loss <= margin:
        return f"Passed: {second} is {within}."
    if gate["passed"]:
        return f"Passed: {second} is worse than {first} on no image."
    advice = " A larger test set would tell." if gate["difference"] >= -gate["margin"] else ""
    return f"Failed: {second} is not shown to be {within}: it may be {loss:.2f} worse.{advice}"
