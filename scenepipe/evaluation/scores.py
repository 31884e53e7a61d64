"""All the scores and tables of one labelled split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenepipe.core.groups import distinct, group_ids
from scenepipe.core.records import (
    ClassScore,
    ConfusionCell,
    CurvePoint,
    ImageRecord,
    LabelError,
    Labels,
    Scored,
)
from scenepipe.evaluation import metrics
from scenepipe.evaluation.metrics import Counts, Mask, Ranking
from scenepipe.evaluation.statistics import Estimate, Mean, accuracy_interval, estimate_interval
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome
from scenepipe.models.task import task_of

DIGITS = 6
CURVE_CLASSES = 10  # More cannot be told apart in a plot.
WORST_ERRORS = 300  # Of each kind, for each label.
MIN_PROBABILITY = 1e-12
FOUND, MISSED, FALSE_ALARM = "found", "missed", "false alarm"


@dataclass(frozen=True)
class Evaluation:
    predictions: list[Scored]
    scores: dict[str, Any]  # Flat, as DVC needs. The interval of NAME is NAME_low to NAME_high.
    per_class: list[ClassScore]
    confusion: list[ConfusionCell]  # Without empty cells: 1,000 classes would make a million.
    curves: list[CurvePoint]
    label_errors: list[LabelError]


class _Answers:
    """A model's answers beside the labels, as arrays of the shape [images, classes]."""

    def __init__(self, card: Card, answered: Iterable[tuple[ImageRecord, Outcome]]) -> None:
        task = task_of(card)
        self.classes, self.multi_label = card.classes, not task.exclusive
        self.images, self.outcomes = zip(*answered, strict=True)
        # In columns, because most scores read one class at a time.
        self.probabilities = np.stack([each.probabilities for each in self.outcomes], axis=1).T
        self.named: Mask = np.stack([each.decision for each in self.outcomes], axis=1).T
        self.actual: Mask = np.asfortranarray(task.targets(self.images))
        self.right = (self.actual == self.named).all(axis=1)
        self.counts = Counts.of(self.actual, self.named)
        self.groups = np.array(group_ids(self.images))
        self.confidence = [
            each.least_confidence if self.multi_label else each.confidence for each in self.outcomes
        ]

    def ranking(self, column: int) -> Ranking:
        return Ranking(self.probabilities[:, column], self.actual[:, column])


def score_split(
    card: Card, answered: Iterable[tuple[ImageRecord, Outcome]], in_folds: bool = False
) -> Evaluation:
    """For one image or more."""
    answers = _Answers(card, answered)
    positive = None if answers.multi_label else _positive_column(card)
    ranked, means = _ranking_scores(answers, positive)
    scores = _with_intervals(answers, means, positive, in_folds) | _without_intervals(answers)
    if positive is not None:
        scores["positive"] = card.classes[positive]
    if card.unfamiliarity_threshold is not None and not in_folds:  # Others mark no image.
        scores["unfamiliar"] = np.mean([outcome.unfamiliar for outcome in answers.outcomes])
    per_class = _per_class(card, answers, ranked)
    return Evaluation(
        _predictions(answers),
        {name: _rounded(value) for name, value in scores.items()},
        per_class,
        _confusion(answers),
        _curves(answers, per_class),
        list(_worst_errors(answers)) if answers.multi_label else [],
    )


def _positive_column(card: Card) -> int | None:
    """Of two classes: the operating point's, or else the rarer in training, or else the second."""
    if len(card.classes) != 2:
        return None
    if point := card.train.get("operating_point"):
        return card.classes.index(point["class_name"])
    return 0 if card.class_sizes and card.class_sizes[0] < card.class_sizes[1] else 1


def _ranking_scores(
    answers: _Answers, positive: int | None
) -> tuple[dict[str, list[Any]], dict[str, Estimate]]:
    """Each class's scores over all thresholds, and their means over the classes that have one."""
    by_class: dict[str, list[Any]] = {"roc_auc": [], "average_precision": []}
    means = {name: Mean(len(answers.images)) for name in ("map", "roc_auc")}
    for column in range(len(answers.classes)):
        ranking = answers.ranking(column)
        area, precision = ranking.roc_auc(), ranking.average_precision()
        by_class["roc_auc"].append(area.value if area else None)
        by_class["average_precision"].append(precision.value if precision else None)
        if area and positive in (None, column):
            means["roc_auc"].add(area)
        if precision and answers.multi_label:
            means["map"].add(precision)
    return by_class, {name: mean.estimate() for name, mean in means.items() if mean.count}


