"""A model's results on labelled images. A project's page and `evaluate`'s both show them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from scenepipe.core.records import ClassScore, CurvePoint, LabelError
from scenepipe.inference.card import Card
from scenepipe.report.scored_split import ScoredSplit


@dataclass
class Results(ABC):
    """What differs between the tasks is in a subclass, and in the task's folder of templates."""

    noun: ClassVar[str]
    nouns: ClassVar[str]
    accuracy_name: ClassVar[str]
    headline: ClassVar[str]  # The score that the page leads with.
    headline_name: ClassVar[str]

    card: Card
    sets: list[ScoredSplit]  # The folds, the test set, or both in that order. Else validation.
    per_class: list[ClassScore]
    curves: list[CurvePoint]
    label_errors: list[LabelError]
    class_sizes: Counter[str]  # By which a baseline knows the largest class.

    @property
    def lead(self) -> ScoredSplit:
        return self.sets[0]

    @property
    def detailed(self) -> ScoredSplit:
        """The set of `per_class`, `curves` and `label_errors`."""
        return self.sets[-1]

    @property
    def positive(self) -> str | None:
        """Only with two classes."""
        return self.lead.scores.get("positive")

    @property
    def operating_point(self) -> dict[str, Any] | None:
        return self.card.train.get("operating_point")

    @property
    def weakest_first(self) -> list[ClassScore]:
        return sorted(self.per_class, key=lambda row: (row.support == 0, row.f1))

    @property
    @abstractmethod
    def baseline(self) -> tuple[str, float]:
        """A way to answer without looking, in words, and its headline score."""

    @property
    @abstractmethod
    def mistake_images(self) -> dict[tuple[str, Any], list[Any]]:
        """The images behind each count in the table of mistakes, the worst first."""

    @abstractmethod
    def commonest_mistakes(self) -> Iterator[str]: ...

    @abstractmethod
    def reliability(self) -> tuple[ArrayLike, ...]:
        """For groups of answers: their mean confidence, their share that is right, their number."""
