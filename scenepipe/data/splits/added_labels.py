"""Splits the images that only corrections.csv labels. None of the source's own images moves.

A test needs images that stand for all the others, with labels that no model has prompted. The
images that a model chooses are the hard ones, and the suggestions that people accept are the
easy ones, so both only train and validate.
"""

from collections import Counter
from dataclasses import replace

from scenepipe.core.groups import distinct, grouped
from scenepipe.core.records import Assignment, SplitName, class_list
from scenepipe.data.corrections.decisions import ORIGINS, Corrections, Decision, Mark, is_unlabelled
from scenepipe.data.splits.exclusions import as_leaks, excluded_on_request, held_out_part
from scenepipe.data.splits.stratified import Rows, Shares, assigned, rank, stratified_group_split

MAX_TEST_SHARE = 1 / 3  # Of the added labels, however many were drawn at random.
MIN_CLASS_SIZE = 3  # With fewer images, a class cannot reach every split.


def split_added_labels(
    unlabelled: Rows,
    corrections: Corrections,
    source: Rows,
    shares: Shares,
    seed: int,
    multi_label: bool,
) -> Rows:
    """`source` has the source's labelled images, already split, and `shares` what it lacked."""
    decided = [
        (row, decision)
        for row in unlabelled
        if (decision := corrections.get(row.file_path)) and not decision.leaves_unlabelled
    ]
    if not decided:
        return []
    # Where the source can train a model, a typed label may well be that model's answer.
    sizes = Counter(label for row in distinct(source) for label in row.labels)
    trusts_typed = max(sizes.values(), default=0) < MIN_CLASS_SIZE
    rows = [_labelled(row, decision, trusts_typed) for row, decision in decided]
    done = [row for row in rows if not _needs_a_split(corrections[row.file_path])]
    rows = [row for row in rows if _needs_a_split(corrections[row.file_path])]

    typed: list[Rows] = []
    random: list[Rows] = []
    untestable: list[Rows] = []
    for members in grouped(source + rows):
        new = list(filter(is_unlabelled, members))
        if kept := held_out_part(members):
            done += [row for row in new if row.split == SplitName.TEST]
            done += as_leaks([row for row in new if row.split != SplitName.TEST], kept)
        elif len(new) < len(members):  # Its group already trains.
            done += new
        elif not all(row.testable for row in new):
            untestable.append(new)
        elif all(Mark.RANDOM in corrections[row.file_path].marks for row in new):
            random.append(new)
        else:
            typed.append(new)
    done += assigned(stratified_group_split(typed, shares, seed, multi_label))

    test: list[Rows] = []
    if SplitName.TEST in shares:
        trained = class_list(row for row in source if row.split == SplitName.TRAIN)
        test, random = _random_test_set(random, typed + untestable, trained, seed)
    rest = dict(shares)
    rest.pop(SplitName.TEST, None)
    splits = stratified_group_split(untestable + random, rest, seed, multi_label)
    done += assigned(splits | {SplitName.TEST: test})
    return [_with_later_changes(row, corrections[row.file_path]) for row in done]


def _labelled(row: Assignment, decision: Decision, trusts_typed: bool) -> Assignment:
    origin, frozen = decision.marks & ORIGINS, row.split == SplitName.TEST
    return replace(
        row,
        labels=decision.labels or row.labels,
        copy_id=row.copy_id or row.sha256,
        split=SplitName.TEST if frozen else SplitName.TRAIN,
        testable=frozen or origin == Mark.RANDOM or (trusts_typed and not origin),
    )


def _needs_a_split(decision: Decision) -> bool:
    """A random image that is excluded on second thoughts still counts as lost from its split."""
    return decision.labels is not None or (Mark.RANDOM | Mark.CHANGED) in decision.marks


def _random_test_set(
    random: list[Rows], others: list[Rows], trained: list[str], seed: int
) -> tuple[list[Rows], list[Rows]]:
    """The random groups that go to test, and those left over. Each class must also train."""
    room = int(MAX_TEST_SHARE * (len(random) + len(others)))
    left = Counter(label for members in random + others for label in class_list(members))
    left.update(trained)
    test: list[Rows] = []
    spare: list[Rows] = []
    for members in sorted(random, key=lambda members: rank(members, seed)):
        labels = class_list(members)
        if len(test) < room and all(left[label] > 1 for label in labels):
            test.append(members)
            left.subtract(labels)
        else:
            spare.append(members)
    return test, spare


def _with_later_changes(row: Assignment, decision: Decision) -> Assignment:
    """A label that was changed with the model's answer in sight is counted beside the score."""
    if row.testable and Mark.CHANGED in decision.marks:
        row = replace(row, corrected_in=row.split)
    return excluded_on_request(row) if decision.labels is None else row
