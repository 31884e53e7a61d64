"""Turns results into Markdown tables, which stand between marks in the manual's pages."""

import re
from collections.abc import Callable

from benchmarks.harness import Result

Results = dict[str, dict[str, Result]]  # By table and row.
Column = tuple[str, Callable[[Result], str]]
# A table's results, the heading of its first column, and its other columns.
Layout = tuple[str, str, list[Column]]


def cell(template: str) -> Callable[[Result], str]:
    return lambda result: template.format(**result)


def speed(peer: str, own: str = "seconds") -> Callable[[Result], str]:
    return lambda result: f"{result[peer] / result[own]:.1f}"


SECONDS = "Seconds", cell("{seconds:,.1f}")
MEMORY = "Memory", cell("{peak_gb:.1f} GB")
ACCURACY = "Test accuracy", cell("{accuracy:.2%}")
CHOSEN = "Chosen", cell("{image_size} px, {features}, {precision}")
OURS = "scenepipe", cell("**{accuracy:.1%}** in {seconds:.0f} s")
FASTAI = "fastai", cell("{fastai_accuracy:.1%} in {fastai_seconds:.0f} s")
TUNED = "scenepipe, fine-tuned", cell("{tuned_accuracy:.1%} in {tuned_seconds:.0f} s")
TABLES: dict[str, Layout] = {
    "headline": ("kinds", "Images", [OURS, FASTAI, ("Times as fast", speed("fastai_seconds"))]),
    "kinds": (
        "kinds",
        "Images",
        [
            *(CHOSEN, OURS, FASTAI, ("Times as fast", speed("fastai_seconds"))),
            ("Five seeds", cell("{mean:.1%} ({lowest:.1%} to {highest:.1%})")),
        ],
    ),
    "fine_tuned": (
        "kinds",
        "Images",
        [FASTAI, TUNED, ("Times as fast", speed("fastai_seconds", "tuned_seconds"))],
    ),
    "whole": (
        "whole",
        "Images",
        [CHOSEN, SECONDS, MEMORY, ACCURACY, ("Epochs experiment", cell("{experiment:.1f} s"))],
    ),
    "intel": (
        "intel",
        "Work",
        [SECONDS, ("Times the probe's speed", speed("probe")), MEMORY, ACCURACY],
    ),
    "seeds": ("seeds", "`train.seed`", [ACCURACY, ("Calibration error", cell("{ece:.3f}"))]),
    "stages": (
        "stages",
        "Stage",
        [("Cold run", cell("{cold:.1f} s")), ("Epochs experiment", cell("{experiment:.1f} s"))],
    ),
    "unchanged": (
        "unchanged",
        "Source",
        [
            ("DVC alone", cell("{alone:.2f} s")),
            ("This pipeline", cell("{seconds:.2f} s")),
            ("Ratio", lambda result: f"{result['seconds'] / result['alone']:.2f}"),
        ],
    ),
    "busy": ("busy", "300 photos", [SECONDS]),
    "folder": ("folder", "Work", [SECONDS]),
    "shapes": ("shapes", "Data", [CHOSEN, SECONDS, MEMORY, ("Largest stage", cell("{largest}"))]),
    "rare": (
        "rare",
        "Rare class",
        [
            ("Mean confidence", cell("{confidence:.1%}")),
            ("Precision", cell("{precision:.1%}")),
            ("Recall", cell("{recall:.1%}")),
        ],
    ),
    "peers": (
        "peers",
        "Work",
        [
            ("Plain script", cell("{peer:,.2f} s")),
            ("scenepipe", cell("{seconds:,.2f} s")),
            ("Times as fast", speed("peer")),
        ],
    ),
    "versions": ("versions", "Version", [("Joined to its original", cell("{found:.1%}"))]),
    "label_table": ("label_table", "The table gives", [SECONDS, MEMORY]),
}


def tables(layouts: dict[str, Layout], results: Results) -> dict[str, str]:
    return {
        name: _table(first, columns, results[source])
        for name, (source, first, columns) in layouts.items()
        if source in results
    }


def _table(first: str, columns: list[Column], rows: dict[str, Result]) -> str:
    def shown(draw: Callable[[Result], str], result: Result) -> str:
        try:
            return draw(result)
        except KeyError:  # Not measured for this row.
            return ""

    lines = [[first, *(heading for heading, _ in columns)], ["---"] * (len(columns) + 1)]
    lines += [[row, *(shown(draw, result) for _, draw in columns)] for row, result in rows.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def fill_in(page: str, drawn: dict[str, str]) -> str:
    """A table without new results stays as it is."""

    def filled(found: re.Match[str]) -> str:
        name = found[1]
        return f"<!-- {name} -->\n{drawn[name]}\n<!-- end -->" if name in drawn else found[0]

    return re.sub(r"(?s)<!-- (\w+) -->\n.*?<!-- end -->", filled, page)
