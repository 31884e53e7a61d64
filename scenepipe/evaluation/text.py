"""Scores as sentences and tables, for the terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from scenepipe.core.errors import printable
from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import ClassScore, Scored, SplitName
from scenepipe.evaluation.scores import DIGITS, FALSE_ALARM, FOUND, MISSED, Evaluation

Scores = Mapping[str, Any]
SET_TITLES: dict[str, str] = {
    CROSS_VALIDATION: "Cross-validation",
    SplitName.VALIDATION: "Validation",
    SplitName.TEST: "Test",
}
TWO_CLASSES = {
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
}
SHARES = {*TWO_CLASSES, "unfamiliar"}
MATRIX_CLASSES, TABLE_ROWS = 12, 20
CLASS_COLUMNS = {
    "precision": "precision",
    "recall": "recall",
    "specificity": "specificity",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "average_precision": "AP",
    "threshold": "threshold",
}


def stage_lines(metrics: Mapping[str, Scores], sample: bool) -> list[str]:
    """The folds come first, because they score more images than a small test set does."""
    caveat, lines = " (synthetic sample data)" if sample else "", []
    for name, title in SET_TITLES.items():
        scores = metrics.get(name, {})
        if not scores.get("images"):
            continue
        folds = f" in {scores['folds']} folds" if "folds" in scores else ""
        lines.append(f"{title}{folds}{caveat}: {_headline(scores)}")
        if name != SplitName.VALIDATION:
            lines += _details(scores)
        if corrected := scores.get("corrections"):
            changed = f"{corrected:,} {title.lower()} images"
            lines.append(f"corrections.csv changes {changed}, and so this score.")
    if CROSS_VALIDATION not in metrics and not metrics[SplitName.TEST]["images"]:
        lines.append(
            "There is no test set and there are no folds. Validation helped to choose the model, "
            "so its score is optimistic."
        )
    return lines


def baseline_warning(scores: Scores, rows: Sequence[Scored]) -> str | None:
    """For a model that is not shown to beat one that gives every image the same answer."""
    sizes = Counter(label for row in rows for label in row.labels)
    if "map" in scores:  # Without a ranking, a label's average precision is its share.
        name, title, guess = "map", "mean average precision", "giving every image the same labels"
        baseline = sizes.total() / len(sizes) / len(rows)
    elif len(sizes) > 1 and scores.get("balanced_accuracy_low", 0) <= 1 / len(sizes):
        # Balanced, since finding a rare class may cost more accuracy than ignoring it.
        [(commonest, count)] = sizes.most_common(1)
        name, title, guess = "accuracy", "accuracy", f"always answering {printable(commonest)}"
        baseline = count / len(rows)
    else:
        return None
    baseline = round(baseline, DIGITS)
    if scores[f"{name}_low"] > baseline or baseline == 1:
        return None
    verdict = "no better" if scores[name] <= baseline else "not clearly better"
    return (
        f"The model is {verdict} than {guess}: its {title} is {scores[name]:.1%}, against "
        f"{baseline:.1%}. Check the labels and the training loss, or add images."
    )


def external_lines(result: Evaluation, notices: list[str], multi_label: bool) -> list[str]:
    """What `scenepipe evaluate` prints."""
    scores = result.scores
    titles = {"f1_macro": "macro F1", "f1_micro": "micro F1", "roc_auc": "ROC AUC"}
    titles |= {"loss": "loss", "ece": "calibration error", "unfamiliar": "unfamiliar images"}
    if "positive" in scores:
        del titles["roc_auc"]  # It stands among the figures of two classes.
    headline = _headline(scores)
    lines = [headline[0].upper() + headline[1:], *_table(scores, titles)]
    lines += [*_details(scores), "", *notices, ""]

    rows = result.per_class
    if len(rows) > TABLE_ROWS:
        lines.append(f"The {TABLE_ROWS} weakest of {len(rows):,} classes; --json has them all.")
        rows = sorted(rows, key=lambda row: (not row.support, row.f1))[:TABLE_ROWS]
    lines += [*_class_table(rows), ""]
    counts = Counter({(cell.actual, cell.predicted): cell.count for cell in result.confusion})
    if not multi_label:
        return lines + _confusion(counts, [row.class_name for row in result.per_class])
    kinds = [FOUND, MISSED, FALSE_ALARM]
    table = [[row.class_name, *(counts[row.class_name, kind] for kind in kinds)] for row in rows]
    return lines + aligned([["label", *kinds], *table])


def _headline(scores: Scores) -> str:
    """The scores that a reader looks for first, and the number of images."""
    if "map" in scores:
        first = (
            f"mean average precision {_bounded(scores, 'map', '.2%', '95% interval ')}, "
            f"exact-match accuracy {scores['accuracy']:.2%}"
        )
    else:
        first = f"accuracy {_bounded(scores, 'accuracy', '.2%', '95% interval ')}"
    return f"{first}, macro F1 {scores['f1_macro']:.4f}, {scores['images']:,} images."


def _details(scores: Scores) -> list[str]:
    """What only some sets have to add."""
    lines = []
    if "positive" in scores:
        lines.append(f"With {printable(scores['positive'])} as the positive class:")
        lines += _table(scores, TWO_CLASSES | {"roc_auc": "ROC AUC"})
    if "distinct_images" in scores:
        lines.append(
            f"Some are duplicates. On the {scores['distinct_images']:,} distinct images, "
            f"accuracy is {scores['distinct_accuracy']:.2%}."
        )
    return lines


def _table(scores: Scores, titles: Mapping[str, str]) -> list[str]:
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


def _class_table(rows: list[ClassScore]) -> list[str]:
    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}"

    keys = [key for key in CLASS_COLUMNS if any(getattr(row, key) is not None for row in rows)]
    table = [[r.class_name, r.support, *(cell(getattr(r, key)) for key in keys)] for r in rows]
    return aligned([["class", "images", *map(CLASS_COLUMNS.get, keys)], *table])


def _confusion(counts: Counter[tuple[str, str]], classes: Sequence[str]) -> list[str]:
    if len(classes) > MATRIX_CLASSES:
        mistakes = [[f"{a} -> {b}", count] for (a, b), count in counts.most_common() if a != b]
        return aligned([["commonest mistakes", "images"], *mistakes[:TABLE_ROWS]])
    numbers = range(1, len(classes) + 1)  # Names would make the columns too wide.
    table = [
        [f"{number:>2} {actual}", *(counts[actual, predicted] for predicted in classes)]
        for number, actual in zip(numbers, classes, strict=True)
    ]
    return aligned([["actual \\ predicted", *numbers], *table])


def aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    """A table whose first column is text, and whose others are figures."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths, strict=True)])
        for name, *rest in cells
    ]
