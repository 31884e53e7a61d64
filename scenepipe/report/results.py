"""A model's results on labelled images, and all that differs between single- and multi-label."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from scenepipe.core.paths import CROSS_VALIDATION
from scenepipe.core.records import (
    ClassScore,
    CurvePoint,
    LabelError,
    Scored,
    SplitName,
    TaskName,
    natural_order,
)
from scenepipe.evaluation.metrics import calibration_error
from scenepipe.evaluation.statistics import CHANCE, accuracy_interval
from scenepipe.evaluation.text import SET_TITLES, baseline_warning
from scenepipe.inference.card import Card

EXTERNAL = "external"
PLACES = {
    CROSS_VALIDATION: "the folds",
    SplitName.VALIDATION: "the validation set",
    SplitName.TEST: "the test set",
    EXTERNAL: "the external test set",
}
TABLE_ROWS = 1000
MATRIX_CLASSES = 16
LISTED_LABELS = 50
RIGHT_IMAGES = 3  # For each class. The page's room goes to the mistakes.
PROBED_IMAGES = 16  # Each costs a prediction.

Probabilities = Callable[[Scored], dict[str, float]]


class Finding(NamedTuple):
    text: str
    anchor: str  # The id of the part of the page that holds the evidence.


class Claim(NamedTuple):
    """The probability that the model gave one class of an image, which a heat map can explain."""

    row: Scored
    class_name: str
    probability: float


@dataclass(frozen=True)
class ScoredSplit:
    """The predictions for one labelled split, and what can be counted from them."""

    name: str
    scores: dict[str, Any]
    rows: Sequence[Scored]

    @property
    def title(self) -> str:
        return SET_TITLES.get(self.name, "External test")

    @property
    def place(self) -> str:
        """What follows "on" in a sentence."""
        return PLACES[self.name]

    @cached_property
    def mistakes(self) -> list[Scored]:
        """The most confident first."""
        return sorted((row for row in self.rows if not row.right), key=lambda row: -row.confidence)

    @cached_property
    def confusion(self) -> Counter[tuple[str, str]]:
        return Counter((row.actual, row.predicted) for row in self.rows)

    @cached_property
    def by_path(self) -> dict[str, Scored]:
        return {row.file_path: row for row in self.rows}

    @cached_property
    def support(self) -> Counter[str]:
        """The images that have each label."""
        return Counter(name for row in self.rows for name in row.labels)

    @cached_property
    def predicted(self) -> Counter[str]:
        """The images whose prediction has each label."""
        return Counter(name for row in self.rows for name in row.answer)

    @cached_property
    def groups(self) -> int | None:
        """Their number, if any has several images."""
        count = len({row.unit for row in self.rows})
        return count if count < len(self.rows) else None

    @property
    def evidence(self) -> str:
        images = counted(len(self.rows), "image")
        return f"{images} from {counted(self.groups, 'group')}" if self.groups else images

    @cached_property
    def confused_pairs(self) -> list[tuple[str, str]]:
        """Label and prediction, the commoner way round. The most confused pair comes first."""
        counts = self.confusion
        cells = [(actual, other) for actual, other in counts if actual != other]
        cells.sort(key=lambda cell: list(map(natural_order, cell)))
        cells.sort(key=lambda cell: (-counts[cell] - counts[cell[::-1]], -counts[cell]))
        pairs: dict[frozenset[str], tuple[str, str]] = {}
        for cell in cells:
            pairs.setdefault(frozenset(cell), cell)
        return list(pairs.values())

    @property
    def calibration(self) -> tuple[list[float], list[bool]]:
        """Each image's confidence, and whether its whole prediction is right."""
        return [row.confidence for row in self.rows], [row.right for row in self.rows]

    @property
    def calibration_error(self) -> float:
        return calibration_error(*self.calibration)

    def bounds(self, score: str) -> tuple[float, float]:
        return self.scores[f"{score}_low"], self.scores[f"{score}_high"]

    def interval(self, right: Any, groups: Any, chance: float = CHANCE) -> tuple[float, float]:
        """For the share that is right among some of the images."""
        return accuracy_interval(right, groups, chance, in_folds=self.name == CROSS_VALIDATION)


@dataclass
class Results(ABC):
    """What differs between the tasks is in a subclass, and in the template of the task's name."""

    noun: ClassVar[str]
    nouns: ClassVar[str]
    accuracy_name: ClassVar[str]
    headline: ClassVar[str]  # The score that the page leads with.
    headline_name: ClassVar[str]

    card: Card
    splits: list[ScoredSplit]  # The folds, the test set, or both in that order. Else validation.
    per_class: list[ClassScore]
    curves: list[CurvePoint]
    label_errors: list[LabelError]

    @property
    def lead(self) -> ScoredSplit:
        return self.splits[0]

    @property
    def detailed(self) -> ScoredSplit:
        """The split of `per_class`, `curves` and `label_errors`."""
        return self.splits[-1]

    @property
    def warning(self) -> str | None:
        """For a model that is no better than the baseline."""
        return baseline_warning(self.lead.scores, self.lead.rows)

    @property
    def positive(self) -> str | None:
        """Only with two classes."""
        return self.lead.scores.get("positive")

    @property
    def operating_point(self) -> dict[str, Any] | None:
        return self.card.train.get("operating_point")

    @cached_property
    def weakest_first(self) -> list[ClassScore]:
        return sorted(self.per_class, key=lambda row: (row.support == 0, row.f1))

    def class_anchor(self, name: str) -> str:
        """Of its row in the table of classes."""
        listed = [row.class_name for row in self.weakest_first[:TABLE_ROWS]]
        return f"class-{listed.index(name) + 1}" if name in listed else "classes"

    @property
    @abstractmethod
    def baseline(self) -> tuple[str, float]:
        """A way to predict without looking, in words, and its headline score."""

    @property
    @abstractmethod
    def mistake_images(self) -> dict[tuple[str, Any], list[Any]]:
        """The images behind each count in the table of mistakes, the worst first."""

    @abstractmethod
    def commonest_mistakes(self) -> Iterator[Finding]: ...

    @abstractmethod
    def claims(self, probabilities: Probabilities) -> Iterator[Claim]:
        """Of a wrong prediction, only what is wrong in it."""


