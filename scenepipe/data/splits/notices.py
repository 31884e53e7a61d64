"""What a user should know about a split. The stages and the report say the same."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from scenepipe.core.errors import some
from scenepipe.core.groups import distinct, group_ids, grouped
from scenepipe.core.records import Assignment, Cause, File, SplitName, natural_order
from scenepipe.data.corrections.decisions import is_unlabelled

if TYPE_CHECKING:  # It loads pydantic, which the evaluate stage does not need.
    from scenepipe.data.splits.stratified import SplitParams

FAR_OFF = 1.5  # Times a split's share, either way.
# With fewer, even a perfect recall has a 95% interval that reaches down to a coin toss.
GROUPS_TO_SCORE = 5
GROUPS_TO_LEARN = 10  # With fewer, a model learns these examples as much as their class.
MULTI_LABEL_HINT = "If an image can have several labels, set `data.task: multi`."
SENTENCES = {
    Cause.COPY_OF_HELD_OUT: "Leakage removed: duplicates of test or validation images are excluded",
    Cause.VERSION_OF_HELD_OUT: (
        "Leakage removed: near-duplicates of test or validation images are excluded"
    ),
    Cause.GROUP_OF_HELD_OUT: "Leakage removed: images of test or validation groups are excluded",
    Cause.CONFLICTING_LABELS: "Identical images with different labels are kept out of training",
    Cause.SPARE_COPY: "A test or validation image counts once, so its duplicates are excluded",
    Cause.CORRECTION: "Images are excluded in corrections.csv",
}


def classes_in(rows: Iterable[Assignment], *splits: SplitName) -> set[str]:
    return {name for row in rows if row.split in splits for name in row.labels}


def listed(classes: set[str]) -> str:
    return some(sorted(classes, key=natural_order))


def small_class_notices(rows: list[Assignment], scored: Iterable[File]) -> list[str]:
    """The classes with too few groups in training, or among the `scored` images if any."""
    scored_paths = {file.file_path for file in scored}
    in_training: Counter[str] = Counter()
    in_score: Counter[str] = Counter()
    groups = grouped(rows)
    for members in groups:
        in_training.update(classes_in(members, SplitName.TRAIN))
        in_score.update(
            {name for row in members if row.file_path in scored_paths for name in row.labels}
        )

    def fewer_than(limit: int, counts: Counter[str]) -> str:
        small = [name for name in in_training if counts[name] < limit]
        small.sort(key=lambda name: (counts[name], natural_order(name)))
        return some(f"{name} ({counts[name]})" for name in small)

    counted = "images" if len(groups) == len(rows) else "groups or unrelated images"
    notices = []
    if classes := fewer_than(GROUPS_TO_LEARN, in_training):
        notices.append(
            f"Too small to learn reliably, with under {GROUPS_TO_LEARN} {counted} in training: "
            f"{classes}. Add more of these classes."
        )
    if scored_paths and (classes := fewer_than(GROUPS_TO_SCORE, in_score)):
        notices.append(
            f"Too small to score, with under {GROUPS_TO_SCORE} {counted} tested: {classes}. The "
            "figures for these classes are mostly luck."
        )
    return notices


def split_notices(rows: list[Assignment]) -> list[str]:
    lost = classes_in(rows, SplitName.EXCLUDED) - classes_in(rows, SplitName.TRAIN)
    notices = [f"Every image of these classes is excluded: {listed(lost)}."] if lost else []
    return notices + _exclusion_notices(rows) + _added_label_notices(rows)


def _exclusion_notices(rows: list[Assignment]) -> list[str]:
    """Each excluded image counts under its first cause, so the parts add up to the total."""
    counts = Counter(row.causes[0] for row in rows if row.split == SplitName.EXCLUDED)
    single_label = all(len(row.labels) == 1 for row in rows if not is_unlabelled(row))
    hints = {Cause.CONFLICTING_LABELS: f" {MULTI_LABEL_HINT}" if single_label else ""}
    notices = [
        f"{sentence} ({counts[cause]:,}).{hints.get(cause, '')}"
        for cause, sentence in SENTENCES.items()
        if counts[cause]
    ]
    in_test = (row for row in rows if row.split == SplitName.TEST)
    if staying := sum(Cause.CONFLICTING_LABELS in row.causes for row in in_test):
        notices.append(
            "The supplied test set stays whole, with its images whose duplicates have different "
            f"labels ({staying:,})."
        )
    return notices


def _added_label_notices(rows: list[Assignment]) -> list[str]:
    added = [row for row in rows if is_unlabelled(row) and row.split != SplitName.EXCLUDED]
    if not added:
        return []
    tested = sum(row.split == SplitName.TEST for row in added)
    notice = f"corrections.csv labels {len(added):,} images, with {tested:,} in the test set."
    if biased := sum(not row.testable for row in added):
        notice += (
            f" The model may have chosen or suggested {biased:,}, so those are never tested on."
        )
    if not any(row.testable for row in rows if row.split != SplitName.EXCLUDED):
        notice += (
            " For an honest score, label some of the images that `scenepipe review` draws at "
            "random."
        )
    return [notice]


def share_notices(rows: list[Assignment], params: SplitParams) -> list[str]:
    """The shares that were reached, where groups affected them."""
    shares = params.shares(rows)
    divided = distinct(
        row
        for row in rows
        if row.supplied_split == SplitName.TRAIN and row.split != SplitName.EXCLUDED
    )
    largest = max(Counter(group_ids(divided)).values(), default=1)
    if not shares or largest == 1:
        return []
    asked = {SplitName.TRAIN: 1.0}
    for name, share in shares.items():
        asked[name] = share * asked[SplitName.TRAIN]
        asked[SplitName.TRAIN] -= asked[name]
    sizes = Counter(row.split for row in divided)
    reached = {name: sizes[name] / len(divided) for name in SplitName if name in asked}
    far_off = any(not 1 / FAR_OFF < reached[name] / asked[name] < FAR_OFF for name in asked)
    declared = any(row.group for row in divided)
    if not declared and not far_off:
        return []

    kind = "group" if declared else "set of near-duplicates"
    found = ", ".join(f"{share:.0%} {name}" for name, share in reached.items())
    wanted = ", ".join(f"{asked[name]:.0%}" for name in reached)
    notice = f"With each {kind} on one side, the shares are {found}"
    if not far_off:
        return [f"{notice} (asked for: {wanted})."]
    return [
        f"{notice}, which is far from the {wanted} asked for. The largest {kind} has "
        f"{largest:,} of {len(divided):,} images. Add images that are unrelated to the others."
    ]
