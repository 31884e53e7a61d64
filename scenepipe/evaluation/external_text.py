"""The scores of `scenepipe evaluate`, for people and for programs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from scenepipe.core.errors import printable
from scenepipe.core.records import ClassScore
from scenepipe.evaluation import wording
from scenepipe.evaluation.external import LeftOut
from scenepipe.evaluation.scores import Evaluation
from scenepipe.evaluation.task_scores import FALSE_ALARM, FOUND, MISSED
from scenepipe.models.task import Task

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


def as_json(result: Evaluation, left_out: LeftOut) -> dict[str, Any]:
    tables = {
        "per_class": [asdict(row) for row in result.per_class],
        "confusion": [asdict(cell) for cell in result.confusion],
    }
    return result.scores | asdict(left_out) | tables


def as_lines(result: Evaluation, left_out: LeftOut, task: Task) -> list[str]:
    scores = result.scores
    titles = {"f1_macro": "macro F1", "f1_micro": "micro F1", "roc_auc": "ROC AUC"}
    titles |= {"loss": "loss", "ece": "calibration error", "unfamiliar": "unfamiliar images"}
    if "positive" in scores:
        del titles["roc_auc"]  # It stands among the figures of two classes.
    headline = wording.headline(scores)
    lines = [headline[0].upper() + headline[1:], *wording.table(scores, titles)]
    lines += [*wording.details(scores), "", *left_out.notices, ""]

    rows = result.per_class
    if len(rows) > TABLE_ROWS:
        lines.append(f"The {TABLE_ROWS} weakest of {len(rows):,} classes; --json has them all.")
        rows = sorted(rows, key=lambda row: (not row.support, row.f1))[:TABLE_ROWS]
    lines += [*_class_table(rows), ""]
    counts = Counter({(cell.actual, cell.predicted): cell.count for cell in result.confusion})
    if task.exclusive:
        return lines + _confusion(counts, task.classes)
    kinds = [FOUND, MISSED, FALSE_ALARM]
    table = [[row.class_name, *(counts[row.class_name, kind] for kind in kinds)] for row in rows]
    return lines + _aligned([["label", *kinds], *table])


def _class_table(rows: list[ClassScore]) -> list[str]:
    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}"

    keys = [key for key in CLASS_COLUMNS if any(getattr(row, key) is not None for row in rows)]
    table = [[r.class_name, r.support, *(cell(getattr(r, key)) for key in keys)] for r in rows]
    return _aligned([["class", "images", *map(CLASS_COLUMNS.get, keys)], *table])


def _confusion(counts: Counter[tuple[str, str]], classes: Sequence[str]) -> list[str]:
    if len(classes) > MATRIX_CLASSES:
        mistakes = [[f"{a} -> {b}", count] for (a, b), count in counts.most_common() if a != b]
        return _aligned([["commonest mistakes", "images"], *mistakes[:TABLE_ROWS]])
    numbers = range(1, len(classes) + 1)  # Names would make the columns too wide.
    table = [
        [f"{number:>2} {actual}", *(counts[actual, predicted] for predicted in classes)]
        for number, actual in zip(numbers, classes, strict=True)
    ]
    return _aligned([["actual \\ predicted", *numbers], *table])


def _aligned(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells]
