"""Everything that the stages before the report recorded about one run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Self

from scenepipe.core import paths
from scenepipe.core.files import read_json
from scenepipe.core.params import load_params
from scenepipe.core.records import (
    Answer,
    Assignment,
    Cause,
    Epoch,
    ImageRecord,
    Skipped,
    SplitName,
    Summary,
    Suspect,
)
from scenepipe.data.splits.notices import share_notices, split_notices
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.inference.card import Card
from scenepipe.report.results import RESULTS, Results, ScoredSplit

FILES_OF_A_SET = 4


@dataclass(frozen=True)
class DuplicateSet:
    files: list[Assignment]

    @property
    def relation(self) -> str:
        if len({row.sha256 for row in self.files}) == 1:
            return "identical files"
        if len({row.copy_id for row in self.files}) == 1:
            return "duplicates"
        return "near-duplicates"

    @property
    def conflicts(self) -> bool:
        return any(Cause.CONFLICTING_LABELS in row.causes for row in self.files)

    @property
    def shown(self) -> list[Assignment]:
        """Each label and split that the set has comes before a second file of any."""
        kinds = defaultdict(list)
        for row in sorted(self.files, key=lambda row: row.split == SplitName.EXCLUDED):
            kinds[row.labels, row.split].append(row)
        return in_turn(list(kinds.values()), FILES_OF_A_SET)


@dataclass
class Run:
    summary: Summary
    card: Card
    split: list[Assignment]
    split_notices: list[str]
    history: list[Epoch]
    scored: dict[str, ScoredSplit]  # Without the splits that are empty.
    results: Results
    suspects: list[Suspect]
    audit_notice: str  # Why the audit could not tell, if so.
    skipped: list[Skipped]
    unlabelled: list[Answer]
    images: list[ImageRecord]  # Labelled or not.

    @classmethod
    def load(cls, root: Path) -> Self:
        metrics, split = read_json(root / paths.METRICS), paths.SPLIT.read(root)
        card = Card.from_json(read_json(root / paths.CARD))
        scored = {
            name: ScoredSplit(name, metrics[name], rows)
            for name, table in paths.SCORED.items()
            if (rows := table.read(root))
        }
        held_out = [name for name in (paths.CROSS_VALIDATION, SplitName.TEST) if name in scored]
        results = RESULTS[card.task](
            card,
            [scored[name] for name in held_out or [SplitName.VALIDATION]],
            paths.PER_CLASS.read(root),
            paths.CURVES.read(root),
            paths.LABEL_ERRORS.read(root),
        )
        split_params = load_params(root, "split", SplitParams)
        return cls(
            summary=paths.SUMMARY.read(root),
            card=card,
            split=split,
            split_notices=[*split_notices(split), *share_notices(split, split_params)],
            history=paths.HISTORY.read(root),
            scored=scored,
            results=results,
            suspects=[row for row in paths.SUSPECTS.read(root) if row.suspect],
            audit_notice=paths.AUDIT.read(root).notice,
            skipped=paths.SKIPPED.read(root),
            unlabelled=paths.PREDICTIONS.read(root),
            images=[*paths.ANNOTATIONS[SplitName.UNLABELLED].read(root), *split],
        )

    @property
    def for_choices(self) -> ScoredSplit:
        """The most images on which a threshold can be chosen without spoiling the test set."""
        return self.scored.get(paths.CROSS_VALIDATION) or self.scored[SplitName.VALIDATION]

    @cached_property
    def totals(self) -> Counter[SplitName]:
        """The images in each split."""
        return Counter(row.split for row in self.split)

    @cached_property
    def sizes(self) -> dict[SplitName, Counter[str]]:
        """The images of each class in each split."""
        sizes: dict[SplitName, Counter[str]] = {name: Counter() for name in SplitName}
        for row in self.split:
            for name in row.labels:
                sizes[row.split][name] += 1
        return sizes

    @cached_property
    def smallest_first(self) -> list[tuple[str, int]]:
        """Each class, with its number of training images."""
        train = self.sizes[SplitName.TRAIN]
        return [(name, train[name]) for name in sorted(self.card.classes, key=train.__getitem__)]

    @cached_property
    def duplicates(self) -> list[DuplicateSet]:
        """Those with an excluded file first, and otherwise in a random order."""
        sets = defaultdict(list)
        for row in self.split:
            sets[row.family].append(row)
        several = [rows for rows in sets.values() if len(rows) > 1]
        several.sort(key=lambda rows: (not any(row.causes for row in rows), rows[0].sha256))
        return [DuplicateSet(rows) for rows in several]

    def examples(self, count: int) -> list[Assignment]:
        """Random training images, taken from each class in turn."""
        by_class: dict[str, list[Assignment]] = {name: [] for name in self.card.classes}
        for row in sorted(self.split, key=lambda row: row.sha256):
            if row.split == SplitName.TRAIN and row.labels:
                by_class[row.labels[0]].append(row)
        return in_turn(list(by_class.values()), count)


def in_turn(lists: Sequence[Sequence[Assignment]], count: int) -> list[Assignment]:
    """The first of each list, then the second of each, and so on."""
    return list(islice(filter(None, chain.from_iterable(zip_longest(*lists))), count))