class SingleLabelResults(Results):
    noun, nouns = "class", "classes"
    accuracy_name = headline_name = headline = "accuracy"

    @property
    def baseline(self) -> tuple[str, float]:
        name = max(self.card.classes, key=self.lead.support.__getitem__)
        return f"always predicting “{name}”", self.lead.support[name] / len(self.lead.rows)

    @cached_property
    def matrix_classes(self) -> list[str]:
        """All classes if a matrix of them can be read, and otherwise the most confused ones."""
        classes, scored = self.card.classes, self.detailed
        if len(classes) <= MATRIX_CLASSES:
            return list(classes)
        confused = [name for pair in scored.confused_pairs for name in pair]
        tested = [name for name in classes if scored.support[name]]
        chosen = list(dict.fromkeys([*confused, *tested, *classes]))[:MATRIX_CLASSES]
        return sorted(chosen, key=natural_order)

    def cell_anchor(self, actual: str, predicted: str) -> str:
        row, column = (self.matrix_classes.index(name) + 1 for name in (actual, predicted))
        return f"cell-{row}-{column}"

    @property
    def mistake_images(self) -> dict[tuple[str, Any], list[Any]]:
        cells, classes = defaultdict(list), set(self.matrix_classes)
        for row in self.detailed.mistakes:
            if row.actual in classes and row.predicted in classes:
                cells[row.actual, row.predicted].append(row)
        for row in sorted(self.detailed.rows, key=lambda row: row.confidence):
            cell = row.actual, row.predicted
            if row.right and row.actual in classes and len(cells[cell]) < RIGHT_IMAGES:
                cells[cell].append(row)
        return cells

    def commonest_mistakes(self) -> Iterator[Finding]:
        scored, mistakes = self.detailed, len(self.detailed.mistakes)
        for actual, predicted in scored.confused_pairs[:2]:
            count = scored.confusion[actual, predicted]
            reverse = scored.confusion[predicted, actual]
            if count + reverse > max(1, 0.03 * mistakes) and not self.positive:
                yield Finding(
                    f"“{actual}” is predicted as “{predicted}” for {counted(count, 'image')}, and "
                    f"the reverse for {reverse:,}. That is {(count + reverse) / mistakes:.0%} of "
                    f"all mistakes on {scored.place}.",
                    self.cell_anchor(actual, predicted),
                )

    def claims(self, probabilities: Probabilities) -> Iterator[Claim]:
        return (Claim(row, row.predicted, row.confidence) for row in self.detailed.rows)


class LabelCounts(NamedTuple):
    name: str
    found: int
    missed: int
    false_alarms: int

    @property
    def errors(self) -> int:
        return self.missed + self.false_alarms


class MultiLabelResults(Results):
    noun, nouns = "label", "labels"
    accuracy_name = "exact-match accuracy"
    headline, headline_name = "map", "mean average precision"

    @property
    def baseline(self) -> tuple[str, float]:
        """A label's average precision is then its share of the images."""
        support = self.lead.support
        mean_support = support.total() / max(len(support), 1)
        return "giving every image the same prediction", mean_support / len(self.lead.rows)

    @cached_property
    def counts(self) -> list[LabelCounts]:
        """Of every label, the most errors first."""
        scored = self.detailed
        found = Counter(name for row in scored.rows for name in row.answer if name in row.labels)
        missed, false_alarms = scored.support - found, scored.predicted - found
        counts = (
            LabelCounts(name, found[name], missed[name], false_alarms[name])
            for name in self.card.classes
        )
        return sorted(counts, key=lambda label: -label.errors)

    @property
    def listed(self) -> list[LabelCounts]:
        return self.counts[:LISTED_LABELS]

    @property
    def mistake_images(self) -> dict[tuple[str, Any], list[Any]]:
        cells, listed = defaultdict(list), {label.name for label in self.listed}
        for error in self.label_errors:
            if error.class_name in listed:
                cells[error.class_name, error.missed].append(error)
        return cells

    def commonest_mistakes(self) -> Iterator[Finding]:
        worst, errors = self.counts[0], sum(label.errors for label in self.counts)
        if worst.errors > max(1, 0.03 * errors):
            yield Finding(
                f"“{worst.name}” has the most errors on {self.detailed.place}: it is missed in "
                f"{counted(worst.missed, 'image')} and a false alarm in {worst.false_alarms:,}. "
                f"All labels together have {errors:,}.",
                "label-1",
            )

    def claims(self, probabilities: Probabilities) -> Iterator[Claim]:
        """An image's confidence may be that of an absent label, so the model is asked again."""
        scored = self.detailed
        for error in self.label_errors:
            yield Claim(scored.by_path[error.file_path], error.class_name, error.probability)
        right = [row for row in scored.rows if row.right and row.labels]
        for row in sorted(right, key=lambda row: row.confidence)[:PROBED_IMAGES]:
            given = probabilities(row)
            yield from (Claim(row, name, given[name]) for name in row.labels)


RESULTS: dict[TaskName, type[SingleLabelResults | MultiLabelResults]] = {
    TaskName.SINGLE: SingleLabelResults,
    TaskName.MULTI: MultiLabelResults,
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
