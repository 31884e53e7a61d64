"""Places the images that only corrections.csv labels. None of the source's own images moves.

A test needs images that stand for all the others, with labels that no model has prompted. The
images that a model chooses are the hard ones, and the suggestions that people accept are the
easy ones, so both only train and validate.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from scenepipe.core.groups import distinct
from scenepipe.core.records import Assignment, Cause, ImageRecord, SplitName, TaskName, class_list
from scenepipe.data.corrections.decisions import ORIGINS, Corrections, Decision, Mark, is_unlabelled
from scenepipe.data.splits.placing import (
    ON_REQUEST,
    Rows,
    as_leaks,
    as_supplied,
    divided,
    excluded,
    held_out_side,
    moved,
    rank,
    related,
)

MOST_IN_TEST = 1 / 3  # Of the added labels, however many were drawn at random.
TO_REACH_EVERY_SET = 3  # Images of a class.


def place_added(
    unlabelled: list[ImageRecord],
    corrections: Corrections,
    placed: Rows,
    shares: Mapping[SplitName, float],
    seed: int,
    task: TaskName,
) -> Rows:
    """`placed` has the source's labelled images, and `shares` the sets that it lacks."""
    decided = [
        (image, decision)
        for image in unlabelled
        if (decision := corrections.get(image.file_path)) and not decision.leaves_unlabelled
    ]
    if not decided:
        return []
    # Where the source can train a model, a typed label may well be that model's answer.
    sizes = Counter(label for row in distinct(placed) for label in row.labels)
    trusts_typed = max(sizes.values(), default=0) < TO_REACH_EVERY_SET
    rows = [_as_labelled(image, decision, trusts_typed) for image, decision in decided]
    done = [row for row in rows if not _takes_a_place(corrections[row.file_path])]
    rows = [row for row in rows if _takes_a_place(corrections[row.file_path])]

    free: list[Rows] = []
    for members in related(placed + rows):
        new = list(filter(is_unlabelled, members))
        if len(new) == len(members):
            free.append(new)
        elif side := held_out_side(members):
            done += as_leaks(new, [row for row in members if row.split == side])
        else:
            done += new
    trained = set(class_list(row for row in placed if row.split == SplitName.TRAIN))
    done += _cut(free, corrections, trained, shares, seed, task)
    return [_with_later_changes(row, corrections[row.file_path]) for row in done]


def _as_labelled(image: ImageRecord, decision: Decision, trusts_typed: bool) -> Assignment:
    origin = decision.marks & ORIGINS
    return replace(
        as_supplied(image),
        labels=decision.labels or image.labels,
        copy_id=image.copy_id or image.sha256,
        split=SplitName.TRAIN,
        testable=origin == Mark.RANDOM or (trusts_typed and not origin),
    )


def _takes_a_place(decision: Decision) -> bool:
    """A random image that is excluded on second thoughts still counts as lost from its set."""
    return decision.labels is not None or (Mark.RANDOM | Mark.CHANGED) in decision.marks


def _cut(
    units: list[Rows],
    corrections: Corrections,
    trained: set[str],
    shares: Mapping[SplitName, float],
    seed: int,
    task: TaskName,
) -> Rows:
    typed: list[Rows] = []
    drawn: list[Rows] = []
    others: list[Rows] = []
    for members in units:
        if not all(row.testable for row in members):
            others.append(members)
        elif all(Mark.RANDOM in corrections[row.file_path].marks for row in members):
            drawn.append(members)
        else:
            typed.append(members)
    rows = divided(typed, shares, seed, task)

    drawn.sort(key=lambda members: rank(members, seed))
    room = MOST_IN_TEST * len(units) if SplitName.TEST in shares else 0
    left = Counter(label for members in units for label in class_list(members))
    left.update(trained)
    for members in drawn:
        labels = class_list(members)
        if room >= 1 and all(left[label] > 1 for label in labels):  # Each class must also train.
            rows += moved(members, SplitName.TEST)
            left.subtract(labels)
            room -= 1
        else:
            others.append(members)
    without_test = dict(shares)
    without_test.pop(SplitName.TEST, None)
    return rows + divided(others, without_test, seed, task)


def _with_later_changes(row: Assignment, decision: Decision) -> Assignment:
    """A label that was changed with the model's answer in sight is counted beside the score."""
    if row.testable and Mark.CHANGED in decision.marks:
        row = replace(row, corrected_in=row.split)
    return excluded(row, Cause.CORRECTION, ON_REQUEST) if decision.labels is None else row
