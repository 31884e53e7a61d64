"""Why an image is left out of the split: a leak, a conflict, a duplicate or a correction.

Near-duplicates are only excluded to keep them from training on a held-out image. Everything else
here needs identical content, since a mirrored arrow is rightly another class.
"""

from collections import defaultdict
from dataclasses import replace

from scenepipe.core.groups import anonymous_path, distinct
from scenepipe.core.records import Assignment, Cause, SplitName
from scenepipe.data.corrections.decisions import is_unlabelled
from scenepipe.data.splits.stratified import Rows

HELD_OUT = (SplitName.TEST, SplitName.VALIDATION)
# From the closest link to the loosest: the field that two images share, and what that means.
LINKS = (
    ("copy_id", Cause.COPY_OF_HELD_OUT, "duplicate of"),
    ("family", Cause.VERSION_OF_HELD_OUT, "near-duplicate of"),
    ("group", Cause.GROUP_OF_HELD_OUT, "same group as"),
)


def _noted(row: Assignment, cause: Cause, reason: str) -> Assignment:
    reasons = filter(None, (row.reason, reason))
    return replace(row, causes=(*row.causes, cause), reason="; ".join(reasons))


def _excluded(row: Assignment, cause: Cause, reason: str) -> Assignment:
    return replace(_noted(row, cause, reason), split=SplitName.EXCLUDED)


def excluded_on_request(row: Assignment) -> Assignment:
    return _excluded(row, Cause.CORRECTION, "excluded in corrections.csv")


def held_out_part(members: Rows) -> Rows:
    """Where splits share a group, test keeps its images, and then validation."""
    for name in HELD_OUT:
        if kept := [row for row in members if row.split == name]:
            return kept
    return []


def as_leaks(rows: Rows, kept: Rows) -> Rows:
    """Excludes the rows, each for its closest link to the held-out images of its group."""
    holders = {
        (field, key): row for row in kept for field, _, _ in LINKS if (key := getattr(row, field))
    }

    def leak(row: Assignment) -> Assignment:
        for field, cause, relation in LINKS:
            if holder := holders.get((field, getattr(row, field))):
                return _excluded(row, cause, f"{relation} {_described(holder)}")
        reason = f"linked through other images to {_described(kept[0])}"
        return _excluded(row, Cause.GROUP_OF_HELD_OUT, reason)

    return [leak(row) for row in rows]


def _described(row: Assignment) -> str:
    return f"the {row.split} image {anonymous_path(row)}"  # Reasons appear in the report.


def without_conflicts(rows: Rows) -> Rows:
    """Excludes duplicates that have different labels. A supplied test set stays whole."""

    def label_counts(row: Assignment) -> bool:
        """An added label that is kept out as a leak must not cost a test image its place."""
        kept_out = is_unlabelled(row) and row.split == SplitName.EXCLUDED
        return not kept_out and Cause.CORRECTION not in row.causes

    labels_of: dict[str, set[frozenset[str]]] = defaultdict(set)
    for row in filter(label_counts, rows):
        labels_of[row.copy_id].add(frozenset(row.labels))

    def checked(row: Assignment) -> Assignment:
        if len(labels_of[row.copy_id]) < 2 or not label_counts(row):
            return row
        names = sorted(" + ".join(sorted(labels)) or "none" for labels in labels_of[row.copy_id])
        mark = _noted if row.supplied_split == SplitName.TEST else _excluded
        reason = f"duplicates have different labels: {', '.join(names)}"
        return mark(row, Cause.CONFLICTING_LABELS, reason)

    return [checked(row) for row in rows]


def without_held_out_duplicates(rows: Rows) -> Rows:
    """An image that was saved 60 times must not make up most of a score."""

    def counts_once(row: Assignment) -> bool:
        return row.split in HELD_OUT and row.supplied_split != SplitName.TEST

    kept = {row.copy_id: row for row in distinct(filter(counts_once, rows))}

    def checked(row: Assignment) -> Assignment:
        if not counts_once(row) or kept[row.copy_id] is row:
            return row
        return _excluded(row, Cause.SPARE_COPY, f"counted once, as {_described(kept[row.copy_id])}")

    return [checked(row) for row in rows]
