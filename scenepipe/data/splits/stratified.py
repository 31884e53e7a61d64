"""The stratified group split, which makes the test set, the validation set and the folds.

Groups are ranked by a hash. The front of the ranking is held out, and test picks what fits it best
from a shorter prefix of that front. New images only push a group back, and lengthen the prefix
by less than the margin between the two, so a group that trained cannot reach test.

Any change to the outcome moves users' test sets. tests/splits/test_split.py pins it.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from scenepipe.core.groups import distinct, strata
from scenepipe.core.params import Section
from scenepipe.core.records import Assignment, ImageRecord, SplitName

Rows = list[Assignment]
Shares = Mapping[SplitName, float]
Counts = Mapping[str, float]  # Images by class.
MARGIN = 0.2  # The share of validation that lies between test's prefix and training.
SIZE_STEP = math.sqrt(2)
MIN_FILL = 0.2  # Under this part of its share, a split would rather have too much.
FULL = 1 + 1e-9  # A load of 1, allowing for rounding.


class SplitParams(Section):
    seed: Annotated[int, Field(ge=0)]
    validation: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(ge=0, lt=1)]

    def shares(self, images: Iterable[ImageRecord]) -> dict[SplitName, float]:
        """The splits that the data lacks, each with its share of what the one before it leaves."""
        supplied = {image.supplied_split for image in images}
        shares = {SplitName.TEST: self.test, SplitName.VALIDATION: self.validation}
        return {name: share for name, share in shares.items() if share and name not in supplied}


def stratified_group_split(
    groups: Sequence[Rows], shares: Shares, seed: int, favour_rare: bool
) -> dict[SplitName, list[Rows]]:
    """The groups of each split in `shares`, and the rest under train.

    With `favour_rare`, a group goes where its rare classes are needed, since the common ones have
    other images to fill up with.
    """
    summaries = _summaries(groups, seed, favour_rare)
    taken: dict[SplitName, set[_Group]] = {}
    if len(shares) == 2:
        taken = _test_and_validation(summaries, shares)
    else:
        for name, share in shares.items():
            only = _Holdout(summaries, share, reserve=1)
            only.fill(only.ranking)
            taken[name] = only.taken
    split_of = {summary: name for name, members in taken.items() for summary in members}
    splits: dict[SplitName, list[Rows]] = {name: [] for name in (SplitName.TRAIN, *shares)}
    for summary, members in zip(summaries, groups, strict=True):
        splits[split_of.get(summary, SplitName.TRAIN)].append(members)
    return splits


def assigned(splits: Mapping[SplitName, list[Rows]]) -> Rows:
    """The groups' rows, each marked with its split."""
    return [
        row if row.split == name else replace(row, split=name)
        for name, groups in splits.items()
        for members in groups
        for row in members
    ]


def rank(members: Rows, seed: int) -> str:
    """A group ranks with its last member, so a new duplicate can only move it away from test."""
    keys = {row.group or row.sha256 for row in members}
    return max(hashlib.sha256(f"{seed}/{key}".encode()).hexdigest() for key in keys)


@dataclass(frozen=True, slots=True, eq=False)
class _Group:
    rank: str
    counts: Mapping[str, int]  # Duplicates count once.
    weights: Counts  # How much each class counts in assigning the group.
    size: int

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


def _summaries(groups: Sequence[Rows], seed: int, favour_rare: bool) -> list[_Group]:
    images = list(map(distinct, groups))
    totals = Counter(label for rows in images for row in rows for label in strata(row))
    summaries = []
    for members, rows in zip(groups, images, strict=True):
        counts = Counter(label for row in rows for label in strata(row))
        weights: Counts = counts
        if favour_rare:  # These change smoothly as data grows, where the one rarest would jump.
            weights = {label: counts[label] / totals[label] for label in sorted(counts)}
        summaries.append(_Group(rank(members, seed), counts, weights, len(rows)))
    return summaries