def _with_intervals(
    answers: _Answers, means: dict[str, Estimate], positive: int | None, in_folds: bool
) -> dict[str, Any]:
    accuracies = {"accuracy": np.ones(len(answers.images), bool)}  # Each is that of some images.
    if positive is not None:
        has, called = answers.actual[:, positive], answers.named[:, positive]
        accuracies |= {"sensitivity": has, "specificity": ~has, "ppv": called, "npv": ~called}
    estimates = means | {"f1_macro": metrics.f1_macro(answers.actual, answers.named)}
    if not answers.multi_label:
        estimates["balanced_accuracy"] = metrics.balanced_accuracy(answers.actual, answers.named)

    scores: dict[str, Any] = {}
    for name, among in accuracies.items():
        if among.any():
            right = answers.right[among]
            low, high = accuracy_interval(right, answers.groups[among], in_folds=in_folds)
            scores |= {name: right.mean(), f"{name}_low": low, f"{name}_high": high}
    for name, estimate in estimates.items():
        low, high = estimate_interval(estimate, answers.groups, in_folds)
        scores |= {name: estimate.value, f"{name}_low": low, f"{name}_high": high}
    return scores


def _without_intervals(answers: _Answers) -> dict[str, Any]:
    probabilities, actual = answers.probabilities, answers.actual
    if answers.multi_label:
        likelihoods = np.where(actual, probabilities, 1 - probabilities)
        ece = metrics.calibration_error(probabilities.T, actual.T)
    else:
        likelihoods = probabilities[actual]
        ece = metrics.calibration_error(answers.confidence, answers.right)
    total_loss = -np.log(np.maximum(likelihoods, MIN_PROBABILITY)).sum(dtype=np.float64)
    scores = {
        "f1_micro": metrics.f1_micro(answers.counts),
        "f1_weighted": metrics.f1_weighted(answers.counts),
        "loss": total_loss / len(actual),
        "ece": ece,
        "images": len(actual),
    }
    # A split with duplicates is scored whole, and on its distinct images beside that.
    once = {image.file_path for image in distinct(answers.images)}
    if len(once) < len(actual):
        right = answers.right[[image.file_path in once for image in answers.images]]
        scores |= {"distinct_accuracy": right.mean(), "distinct_images": len(once)}
    return scores


def _per_class(card: Card, answers: _Answers, ranked: dict[str, list[Any]]) -> list[ClassScore]:
    claimed = answers.probabilities.sum(axis=0, where=answers.named, dtype=np.float64)
    columns = metrics.per_class(answers.counts) | ranked
    columns["confidence"] = metrics.ratios(claimed, answers.counts.called)
    if card.thresholds:
        columns["threshold"] = card.thresholds
    return [
        ClassScore(name, **{key: _rounded(values[at]) for key, values in columns.items()})
        for at, name in enumerate(card.classes)
    ]


def _confusion(answers: _Answers) -> list[ConfusionCell]:
    classes, counts = answers.classes, answers.counts
    if answers.multi_label:
        kinds = {FOUND: counts.found, MISSED: counts.missed, FALSE_ALARM: counts.false_alarms}
        return [
            ConfusionCell(name, kind, int(count[at]))
            for at, name in enumerate(classes)
            for kind, count in kinds.items()
            if count[at]
        ]
    actual, named = answers.actual.argmax(axis=1).tolist(), answers.named.argmax(axis=1).tolist()
    cells = sorted(Counter(zip(actual, named, strict=True)).items())
    return [ConfusionCell(classes[row], classes[column], count) for (row, column), count in cells]


def _curves(answers: _Answers, per_class: Sequence[ClassScore]) -> list[CurvePoint]:
    """Of the weakest classes."""
    drawable = [at for at, row in enumerate(per_class) if row.roc_auc is not None]
    drawable.sort(key=lambda at: per_class[at].average_precision or 0)
    return [
        point
        for at in sorted(drawable[:CURVE_CLASSES])
        for point in answers.ranking(at).curve(answers.classes[at], DIGITS)
    ]


def _worst_errors(answers: _Answers) -> Iterator[LabelError]:
    for at, name in enumerate(answers.classes):
        has, called = answers.actual[:, at], answers.named[:, at]
        probabilities = answers.probabilities[:, at]
        for missed, wrong in ((True, has & ~called), (False, called & ~has)):
            rows = np.flatnonzero(wrong)
            keys = probabilities[rows] if missed else -probabilities[rows]
            for row in rows[keys.argsort(kind="stable")[:WORST_ERRORS]]:
                image, probability = answers.images[row], float(str(probabilities[row]))
                yield LabelError(image.file_path, image.sha256, name, missed, probability)


def _predictions(answers: _Answers) -> list[Scored]:
    columns = answers.images, answers.outcomes, answers.confidence, answers.groups.tolist()
    return [
        Scored(
            image.file_path,
            image.sha256,
            image.labels,
            Labels(tuple(answers.classes[at] for at in np.flatnonzero(outcome.decision))),
            round(confidence, DIGITS),
            group,
            bool(outcome.unfamiliar),
        )
        for image, outcome, confidence, group in zip(*columns, strict=True)
    ]


def _rounded(value: Any) -> Any:
    return round(float(value), DIGITS) if isinstance(value, float | np.floating) else value
