"""Compares experiments image by image, each with the first, and gates them for CI."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import linked_ids
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import Labels, Scored, SplitName, natural_order
from scenepipe.evaluation import metrics
from scenepipe.evaluation.experiments import Experiment, differing_keys
from scenepipe.evaluation.statistics import CHANCE, holm, paired_interval, paired_p
from scenepipe.evaluation.text import SET_TITLES

Result = dict[str, Any]
Key = tuple[str, frozenset[str], int]  # An image's content, its labels, and which duplicate it is.
MIN_SHARED = 0.5  # Of the smallest set. With fewer, the data or the split is another one.
BETTER, WORSE, UNCLEAR = "better", "worse", "unclear"


def compare(*runs: Experiment, margin: float | None = None) -> Result:
    """What changes on going from the first run to each other, on the images that all share.

    With a `margin`, `passed` says whether every other run is shown to be at most that much worse.
    """
    keyed = _keyed(runs)
    shared = [key for key in keyed[-1] if all(key in answers for answers in keyed)]
    causes = _left_out_causes(runs, keyed)
    if len(shared) < MIN_SHARED * min(map(len, keyed)):
        raise ScenepipeError(
            f"The runs have different {SET_TITLES[runs[0].scored].lower()} sets, so their scores "
            f"cannot be compared: they share only {len(shared):,} labelled images. Use the same "
            "data and split params for all.\n"
            + "\n".join(left_out_lines([run.name for run in runs], causes))
        )
    rows = [[answers[key] for key in shared] for answers in keyed]
    # Images are in one group if any run knew them to be.
    groups = linked_ids(
        [(same[0].sha256, *(row.unit for row in same)) for same in zip(*rows, strict=True)]
    )
    changes = [
        _change(runs[0], run, rows[0], after, groups, margin)
        for run, after in zip(runs[1:], rows[1:], strict=True)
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
        "left_out": [len(answers) - len(shared) for answers in keyed],
        "left_out_causes": causes,
        "accuracy": [sum(row.right for row in each) / len(shared) for each in rows],
        "loss": [run.loss for run in runs],
    }
    if margin is not None:
        result["passed"] = all(change["gate"]["passed"] for change in changes)
    return result | (changes[0] if len(changes) == 1 else {"comparisons": changes})


def _keyed(runs: Sequence[Experiment]) -> list[dict[Key, Scored]]:
    """Each run's answers, less the labels that some multi-label run does not know."""
    lists = [run.label_list for run in runs if run.label_list]
    unshared = frozenset.union(*lists) - frozenset.intersection(*lists) if lists else frozenset()

    def known(labels: Labels) -> Labels:
        return Labels(tuple(name for name in labels if name not in unshared))

    keyed = []
    for run in runs:
        answers = {}
        duplicates: Counter[tuple[str, frozenset[str]]] = Counter()
        for row in sorted(run.predictions, key=lambda row: row.file_path):
            image = row.sha256, frozenset(known(row.labels))
            duplicates[image] += 1
            answer = replace(row, labels=known(row.labels), answer=known(row.answer))
            answers[*image, duplicates[image]] = answer
        keyed.append(answers)
    return keyed


def _left_out_causes(
    runs: Sequence[Experiment], keyed: list[dict[Key, Scored]]
) -> list[dict[str, int]]:
    """For each run, its images that are not compared, by what the run that lacks them did."""
    missing = [_Missing(run, answers) for run, answers in zip(runs, keyed, strict=True)]
    causes = []
    for answers in keyed:
        reasons = (
            next((run.why(key) for run in missing if key not in run.answers), None)
            for key in answers
        )
        causes.append(dict(Counter(filter(None, reasons)).most_common()))
    return causes


class _Missing:
    """Tells why a run has not scored an image."""

    def __init__(self, run: Experiment, answers: dict[Key, Scored]) -> None:
        self.answers, self._name = answers, run.name
        self._scored = {sha256 for sha256, _, _ in answers}
        self._splits = defaultdict(set)
        for row in run.split:
            self._splits[row.sha256].add(row.split)

    def why(self, key: Key) -> str:
        sha256, labels, _ = key
        if (sha256, labels, 1) in self.answers:
            return f"duplicates that {self._name} counts less often"
        if sha256 in self._scored:
            return f"labelled otherwise in {self._name}"
        if not self._splits:
            return f"not scored by {self._name}"
        if sha256 not in self._splits:
            return f"not in the labelled data of {self._name}"
        if used := self._splits[sha256] - {SplitName.EXCLUDED}:
            return f"in the {min(used)} split of {self._name}"
        return f"excluded in {self._name}"


def _change(
    first: Experiment,
    second: Experiment,
    before: list[Scored],
    after: list[Scored],
    groups: list[int],
    margin: float | None,
) -> Result:
    in_folds, pairs = first.scored == CROSS_VALIDATION, list(zip(before, after, strict=True))
    multi_label = bool(first.label_list or second.label_list)
    gains = [new.right - old.right for old, new in pairs]
    change: Result = {
        "names": [first.name, second.name],
        "difference": float(np.mean(gains)),
        "interval": paired_interval(gains, groups, in_folds),
        "mcnemar_p": paired_p(gains, groups, in_folds),
    }
    if multi_label:  # With many labels, hardly any image has them all right in either run.
        wrong = np.array([[len({*row.labels} ^ {*row.answer}) for row in pair] for pair in pairs])
        change["wrong_labels"] = wrong.sum(axis=0).tolist()
        change["wrong_labels_p"] = paired_p(wrong[:, 0] - wrong[:, 1], groups, in_folds)
    if margin is not None:
        overlaps = [_jaccard(new) - _jaccard(old) for old, new in pairs]
        worst, _ = paired_interval(overlaps, groups, in_folds)
        change["gate"] = {
            "score": "Jaccard index" if multi_label else "accuracy",
            "margin": margin,
            "difference": float(np.mean(overlaps)),
            "difference_low": worst,
            # No small test set could show that even the same model is within a small margin.
            "passed": worst >= -margin or min(overlaps) >= 0,
        }

    def images(gain: int) -> list[dict[str, str]]:
        return [
            {
                "file_path": new.file_path,
                "actual": new.actual,
                "before": old.predicted,
                "after": new.predicted,
            }
            for old, new in pairs
            if new.right - old.right == gain
        ]

    keys = differing_keys([first.params, second.params])
    return change | {
        "params": {key: [first.params[key], second.params[key]] for key in keys},
        "per_class": _per_class(before, after),
        "fixed": images(1),
        "broken": images(-1),
    }


def _jaccard(row: Scored) -> float:
    """The overlap of labels and answer. With one label, that is whether the answer is right."""
    labels, answer = set(row.labels), set(row.answer)
    return len(labels & answer) / len(labels | answer) if labels | answer else 1.0


def _per_class(before: list[Scored], after: list[Scored]) -> list[Result]:
    support = Counter(name for row in before for name in row.labels)
    classes = sorted(support, key=natural_order)

    def scores(rows: list[Scored]) -> dict[str, list[Any]]:
        called = Counter(name for row in rows for name in row.answer)
        found = Counter(name for row in rows for name in row.answer if name in row.labels)
        columns = np.array([[each[name] for name in classes] for each in (support, called, found)])
        return metrics.per_class(metrics.Counts(columns[0], columns[1], columns[2], len(rows)))

    old, new = scores(before), scores(after)
    return [
        {"class_name": name, "support": support[name]}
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
