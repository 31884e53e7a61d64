"""Deals images into folds that keep groups and copies whole, and share out every class."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Literal

from pydantic import Field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import distinct
from scenepipe.core.params import Section
from scenepipe.core.records import Assignment, SplitName, class_list
from scenepipe.data.splits.params import SplitParams
from scenepipe.data.splits.placing import label_counts, rank, related

Unit = list[Assignment]  # Images that stay together.
AUTO_FOLDS, SMALL_TEST = 5, 200
UNITS_TO_FIT = 2  # One to train on, and one to validate.


class FoldParams(Section):
    folds: Annotated[int, Field(ge=2)] | Literal["auto", "0"]


@dataclass(frozen=True)
class Fold:
    train: list[Assignment]
    validation: list[Assignment]
    scored: list[Assignment]  # Copies count once.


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
    # An excluded image can still tie two others together.
    units = [
        [row for row in unit if row.split not in unused] for unit in related(_by_content(rows))
    ]
    units = list(filter(None, units))
    testable = [unit for unit in units if all(row.testable for row in unit)]
    always_training = [unit for unit in units if not all(row.testable for row in unit)]
    count = min(AUTO_FOLDS, len(testable)) if is_auto else int(asked.folds)
    parts = deal(testable, count, params.seed) if 2 <= count <= len(testable) else []
    if not parts or len(units) - max(map(len, parts)) < UNITS_TO_FIT:
        if is_auto and params.test:
            return []
        raise ScenepipeError(
            f"cross_validate.folds is {asked.folds}, but only {len(testable):,} images or groups "
            "can be held out, which is too few for that. Use fewer folds, or add images."
        )

    def fold(number: int) -> Fold:
        others = chain(always_training, *parts[:number], *parts[number + 1 :])
        return Fold(*_train_and_validation(list(others), params), distinct(chain(*parts[number])))

    return [fold(number) for number in range(count)]


def _by_content(rows: Iterable[Assignment]) -> list[Assignment]:
    return sorted(rows, key=lambda row: (row.sha256, row.file_path))


def _train_and_validation(
    units: list[Unit], params: SplitParams
) -> tuple[list[Assignment], list[Assignment]]:
    """Validation is a part of about its share, which leaves training the most classes."""
    count = min(max(2, round(1 / params.validation)), len(units))
    parts = [list(chain(*part)) for part in deal(units, count, params.seed)]
    wanted = sum(map(len, parts)) / count

    def without(number: int) -> list[Assignment]:
        return list(chain(*parts[:number], *parts[number + 1 :]))

    def cost(number: int) -> tuple[int, float]:
        return -len(class_list(without(number))), abs(len(parts[number]) - wanted)

    chosen = min(range(count), key=cost)
    return _by_content(without(chosen)), _by_content(distinct(parts[chosen]))


def deal(units: Sequence[Unit], count: int, seed: int) -> list[list[Unit]]:
    """Each unit goes to the part where the label that it matters most to is scarcest.

    Large units and rare labels go first, since the others can make up for them.
    """
    labels = [label_counts(distinct(unit)) for unit in units]
    totals: Counter[str] = Counter()
    for counts in labels:
        totals.update(counts)
    keys = [max(sorted(counts), key=lambda name: counts[name] / totals[name]) for counts in labels]

    def turn(index: int) -> tuple[int, int, str]:
        return -labels[index][keys[index]], totals[keys[index]], rank(units[index], seed)

    parts: list[list[Unit]] = [[] for _ in range(count)]
    held: list[Counter[str]] = [Counter() for _ in range(count)]
    sizes = [0] * count
    for index in sorted(range(len(units)), key=turn):
        *_, part = min((held[at][keys[index]], sizes[at], at) for at in range(count))
        parts[part].append(units[index])
        held[part].update(labels[index])
        sizes[part] += labels[index].total()
    return parts
