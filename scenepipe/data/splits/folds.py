"""The folds of cross-validation: one stratified group split after another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Literal

from pydantic import Field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import distinct, grouped
from scenepipe.core.params import Section
from scenepipe.core.records import Assignment, SplitName
from scenepipe.data.splits.stratified import Rows, SplitParams, stratified_group_split

AUTO_FOLDS, SMALL_TEST = 5, 200
GROUPS_TO_FIT = 2  # One to train on, and one to validate.


class FoldParams(Section):
    folds: Annotated[int, Field(ge=2)] | Literal["auto", "0"]


@dataclass(frozen=True)
class Fold:
    train: Rows
    validation: Rows
    scored: Rows  # Duplicates count once.


def plan_folds(
    rows: Sequence[Assignment], asked: FoldParams, params: SplitParams, frozen: bool
) -> list[Fold]:
    """Folds of all the images outside a supplied test set, or none if the run needs none."""
    test = [row for row in rows if row.split == SplitName.TEST]
    supplied = any(row.supplied_split == SplitName.TEST for row in test)
    is_auto = asked.folds == "auto"
    if asked.folds == "0" or (is_auto and (supplied or not frozen or len(test) >= SMALL_TEST)):
        if not params.test and not supplied:
            raise ScenepipeError(
                "With split.test at 0, only folds can score the model. Set cross_validate.folds "
                "to 5, or raise split.test."
            )
        return []

    unused = {SplitName.EXCLUDED, SplitName.TEST} if supplied else {SplitName.EXCLUDED}
    # Grouped first, since an excluded image can still link two others.
    groups = [
        used
        for members in grouped(_by_content(rows))
        if (used := [row for row in members if row.split not in unused])
    ]
    testable = [members for members in groups if all(row.testable for row in members)]
    always_training = [members for members in groups if not all(row.testable for row in members)]
    count = min(AUTO_FOLDS, len(testable)) if is_auto else int(asked.folds)
    shares = [1 / parts_left for parts_left in range(count, 1, -1)]
    parts = _partition(testable, shares, params.seed) if 2 <= count <= len(testable) else []
    if not parts or len(groups) - max(map(len, parts)) < GROUPS_TO_FIT:
        if is_auto and params.test:
            return []
        raise ScenepipeError(
            f"cross_validate.folds is {asked.folds}, but only {len(testable):,} images or groups "
            "can be held out, which is too few for that. Use fewer folds, or add images."
        )

    folds = []
    for number, scored in enumerate(parts):
        others = list(chain(always_training, *parts[:number], *parts[number + 1 :]))
        validation, train = _partition(others, [params.validation], params.seed)
        held_out = (_by_content(distinct(chain(*part))) for part in (validation, scored))
        folds.append(Fold(_by_content(chain(*train)), *held_out))
    return folds


def _partition(groups: list[Rows], shares: list[float], seed: int) -> list[list[Rows]]:
    """A part for each share of what the parts before it leave, and one for the rest."""
    parts = []
    for share in shares:
        splits = stratified_group_split(
            groups, {SplitName.VALIDATION: share}, seed, favour_rare=True
        )
        parts.append(splits[SplitName.VALIDATION])
        groups = splits[SplitName.TRAIN]
    parts.append(groups)
    for part in parts:
        if not part:  # Each class has fewer groups than there are parts.
            part.append(max(parts, key=len).pop())
    return parts


def _by_content(rows: Iterable[Assignment]) -> Rows:
    return sorted(rows, key=lambda row: (row.sha256, row.file_path))
