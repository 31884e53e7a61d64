"""What each value of `--min-confidence` would keep, and how right those predictions are."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from scenepipe.report.results import ScoredSplit

TRIED = (*(step / 100 for step in range(100)), 0.995, 0.998, 0.999)
LISTED = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
TARGETS = (0.95, 0.99, 0.995)


@dataclass(frozen=True)
class Kept:
    threshold: float  # 0 stands for no threshold, which keeps unfamiliar images too.
    images: int
    right: int
    lower_bound: float
    share: float  # The rest is left for review.

    @property
    def accuracy(self) -> float:
        return self.right / self.images


@dataclass(frozen=True)
class Thresholds:
    scored: ScoredSplit

    @cached_property
    def kept(self) -> dict[float, Kept]:
        """For each threshold that keeps an image, the lowest first."""
        rows, found = self.scored.rows, {}
        confidence = np.array([0 if row.unfamiliar else row.confidence for row in rows])
        right = np.array([row.right for row in rows])
        groups = np.array([row.unit or 0 for row in rows])
        for threshold in TRIED:
            if (among := confidence >= threshold).any():
                low, _ = self.scored.interval(right[among], groups[among])
                counts = int(among.sum()), int(right[among].sum())
                found[threshold] = Kept(threshold, *counts, low, float(among.mean()))
        return found

    @property
    def listed(self) -> list[Kept]:
        return [self.kept[threshold] for threshold in LISTED if threshold in self.kept]

    @property
    def advice(self) -> list[tuple[list[float], Kept | None, bool]]:
        """Targets that share a threshold, what it keeps, and whether that proves them."""
        return [(list(same), *found) for found, same in groupby(TARGETS, self._reaching)]

    def _reaching(self, target: float) -> tuple[Kept | None, bool]:
        """The lowest threshold whose lower bound reaches it, or else whose accuracy does."""
        for kept in self.kept.values():
            if round(kept.lower_bound, 3) >= target:  # As it is shown.
                return kept, True
        return next((kept for kept in self.kept.values() if kept.accuracy >= target), None), False
