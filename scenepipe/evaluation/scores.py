"""The scores of one labelled set. `task_scores.py` has those that depend on the task."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenepipe.core.groups import distinct
from scenepipe.core.records import (
    Assignment,
    ClassScore,
    ConfusionCell,
    CurvePoint,
    ImageRecord,
    LabelError,
    Labels,
    Scored,
    SplitName,
)
from scenepipe.evaluation import metrics
from scenepipe.evaluation.answers import Answers
from scenepipe.evaluation.ranking import Ranking
from scenepipe.evaluation.statistics import (
    FOLD_WORTH,
    Estimate,
    Mean,
    accuracy_interval,
    estimate_interval,
)
from scenepipe.evaluation.task_scores import TaskScores, task_scores
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome
from scenepipe.models.task import task_of

DIGITS = 6
CURVE_CLASSES = 10  # More cannot be told apart in a plot.


@dataclass(frozen=True)
class Evaluation:
    predictions: list[Scored]
    scores: dict[str, Any]  # Flat, as DVC needs. The interval of NAME is NAME_low to NAME_high.
    per_class: list[ClassScore]
    confusion: list[ConfusionCell]  # Without empty cells: 1,000 classes would make a million.
    curves: list[CurvePoint]
    label_errors: list[LabelError]


def score_split(
    card: Card, answered: Iterable[tuple[ImageRecord, Outcome]], in_folds: bool = False
) -> Evaluation:
    """For one image or more."""
    task, worth = task_of(card), FOLD_WORTH if in_folds else 1
    answers = Answers.of(task, answered)
    own = task_scores(task, answers, card)
    ranked, means = _ranked(answers, own)
    scores = _overall(answers, own, means, worth) | own.about | _on_distinct(answers)
    if card.unfamiliarity_threshold is not None and not in_folds:  # Others mark no image.
        scores["unfamiliar"] = np.mean([outcome.unfamiliar for outcome in answers.outcomes])
    per_class = _per_class(card, answers, ranked)
    return Evaluation(
        _predictions(card, answers, own.confidence),
        {name: _rounded(value) for name, value in scores.items()},
        per_class,
        own.confusion,
        _curves(answers, per_class),
        own.label_errors,
    )


def corrected_in_test(split: list[Assignment]) -> int:
    """Counted as the score counts: each file of a supplied test set, and otherwise copies once."""
    corrected = [row for row in split if row.corrected_in == SplitName.TEST]
    supplied = any(row.supplied_split == SplitName.TEST for row in corrected)
    return len(corrected if supplied else distinct(corrected))


def _ranked(answers: Answers, own: TaskScores) -> tuple[dict[str, list[Any]], dict[str, Estimate]]:
    """Each class's scores over all thresholds, and their means over the classes that have one."""
    by_class: dict[str, list[Any]] = {"roc_auc": [], "average_precision": []}
    means = {name: Mean(len(answers.images)) for name in own.means}
    for column, has in enumerate(answers.actual.T):
        ranking = Ranking(answers.probabilities[:, column], has)
        found = {"roc_auc": ranking.roc_auc(), "average_precision": ranking.average_precision()}
        for key, estimate in found.items():
            by_class[key].append(estimate.value if estimate else None)
        for name, key in own.means.items():
            if (estimate := found[key]) and own.positive in (None, column):
                means[name].add(estimate)
    return by_class, {name: mean.estimate() for name, mean in means.items() if mean.count}


def _overall(
    answers: Answers, own: TaskScores, means: dict[str, Estimate], worth: float
) -> dict[str, Any]:
    def bounded(name: str, value: float, interval: tuple[float, float]) -> dict[str, float]:
        return {name: value, f"{name}_low": interval[0], f"{name}_high": interval[1]}

    scores: dict[str, Any] = {}
    everywhere = np.ones(len(answers.images), bool)
    for name, among in ({"accuracy": everywhere} | own.accuracies).items():
        if among.any():
            right, units = answers.right[among], answers.units[among]
            scores |= bounded(name, right.mean(), accuracy_interval(right, units, worth=worth))
    estimates = means | {"f1_macro": metrics.f1_macro(answers.actual, answers.named)}
    for name, estimate in estimates.items():
        scores |= bounded(name, estimate.value, estimate_interval(estimate, answers.units, worth))
    return scores | {
        "f1_micro": metrics.f1_micro(answers.counts),
        "f1_weighted": metrics.f1_weighted(answers.counts),
        "loss": own.loss,
        "ece": own.ece,
        "images": len(answers.images),
    }


def _on_distinct(answers: Answers) -> dict[str, Any]:
    """A set with copies is scored whole, and on its distinct images beside that."""
    once = {image.file_path for image in distinct(answers.images)}
    if len(once) == len(answers.images):
        return {}
    right = answers.right[[image.file_path in once for image in answers.images]]
    return {"distinct_accuracy": right.mean(), "distinct_images": len(once)}


def _per_class(card: Card, answers: Answers, ranked: dict[str, list[Any]]) -> list[ClassScore]:
    claimed = answers.probabilities.sum(axis=0, where=answers.named, dtype=np.float64)
    columns = metrics.per_class(answers.counts) | ranked
    columns["confidence"] = metrics.ratios(claimed, answers.counts.called)
    if card.thresholds:
        columns["threshold"] = card.thresholds
    return [
        ClassScore(name, **{key: _rounded(values[at]) for key, values in columns.items()})
        for at, name in enumerate(card.classes)
    ]


def _curves(answers: Answers, per_class: list[ClassScore]) -> list[CurvePoint]:
    """Of the weakest classes."""
    drawable = [at for at, row in enumerate(per_class) if row.roc_auc is not None]
    drawable.sort(key=lambda at: per_class[at].average_precision or 0)
    points: list[CurvePoint] = []
    for at in sorted(drawable[:CURVE_CLASSES]):
        ranking = Ranking(answers.probabilities[:, at], answers.actual[:, at])
        points += ranking.curve(per_class[at].class_name, DIGITS)
    return points


def _predictions(card: Card, answers: Answers, confidence: list[float]) -> list[Scored]:
    rows = zip(answers.images, answers.outcomes, confidence, answers.units.tolist(), strict=True)
    return [
        Scored(
            image.file_path,
            image.sha256,
            image.labels,
            Labels(tuple(card.classes[at] for at in np.flatnonzero(outcome.decision))),
            round(sureness, DIGITS),
            unit,
            bool(outcome.unfamiliar),
        )
        for image, outcome, sureness, unit in rows
    ]


def _rounded(value: Any) -> Any:
    return round(float(value), DIGITS) if isinstance(value, float | np.floating) else value
