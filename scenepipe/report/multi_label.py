"""Results where an image has any number of labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from scenepipe.report.results import Results

LISTED_LABELS = 50
PLOTTED_LABELS = 200


class Tally(NamedTuple):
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
        sizes = self.lead.sizes
        mean_size = sizes.total() / max(len(sizes), 1)
        return "giving every image the same answer", mean_size / len(self.lead.rows)

    @cached_property
    def tallies(self) -> list[Tally]:
        """Of every label, the most errors first."""
        scored = self.detailed
        found = Counter(name for row in scored.rows for name in row.answer if name in row.labels)
        tallies = (
            Tally(
                name,
                found[name],
                scored.sizes[name] - found[name],
                scored.named[name] - found[name],
            )
            for name in self.card.classes
        )
        return sorted(tallies, key=lambda tally: -tally.errors)

    @property
    def listed(self) -> list[Tally]:
        return self.tallies[:LISTED_LABELS]

    @property
    def mistake_images(self) -> dict[tuple[str, Any], list[Any]]:
        cells, listed = defaultdict(list), {tally.name for tally in self.listed}
        for error in self.label_errors:
            if error.class_name in listed:
                cells[error.class_name, error.missed].append(error)
        return cells

    def commonest_mistakes(self) -> Iterator[str]:
        worst, errors = self.tallies[0], sum(tally.errors for tally in self.tallies)
        if worst.errors > max(1, 0.03 * errors):
            yield (
                f"“{worst.name}” has the most errors on {self.detailed.place}: {worst.missed:,} "
                f"missed and {worst.false_alarms:,} false, of {errors:,} over all labels."
            )

    def reliability(self) -> tuple[ArrayLike, ...]:
        """Each label is a group. An image's own confidence is no probability of an exact match."""
        named = dict(self.detailed.named.most_common(PLOTTED_LABELS))
        rows = [row for row in self.per_class if row.class_name in named]
        return (
            [row.confidence or 0 for row in rows],
            [row.precision for row in rows],
            [named[row.class_name] for row in rows],
        )
