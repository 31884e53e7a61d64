"""Which images a page has room for. These limits add up to about 500."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from scenepipe.core.records import Assignment, Scored, SplitName, natural_order
from scenepipe.report.scored_split import ScoredSplit

K = TypeVar("K")
TABLE_IMAGES = 300  # Behind all the counts in the table of mistakes.
ROW_IMAGES = 12  # Of each short list, such as the most confident mistakes.
SUSPECTS = 24
EXAMPLES = 18
COPY_SETS, FILES_OF_A_SET = 12, 6
HEAT_MAPS = 2  # Of right answers, and as many of wrong ones.


def shared_fairly(cells: dict[K, list[Any]], room: int = TABLE_IMAGES) -> dict[K, list[Any]]:
    """A small cell keeps all its images, and the large ones share what room is left."""
    kept = {}
    for done, cell in enumerate(sorted(cells, key=lambda cell: len(cells[cell]))):
        kept[cell] = cells[cell][: room // (len(cells) - done)]
        room -= len(kept[cell])
    return kept


def explained(scored: ScoredSplit) -> Iterator[Scored]:
    """Right and wrong answers, from different classes. A sure one seldom rests on one part."""
    middling = sorted(scored.rows, key=lambda row: (abs(row.confidence - 0.85), row.sha256))
    for right in (True, False):
        firsts: dict[str, Scored] = {}
        for row in middling:
            if row.right == right:
                firsts.setdefault(row.actual, row)
        yield from sorted(list(firsts.values())[:HEAT_MAPS], key=lambda r: natural_order(r.actual))


@dataclass(frozen=True)
class CopySet:
    files: list[Assignment]  # Those that are in use come first.

    @property
    def relation(self) -> str:
        if len({row.sha256 for row in self.files}) == 1:
            return "identical files"
        if len({row.copy_id for row in self.files}) == 1:
            return "copies, saved again or resized"
        return "mirrored, turned or cropped versions"

    @property
    def shown(self) -> list[Assignment]:
        """Of a large set, the last file stays, since it is the likeliest to have a reason."""
        return [*self.files[:-1][: FILES_OF_A_SET - 1], self.files[-1]]


def copy_sets(split: Sequence[Assignment]) -> list[CopySet]:
    """Those with a test image first, and then those in which something was excluded."""
    families = defaultdict(list)
    for row in split:
        families[row.family].append(row)
    sets = [
        CopySet(
            sorted(rows, key=lambda r: (r.split == SplitName.EXCLUDED, natural_order(r.class_name)))
        )
        for rows in families.values()
        if len(rows) > 1
    ]

    def order(copies: CopySet) -> tuple[object, ...]:
        first, last = copies.files[0], copies.files[-1]
        return first.split != SplitName.TEST, not last.causes, natural_order(first.class_name)

    return sorted(sets, key=order)
