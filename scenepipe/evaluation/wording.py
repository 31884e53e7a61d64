"""Scores as sentences, for the terminal."""

from collections.abc import Mapping
from typing import Any

from scenepipe.core.errors import printable
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import SplitName

Scores = Mapping[str, Any]
SET_TITLES: dict[str, str] = {
    CROSS_VALIDATION: "Cross-validation",
    SplitName.VALIDATION: "Validation",
    SplitName.TEST: "Test",
}
NO_LABEL = "no label"
TWO_CLASSES = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
SHARES = {*TWO_CLASSES, "unfamiliar"}


def stage_lines(metrics: Mapping[str, Scores], sample: bool) -> list[str]:
    """The folds come first, because they score more images than a small test set does."""
    caveat, lines = " (drawn sample, not real photos)" if sample else "", []
    for name, title in SET_TITLES.items():
        scores = metrics.get(name, {})
        if not scores.get("images"):
            continue
        folds = f" in {scores['folds']} folds" if "folds" in scores else ""
        lines.append(f"{title}{folds}{caveat}: {headline(scores)}")
        if name != SplitName.VALIDATION:
            lines += details(scores)
        if corrected := scores.get("corrections"):
            changed = f"{corrected:,} {title.lower()} images"
            lines.append(f"corrections.csv changes {changed}, and so this score.")
    if CROSS_VALIDATION not in metrics and not metrics[SplitName.TEST]["images"]:
        lines.append(
            "There is no test set and there are no folds. Validation helped to choose the model, "
            "so its score is optimistic."
        )
    return lines


def headline(scores: Scores) -> str:
    """The scores that a reader looks for first, and the number of images."""
    if "map" in scores:
        first = (
            f"mean average precision {_bounded(scores, 'map', '.2%', '95% interval ')}, "
            f"exact-match accuracy {scores['accuracy']:.2%}"
        )
    else:
        first = f"accuracy {_bounded(scores, 'accuracy', '.2%', '95% interval ')}"
    return f"{first}, macro F1 {scores['f1_macro']:.4f}, {scores['images']:,} images."


def details(scores: Scores) -> list[str]:
    """What only some sets have to add."""
    lines = []
    if "positive" in scores:
        lines.append(f"With {printable(scores['positive'])} as the positive class:")
        lines += table(scores, TWO_CLASSES | {"roc_auc": "ROC AUC"})
    if "distinct_images" in scores:
        lines.append(
            f"Some are copies. On the {scores['distinct_images']:,} distinct images, "
            f"accuracy is {scores['distinct_accuracy']:.2%}."
        )
    return lines


def table(scores: Scores, titles: Mapping[str, str]) -> list[str]:
    """A line for each of these scores that the set has."""
    return [
        f"  {title:<27}{_bounded(scores, name, '.2%' if name in SHARES else '.4f')}"
        for name, title in titles.items()
        if name in scores
    ]


def _bounded(scores: Scores, name: str, form: str, lead: str = "") -> str:
    if f"{name}_low" not in scores:
        return f"{scores[name]:{form}}"
    low, high = scores[f"{name}_low"], scores[f"{name}_high"]
    return f"{scores[name]:{form}} ({lead}{low:{form}} to {high:{form}})"
