"""Chooses the units that go to test and validation, class by class.

Units stand in line by a hash. The front of the line is held out, and test picks what fits it best
from a shorter stretch of that front. New images only push a unit back, and lengthen the stretch
by less than the margin between the two, so a unit that trained cannot reach test.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from scenepipe.core.records import SplitName

Counts = Mapping[str, float]  # Images by class.
MARGIN = 0.2  # The share of validation that lies between test's stretch and training.
SIZE_STEP = math.sqrt(2)
STARVED = 0.2  # Under this part of its share, a set would rather have too much.
FULL = 1 + 1e-9  # A load of 1, allowing for rounding.


@dataclass(frozen=True, slots=True, eq=False)
class Unit:
    """Images that stay on one side."""

    rank: str
    counts: Mapping[str, int]  # Copies count once.
    weights: Counts  # The say that each class has in where the unit goes.
    size: int  # Its images.

    def load(self, before: Counts, limits: Counts, part: float = 1) -> float:
        """How full its classes are once `part` of it joins `before`, as a weighted mean."""
        total = size = 0.0
        for label, weight in self.weights.items():
            total += weight * (before.get(label, 0) + part * self.counts[label]) / limits[label]
            size += weight
        return total / size

    def add_to(self, counts: dict[str, int]) -> None:
        for label, count in self.counts.items():
            counts[label] = counts.get(label, 0) + count


def cut(units: list[Unit], shares: Mapping[SplitName, float]) -> dict[Unit, SplitName]:
    """Each set takes its share of what the one before it leaves. Training gets the rest."""
    if len(shares) == 2:
        return _cut_both(units, shares[SplitName.TEST], shares[SplitName.VALIDATION])
    placed: dict[Unit, SplitName] = {}
    for name, share in shares.items():
        only = _Filling(units, share, reserve=1)
        only.fill(only.line)
        placed = dict.fromkeys(only.taken, name)
    return placed


def _cut_both(
    units: list[Unit], test_share: float, validation_share: float
) -> dict[Unit, SplitName]:
    test = _Filling(units, test_share, reserve=2)

    def past_test(part: float) -> Counts:
        """Each class's test images, and this part of its validation images."""
        return {
            label: wanted + part * _quota(test.sizes[label] - wanted, validation_share)
            for label, wanted in test.wanted.items()
        }

    stretch = _front(test.line, near=past_test(0), far=past_test(1 - MARGIN))
    held_out = _front(test.line, near=past_test(MARGIN), far=past_test(1))
    test.fill(stretch)

    rest = [unit for unit in units if unit not in test.taken]
    validation = _Filling(rest, validation_share, reserve=1)
    for unit in held_out:
        validation.take(unit)
    validation.fill(validation.line)
    placed = dict.fromkeys(test.taken, SplitName.TEST)
    return placed | dict.fromkeys(validation.taken, SplitName.VALIDATION)


def _quota(size: int, share: float) -> int:
    return max(1, round(share * size))


def _front(line: list[Unit], near: Counts, far: Counts) -> list[Unit]:
    """The units that lie wholly before `far`, or mostly before `near`."""
    front = []
    before: dict[str, int] = {}
    for unit in line:
        if unit.load(before, far) <= FULL or unit.load(before, near, part=0.5) <= FULL:
            front.append(unit)
        unit.add_to(before)
    return front


class _Filling:
    """One set while it is filled. Each class keeps `reserve` units for the sets after it."""

    def __init__(self, units: list[Unit], share: float, reserve: int) -> None:
        self.sizes: dict[str, int] = {}
        for unit in units:
            unit.add_to(self.sizes)
        self.wanted = {label: _quota(size, share) for label, size in self.sizes.items()}
        self.taken: set[Unit] = set()
        self._free = set(units)
        self._counts: dict[str, int] = {}
        self._spare = Counter(label for unit in units for label in unit.counts)
        self._spare.subtract(dict.fromkeys(self.sizes, reserve))
        self.line = sorted(units, key=lambda unit: (self._oversize(unit), unit.rank))

    def _oversize(self, unit: Unit) -> float:
        """0 if the set could hold it. It rises in steps, so that like sizes keep their order."""
        if not self._can_spare(unit):
            return math.inf
        return max(0, math.ceil(math.log(unit.load({}, self.wanted) / FULL, SIZE_STEP)))

    def _can_spare(self, unit: Unit) -> bool:
        return all(self._spare[label] > 0 for label in unit.counts)

    def take(self, unit: Unit) -> None:
        if unit in self._free and self._can_spare(unit):
            self._free.remove(unit)
            self.taken.add(unit)
            unit.add_to(self._counts)
            for label in unit.counts:
                self._spare[label] -= 1

    def fill(self, candidates: Iterable[Unit]) -> None:
        for suits in (self._fits_with_a_new_class, self._fits, self._brings_closer):
            candidates = list(filter(self._brings_closer, candidates))
            for unit in filter(suits, candidates):
                self.take(unit)
        # A class whose other units are all too large still needs a score.
        if any(map(self._starved, self.wanted)):
            for unit in filter(self._feeds_the_starved, self.line):
                self.take(unit)

    def _starved(self, label: str) -> bool:
        return self._counts.get(label, 0) < STARVED * self.wanted[label]

    def _feeds_the_starved(self, unit: Unit) -> bool:
        needed = sum(weight for label, weight in unit.weights.items() if self._starved(label))
        # One image costs its other labels little.
        return needed > 0 if unit.size == 1 else 2 * needed > sum(unit.weights.values())

    def _fits_with_a_new_class(self, unit: Unit) -> bool:
        return not unit.counts.keys() <= self._counts.keys() and self._fits(unit)

    def _fits(self, unit: Unit) -> bool:
        return unit.load(self._counts, self.wanted) <= FULL

    def _brings_closer(self, unit: Unit) -> bool:
        return unit.load(self._counts, self.wanted, part=0.5) <= FULL
