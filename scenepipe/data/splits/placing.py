"""What every part of the split needs: units of related images, and reasons to exclude one."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace

from scenepipe.core.groups import distinct, group_ids
from scenepipe.core.records import Assignment, Cause, ImageRecord, SplitName, TaskName
from scenepipe.data.corrections.decisions import Decision
from scenepipe.data.splits.cutting import Unit, cut

Rows = list[Assignment]
IMAGE_FIELDS = [field.name for field in fields(ImageRecord)]
HELD_OUT = (SplitName.TEST, SplitName.VALIDATION)
NO_LABEL = ""  # Images without a label are shared out like a class.
ON_REQUEST = "excluded in corrections.csv"
# From the closest tie to the loosest: the field that two images share, and what that means.
TIES = (
    ("copy_id", Cause.COPY_OF_HELD_OUT, "duplicate of"),
    ("family", Cause.VERSION_OF_HELD_OUT, "mirrored, turned or cropped version of"),
    ("group", Cause.GROUP_OF_HELD_OUT, "same group as"),
)


def as_supplied(image: ImageRecord) -> Assignment:
    values = {name: getattr(image, name) for name in IMAGE_FIELDS}
    return Assignment(**values, split=image.supplied_split)


def related(rows: Rows) -> list[Rows]:
    members = defaultdict(list)
    for row, unit in zip(rows, group_ids(rows), strict=True):
        members[unit].append(row)
    return list(members.values())


def rank(members: Rows, seed: int) -> str:
    """A unit ranks with its last member, so a new copy can only move it away from the test set."""
    keys = {row.group or row.sha256 for row in members}
    return max(hashlib.sha256(f"{seed}/{key}".encode()).hexdigest() for key in keys)


def label_counts(rows: Rows) -> Counter[str]:
    return Counter(name for row in rows for name in row.labels or (NO_LABEL,))


def divided(
    units: list[Rows], shares: Mapping[SplitName, float], seed: int, task: TaskName
) -> Rows:
    """The units' rows, each in the set that the cut gives it."""
    once = list(map(distinct, units))
    counts = list(map(label_counts, once))
    weights = _by_rarity(counts) if task == TaskName.MULTI else counts
    ranks = (rank(members, seed) for members in units)
    free = dict(zip(map(Unit, ranks, counts, weights, map(len, once)), units, strict=True))
    placed = cut(list(free), shares)
    return [
        row
        for unit, members in free.items()
        for row in moved(members, placed.get(unit, SplitName.TRAIN))
    ]


def _by_rarity(counts: list[Counter[str]]) -> list[dict[str, float]]:
    """A unit follows its rare labels, since the common ones have other images to fill up with.

    Weights change smoothly as data grows. A choice of the one rarest label would jump.
    """
    sizes: Counter[str] = Counter()
    for unit in counts:
        sizes.update(unit)
    return [{label: unit[label] / sizes[label] for label in sorted(unit)} for unit in counts]


def moved(rows: Iterable[Assignment], side: SplitName) -> Rows:
    return [row if row.split == side else replace(row, split=side) for row in rows]


def noted(row: Assignment, cause: Cause, reason: str) -> Assignment:
    reasons = filter(None, (row.reason, reason))
    return replace(row, causes=(*row.causes, cause), reason="; ".join(reasons))


def excluded(row: Assignment, cause: Cause, reason: str) -> Assignment:
    return replace(noted(row, cause, reason), split=SplitName.EXCLUDED)


def corrected(row: Assignment, decision: Decision | None) -> Assignment:
    if not decision or decision.labels == row.labels:
        return row
    row = replace(row, corrected_in=row.split)
    if decision.labels is None:
        return excluded(row, Cause.CORRECTION, ON_REQUEST)
    return replace(row, labels=decision.labels)


def held_out_side(members: Rows) -> SplitName | None:
    """Where sets share a unit, test keeps its images, and then validation."""
    return next((side for side in HELD_OUT if any(row.split == side for row in members)), None)


def as_leaks(rows: Rows, kept: Rows) -> Rows:
    """Excludes the rows, each for its closest tie to the held-out images of its unit."""
    side = kept[0].split
    holders = {
        (field, key): row.file_path
        for row in kept
        for field, _, _ in TIES
        if (key := getattr(row, field))
    }

    def leak(row: Assignment) -> Assignment:
        for field, cause, relation in TIES:
            if holder := holders.get((field, getattr(row, field))):
                return excluded(row, cause, f"{relation} the {side} image {holder}")
        reason = f"tied through other images to the {side} image {kept[0].file_path}"
        return excluded(row, Cause.GROUP_OF_HELD_OUT, reason)

    return [leak(row) for row in rows]
