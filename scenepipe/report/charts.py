"""What each line chart shows. The page draws it as SVG, and `figures.py` as PNG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from scenepipe.core.records import ClassScore, Epoch
from scenepipe.evaluation.metrics import reliability
from scenepipe.report.results import Results
from scenepipe.report.thresholds import Thresholds

CURVES = 6  # As many colours can be told apart.


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1)  # The first and the last are its ends.
    percent: bool = True

    @classmethod
    def around(cls, label: str, values: Sequence[float], least_step: float, percent: bool) -> Self:
        """With round ticks."""
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        rough = max((high - low) / 5, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        last = max(1, math.ceil(round(high / step, 6)))
        first = min(last - 1, math.floor(round(low / step, 6)))
        return cls(label, [step * number for number in range(first, last + 1)], percent)

    def text(self, tick: float) -> str:
        return f"{100 * tick:g}%" if self.percent else f"{tick:g}"

    def place(self, value: float) -> float:
        """From 0 to 100 along the axis."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[float, float]]
    colour: int | None = None  # Its place in the palette. A guide has none, and is grey.
    kind: Literal["line", "dashed", "dots", "ring"] = "line"
    radii: Sequence[float] = ()  # Of dots, in pixels.
    note: str = ""  # Follows the name, and is never shortened.


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    series: list[Series]


def _diagonal(name: str) -> Series:
    return Series(name, [(0, 0), (1, 1)], kind="dashed")


def result_charts(results: Results, thresholds: Thresholds) -> dict[str, Chart]:
    return {
        "roc": _roc(results),
        "precision_recall": _precision_recall(results),
        "reliability": _reliability(results),
        "coverage": _coverage(results, thresholds),
    }


def history_chart(history: list[Epoch], chosen: int, measure: str, title: str) -> Chart:
    lines = [
        Series(name, [(row.epoch, getattr(row, f"{name}_{measure}")) for row in history], colour)
        for colour, name in enumerate(("train", "validation"))
    ]
    values = [value for line in lines for _, value in line.points]
    return Chart(
        f"{title} by epoch",
        Axis.around("Epoch", [row.epoch for row in history], 1, percent=False),
        Axis.around(title, values, 0.01, percent=measure == "accuracy"),
        [*lines, Series("chosen checkpoint", [lines[1].points[chosen - 1]], kind="ring")],
    )


def curve_classes(results: Results) -> list[ClassScore]:
    """The positive class of two, and otherwise the weakest."""
    drawable = {point.class_name for point in results.curves}
    rows = [row for row in results.per_class if row.class_name in drawable]
    if results.positive:
        return [row for row in rows if row.class_name == results.positive]
    return sorted(rows, key=lambda row: row.average_precision or 0)[:CURVES]


def _curves(results: Results, x: str, y: str, notes: list[str]) -> list[Series]:
    lines = []
    for colour, (row, note) in enumerate(zip(curve_classes(results), notes, strict=True)):
        own = [point for point in results.curves if point.class_name == row.class_name]
        points = [(getattr(point, x), getattr(point, y)) for point in own]
        lines.append(Series(row.class_name, points, colour, note=note))
    return lines


def _operating_points(points: list[tuple[float, float]]) -> list[Series]:
    return [Series("the model's predictions", points, kind="ring")] if points else []


def _roc(results: Results) -> Chart:
    rows = curve_classes(results)
    notes = [f"AUC {row.roc_auc:.3f}" for row in rows]
    if results.positive and rows:
        notes[0] += " ({:.3f} to {:.3f})".format(*results.detailed.bounds("roc_auc"))
    return Chart(
        f"ROC on {results.detailed.place}",
        Axis("False positive rate (1 - specificity)"),
        Axis("Sensitivity (recall)"),
        [
            *_curves(results, "false_positive_rate", "recall", notes),
            *_operating_points([(1 - (row.specificity or 0), row.recall) for row in rows]),
            _diagonal("chance"),
        ],
    )


def _precision_recall(results: Results) -> Chart:
    rows = curve_classes(results)
    notes = [f"AP {row.average_precision:.3f}" for row in rows]
    predicted = [row for row in rows if results.detailed.predicted[row.class_name]]
    return Chart(
        f"Precision and recall on {results.detailed.place}",
        Axis("Recall"),
        Axis("Precision"),
        [
            *_curves(results, "recall", "precision", notes),
            *_operating_points([(row.recall, row.precision) for row in predicted]),
        ],
    )


def _reliability(results: Results) -> Chart:
    claimed, achieved, counts = reliability(*results.detailed.calibration)
    radii = (2 + 9 * np.sqrt(counts / counts.sum())).round(1).tolist()
    points = list(zip(claimed.tolist(), achieved.tolist(), strict=True))
    return Chart(
        f"Reliability on {results.detailed.place}",
        Axis("Confidence"),
        Axis(results.accuracy_name.capitalize()),
        [Series("images", points, 0, "dots", radii), _diagonal("perfect calibration")],
    )


def _coverage(results: Results, thresholds: Thresholds) -> Chart:
    # The last few images make the curve jump about.
    steps = [kept for kept in thresholds.kept.values() if kept.share >= 0.1]
    return Chart(
        f"Coverage on {thresholds.scored.place}",
        Axis("Share of images kept, most confident first"),
        Axis.around(
            f"Their {results.accuracy_name}", [1, *(k.lower_bound for k in steps)], 0.01, True
        ),
        [
            Series("measured", [(kept.share, kept.accuracy) for kept in steps], 0),
            Series("lower bound", [(kept.share, kept.lower_bound) for kept in steps], 0, "dashed"),
        ],
    )
