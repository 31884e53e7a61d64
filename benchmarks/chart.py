"""Draws accuracy against time, for our recipes and the peers."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from benchmarks.harness import Result
from scenepipe.reporting.figures import BLUE, ORANGE

# A result's label, colour, and the label's offset in points.
POINTS = {
    "cold": ("default, 112 px", BLUE, (0, 8)),
    "most accurate": ("most accurate", BLUE, (0, 8)),
    "fine-tuned": ("fine-tuned", BLUE, (0, 8)),
    "probe": ("timm probe", ORANGE, (0, -15)),
    "fastai": ("fastai fine_tune(1)", ORANGE, (0, -15)),
}


def draw_chart(results: dict[str, Result], path: Path) -> None:
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.add_subplot()
    for name, (label, colour, offset) in POINTS.items():
        if name in results:
            point = results[name]["seconds"], results[name]["accuracy"]
            axes.scatter(*point, color=colour, zorder=2)
            axes.annotate(label, point, offset, textcoords="offset points", ha="center")
    axes.set_title("Intel scenes: scenepipe (blue) and its peers (orange)", loc="left")
    axes.set(xscale="log", xlabel="Seconds from photos to a test score", ylabel="Test accuracy")
    axes.set_xticks(ticks := [60, 120, 240, 480, 960], map(str, ticks))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    axes.margins(0.15, 0.2)
    axes.grid(color="#e6e8eb")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130, metadata={"Software": None})
