"""Draws the PNG figures, without pyplot, so that a notebook keeps its backend and its style."""

import io
import math
import warnings
from typing import Any, cast

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scenepipe.core.errors import printable
from scenepipe.images.decoding import Pixels
from scenepipe.report.charts import Chart, Series
from scenepipe.report.results import MultiLabelResults, Results, SingleLabelResults

PALETTE = ("#2563a8", "#d1620c", "#12855f", "#b0459a", "#8a7400", "#3aa5d6")
GREY = "#59636e"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A class called `$a_$` is text.
    "font.size": 10,
    "figure.dpi": 150,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "legend.fontsize": 8,
    "legend.edgecolor": "none",
}
FOR_PRINT = ("roc", "precision_recall")
MAX_BARS = 25


def draw_figures(
    results: Results, charts: dict[str, Chart], examples: list[tuple[str, Pixels]], caveat: str
) -> dict[str, bytes]:
    """PNGs by name. The caveat ends every title."""
    with matplotlib.style.context(STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page shows every script.
        figures = {name: _chart(chart, name in FOR_PRINT) for name, chart in charts.items()} | {
            "confusion_matrix": _mistakes(results),
            "per_class_f1": _per_class(results),
            "examples": _examples(examples),
        }
        return {name: _png(figure, caveat) for name, figure in figures.items()}


def _png(figure: Figure, caveat: str) -> bytes:
    figure.suptitle(figure.get_suptitle() + caveat, y=1 - 0.12 / figure.get_figheight(), size=11)
    file = io.BytesIO()
    figure.savefig(
        file, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3}
    )
    return file.getvalue()


def _short(name: str) -> str:
    return printable(name if len(name) <= 21 else f"{name[:10]}…{name[-9:]}")


def _figure(
    title: str, width: float, height: float, left: float, bottom: float
) -> tuple[Figure, Axes]:
    """Axes of this size and margins, in inches. A layout engine would draw everything twice."""
    across, up = left + width + 0.3, bottom + height + 0.5
    figure = Figure((across, up))
    figure.suptitle(title)
    return figure, figure.add_axes((left / across, bottom / up, width / across, height / up))


def _room_for(names: list[str]) -> float:
    """Inches, were each letter a wide one."""
    return 0.2 + 0.11 * max(map(len, names), default=0)


def _chart(chart: Chart, for_print: bool) -> Figure:
    figure, axes = _figure(chart.title, 3.8, 3.8 if for_print else 2.5, 0.85, 0.55)
    if for_print:
        figure.set_dpi(300)
    for axis, drawn in ((chart.x, axes.xaxis), (chart.y, axes.yaxis)):
        drawn.set_ticks(axis.ticks, [axis.text(tick) for tick in axis.ticks])
        drawn.set_label_text(axis.label)
    axes.set(xlim=_padded(chart.x.ticks), ylim=_padded(chart.y.ticks))
    axes.grid()
    handles = [_series(axes, series) for series in chart.series]
    names = [", ".join(filter(None, (_short(each.name), each.note))) for each in chart.series]
    axes.legend(handles, names)
    return figure


def _padded(ticks: Any) -> tuple[float, float]:
    margin = 0.03 * (ticks[-1] - ticks[0])
    return ticks[0] - margin, ticks[-1] + margin


def _series(axes: Axes, series: Series) -> Any:
    x, y = np.reshape(series.points, (-1, 2)).T
    colour = GREY if series.colour is None else PALETTE[series.colour]
    if series.kind == "dots":
        return axes.scatter(x, y, 2 * np.square(series.radii), colour, alpha=0.75)
    form = {"line": "-" if len(x) > 1 else ".", "dashed": "--", "ring": "o"}[series.kind]
    return axes.plot(x, y, form, color=colour, fillstyle="none")[0]


def _bars(title: str, names: list[str]) -> tuple[Figure, Axes]:
    labels = [_short(name) for name in names]
    figure, axes = _figure(title, 5.2, 0.28 * len(names) + 0.3, _room_for(labels), 0.55)
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return figure, axes


def _part(shown: int, total: int, words: str) -> str:
    return f": {shown} {words} of {total:,}" if shown < total else ""


def _mistakes(results: Results) -> Figure:
    if isinstance(results, SingleLabelResults):
        return _confusion(results)
    return _errors_by_label(cast(MultiLabelResults, results))


def _confusion(results: SingleLabelResults) -> Figure:
    scored, classes = results.detailed, results.matrix_classes
    part = _part(len(classes), len(results.card.classes), "most confused")
    labels, side = [_short(name) for name in classes], max(3.6, 0.42 * len(classes))
    room = _room_for(labels) + 0.3
    figure, axes = _figure(f"Confusion on {scored.place}{part}", side, side, room, 0.7 * room + 0.3)
    counts = np.array(
        [[scored.confusion[actual, other] for other in classes] for actual in classes]
    )
    shade = np.sqrt(counts / np.array([[max(1, scored.support[name])] for name in classes]))
    edges = np.arange(len(classes) + 1) - 0.5
    axes.pcolormesh(edges, edges, shade, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        if count or len(classes) <= 10:
            colour = "white" if shade[row, column] > 0.6 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(classes)), labels, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(classes)), labels)
    axes.set(xlabel="Predicted", ylabel="Actual", ylim=(edges[-1], edges[0]))
    axes.spines[:].set_visible(False)
    return figure


def _errors_by_label(results: MultiLabelResults) -> Figure:
    counts = results.counts[:MAX_BARS]
    part = _part(len(counts), len(results.counts), "worst")
    title = f"Errors by label on {results.detailed.place}{part}"
    figure, axes = _bars(title, [label.name for label in counts])
    missed, rows = [label.missed for label in counts], range(len(counts))
    axes.barh(rows, missed, color=PALETTE[0], label="missed")
    alarms = [label.false_alarms for label in counts]
    bars = axes.barh(rows, alarms, left=missed, color=PALETTE[1], label="false alarms")
    axes.bar_label(bars, [f"{label.missed} + {label.false_alarms}" for label in counts], padding=3)
    axes.set(xlim=(0, 1.6 * counts[0].errors + 1), xlabel="Images")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend(loc="lower right")
    return figure


def _per_class(results: Results) -> Figure:
    scored = [row for row in results.weakest_first if row.support]
    rows = scored[:MAX_BARS]
    title = (
        f"F1 by {results.noun} on {results.detailed.place}{_part(len(rows), len(scored), 'lowest')}"
    )
    figure, axes = _bars(title, [row.class_name for row in rows])
    bars = axes.barh(range(len(rows)), [row.f1 for row in rows], color=PALETTE[0])
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set(xlim=(0, 1.12), xticks=np.linspace(0, 1, 6), xlabel="F1")
    return figure


def _examples(examples: list[tuple[str, Pixels]]) -> Figure:
    columns, rows = 6, math.ceil(len(examples) / 6)
    title = "Training images as the model sees them"
    figure, axes = _figure(title, 1.4 * columns, 1.4 * 1.12 * rows, 0.3, 0.1)
    for index, (name, pixels) in enumerate(examples):
        row, column = divmod(index, columns)
        top = 1.12 * row + 0.16
        axes.imshow(pixels, extent=(column + 0.04, column + 0.96, top + 0.92, top))
        axes.text(column + 0.5, top - 0.03, _short(name), ha="center", size=8)
    axes.set(xlim=(0, columns), ylim=(1.12 * rows, 0))
    axes.set_axis_off()
    return figure