def _test_and_validation(groups: list[_Group], shares: Shares) -> dict[SplitName, set[_Group]]:
    test = _Holdout(groups, shares[SplitName.TEST], reserve=2)
    validation_share = shares[SplitName.VALIDATION]

    def past_test(part: float) -> Counts:
        """Each class's test images, and this part of its validation images."""
        return {
            label: wanted + part * _quota(test.sizes[label] - wanted, validation_share)
            for label, wanted in test.wanted.items()
        }

    prefix = _front(test.ranking, near=past_test(0), far=past_test(1 - MARGIN))
    held_out = _front(test.ranking, near=past_test(MARGIN), far=past_test(1))
    test.fill(prefix)

    rest = [group for group in groups if group not in test.taken]
    validation = _Holdout(rest, validation_share, reserve=1)
    for group in held_out:
        validation.take(group)
    validation.fill(validation.ranking)
    return {SplitName.TEST: test.taken, SplitName.VALIDATION: validation.taken}


def _quota(size: int, share: float) -> int:
    return max(1, round(share * size))


def _front(ranking: list[_Group], near: Counts, far: Counts) -> list[_Group]:
    """The groups that lie wholly before `far`, or mostly before `near`."""
    front = []
    before: dict[str, int] = {}
    for group in ranking:
        if group.load(before, far) <= FULL or group.load(before, near, part=0.5) <= FULL:
            front.append(group)
        group.add_to(before)
    return front


class _Holdout:
    """One split while it is filled. Each class keeps `reserve` groups for the splits after it."""

    def __init__(self, groups: list[_Group], share: float, reserve: int) -> None:
        self.sizes: dict[str, int] = {}
        for group in groups:
            group.add_to(self.sizes)
        self.wanted = {label: _quota(size, share) for label, size in self.sizes.items()}
        self.taken: set[_Group] = set()
        self._free = set(groups)
        self._counts: dict[str, int] = {}
        self._spare = Counter(label for group in groups for label in group.counts)
        self._spare.subtract(dict.fromkeys(self.sizes, reserve))
        self.ranking = sorted(groups, key=lambda group: (self._oversize(group), group.rank))

    def _oversize(self, group: _Group) -> float:
        """0 if the split could hold it. It rises in steps, so that like sizes keep their order."""
        if not self._can_spare(group):
            return math.inf
        return max(0, math.ceil(math.log(group.load({}, self.wanted) / FULL, SIZE_STEP)))

    def _can_spare(self, group: _Group) -> bool:
        return all(self._spare[label] > 0 for label in group.counts)

    def take(self, group: _Group) -> None:
        if group in self._free and self._can_spare(group):
            self._free.remove(group)
            self.taken.add(group)
            group.add_to(self._counts)
            for label in group.counts:
                self._spare[label] -= 1

    def fill(self, candidates: Iterable[_Group]) -> None:
        for suits in (self._fits_with_a_new_class, self._fits, self._nears_quota):
            candidates = list(filter(self._nears_quota, candidates))
            for group in filter(suits, candidates):
                self.take(group)
        # A class whose other groups are all too large still needs a score.
        if any(map(self._is_short_of, self.wanted)):
            for group in filter(self._fills_a_shortage, self.ranking):
                self.take(group)

    def _is_short_of(self, label: str) -> bool:
        return self._counts.get(label, 0) < MIN_FILL * self.wanted[label]

    def _fills_a_shortage(self, group: _Group) -> bool:
        needed = sum(weight for label, weight in group.weights.items() if self._is_short_of(label))
        # One image costs its other labels little.
        return needed > 0 if group.size == 1 else 2 * needed > sum(group.weights.values())

    def _fits_with_a_new_class(self, group: _Group) -> bool:
        return not group.counts.keys() <= self._counts.keys() and self._fits(group)

    def _fits(self, group: _Group) -> bool:
        return group.load(self._counts, self.wanted) <= FULL

    def _nears_quota(self, group: _Group) -> bool:
        return group.load(self._counts, self.wanted, part=0.5) <= FULL
