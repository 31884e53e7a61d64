"""What a view offers, and the screen of images that the page gets from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scenepipe.core.errors import printable
from scenepipe.core.records import Labels
from scenepipe.data.dataset import Indices
from scenepipe.review.standing import Standing

Tile = dict[str, Any]


@dataclass(frozen=True)
class Remark:
    note: str = ""
    suggestion: Labels | None = None  # The pipeline's, for an image that has a label.
    section: str = ""  # A heading above the images that share it.


@dataclass(frozen=True)
class Group:
    """A part of a view, such as a class or a cell of the confusion matrix."""

    name: str
    rows: Sequence[int] | Indices
    remarks: Mapping[int, Remark] = field(default_factory=dict)
    cell: tuple[str, str] | None = None  # The label, and the model's answer.


def screen(
    standing: Standing, groups: list[Group], name: str, seen: list[int], size: int
) -> dict[str, Any]:
    """The first images not yet seen, of the named group or else of the next one that has any."""
    start = next((at for at, group in enumerate(groups) if group.name == name), 0)
    shown, rows = Group("", []), []
    for group in groups[start:] + groups[:start]:
        if rows := np.asarray(group.rows)[~np.isin(group.rows, seen)][:size].tolist():
            shown = group
            break
    images = tiles(standing, rows)
    for row, tile in zip(rows, images, strict=True):
        if remark := shown.remarks.get(row):
            tile |= vars(remark)
    return {
        "groups": [
            {"name": group.name, "count": len(group.rows), "cell": group.cell}
            for group in groups
            if len(group.rows)
        ],
        "group": shown.name,
        "images": images,
    }


def tiles(standing: Standing, rows: list[int]) -> list[Tile]:
    library, suggestions = standing.library, standing.suggestions(rows)
    return [
        {
            "id": library.ids[row],
            "path": printable(library.images[row].file_path),
            "labels": standing.labels(row) if standing.labelled[row] else None,
            "given": None if library.unlabelled[row] else library.images[row].labels,
            "open": bool(standing.open[row]),
            "checked": standing.is_checked(row),
            "excluded": bool(standing.excluded[row]),
            "random": bool(standing.drawn[row] or standing.undrawn[row]),
            "suggestion": suggestions.get(row),
        }
        for row in rows
    ]
