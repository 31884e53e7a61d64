"""The answers for one labelled set, and what can be counted from them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import Scored, SplitName
from scenepipe.evaluation.statistics import CHANCE, accuracy_interval
from scenepipe.evaluation.text import SET_TITLES

OUTSIDE = "outside"  # The data of `scenepipe evaluate`.
PLACES = {
    CROSS_VALIDATION: "the folds",
    SplitName.VALIDATION: "the validation set",
    SplitName.TEST: "the test set",
    OUTSIDE: "this data",
}


@dataclass(frozen=True)
class ScoredSplit:
    name: str
    scores: dict[str, Any]
    rows: list[Scored]

    @property
    def title(self) -> str:
        return SET_TITLES.get(self.name, "Overall")

    @property
    def place(self) -> str:
        """What follows "on" in a sentence."""
        return PLACES[self.name]

    @property
    def in_folds(self) -> bool:
        return self.name == CROSS_VALIDATION

    @cached_property
    def mistakes(self) -> list[Scored]:
        """The most confident first."""
        return sorted((row for row in self.rows if not row.right), key=lambda row: -row.confidence)

    @cached_property
    def confusion(self) -> Counter[tuple[str, str]]:
        return Counter((row.actual, row.predicted) for row in self.rows)

    @cached_property
    def sizes(self) -> Counter[str]:
        """The images that have each label."""
        return Counter(name for row in self.rows for name in row.labels)

    @cached_property
    def named(self) -> Counter[str]:
        """The images whose answer has each label."""
        return Counter(name for row in self.rows for name in row.answer)

    @cached_property
    def evidence(self) -> str:
        """The images in words. A group or a set of copies is one source."""
        units, images = len({row.unit for row in self.rows}), counted(len(self.rows), "image")
        if units == len(self.rows):
            return images
        return f"{images} from {'one source' if units == 1 else f'{units:,} independent sources'}"

    def bounds(self, score: str) -> tuple[float, float]:
        return self.scores[f"{score}_low"], self.scores[f"{score}_high"]

    def precision_interval(self, name: str, chance: float = CHANCE) -> tuple[float, float]:
        rows = [row for row in self.rows if name in row.answer]
        return accuracy_interval(
            [name in row.labels for row in rows], units_of(rows), chance, self.in_folds
        )


def units_of(rows: Sequence[Scored]) -> list[int]:
    return [row.unit or 0 for row in rows]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
