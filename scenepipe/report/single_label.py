"""Results where each image has one label."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from numpy.typing import ArrayLike

from scenepipe.core.records import natural_order
from scenepipe.evaluation.metrics import reliability
from scenepipe.report.results import Results

MATRIX_CLASSES = 16
RIGHT_IMAGES = 3  # For each class. The page's room goes to the mistakes.


class SingleLabelResults(Results):
    noun, nouns = "class", "classes"
    accuracy_name = headline_name = headline = "accuracy"

    @property
    def baseline(self) -> tuple[str, float]:
        name = max(self.card.classes, key=self.class_sizes.__getitem__)
        return f"always answering “{name}”", self.lead.sizes[name] / len(self.lead.rows)

    @cached_property
    def confused_pairs(self) -> list[tuple[tuple[str, ...], int]]:
        """The most confused first. Ties go by the order of classes."""
        pairs = [
            sorted((row.actual, row.predicted), key=natural_order) for row in self.detailed.mistakes
        ]
        pairs.sort(key=lambda pair: list(map(natural_order, pair)))
        return Counter(map(tuple, pairs)).most_common()

    @cached_property
    def matrix_classes(self) -> list[str]:
        """All classes if a matrix of them can be read, and otherwise the most confused ones."""
        classes = self.card.classes
        if len(classes) <= MATRIX_CLASSES:
            return classes
        confused = [name for pair, _ in self.confused_pairs for name in pair]
        tested = [name for name in classes if self.detailed.sizes[name]]
        chosen = list(dict.fromkeys([*confused, *tested, *classes]))[:MATRIX_CLASSES]
        return sorted(chosen, key=natural_order)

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

    def commonest_mistakes(self) -> Iterator[str]:
        mistakes = len(self.detailed.mistakes)
        for (first, second), count in self.confused_pairs[:2]:
            if count > max(1, 0.03 * mistakes) and not self.positive:
                yield (
                    f"“{first}” and “{second}” are confused {count:,} times, which is "
                    f"{count / mistakes:.0%} of all mistakes on {self.detailed.place}."
                )

    def reliability(self) -> tuple[ArrayLike, ...]:
        rows = self.detailed.rows
        return reliability([row.confidence for row in rows], [row.right for row in rows])
