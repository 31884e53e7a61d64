"""A model's answers for a labelled set, as arrays of the shape [images, classes]."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.groups import group_ids
from scenepipe.core.records import ImageRecord
from scenepipe.evaluation.metrics import Counts, Mask
from scenepipe.inference.session import Floats, Outcome
from scenepipe.models.task import Task


@dataclass(frozen=True)
class Answers:
    images: list[ImageRecord]
    outcomes: list[Outcome]
    probabilities: Floats
    actual: Mask
    named: Mask

    @classmethod
    def of(cls, task: Task, answered: Iterable[tuple[ImageRecord, Outcome]]) -> Self:
        images, outcomes = map(list, zip(*answered, strict=True))
        # In columns, because most scores read one class at a time.
        probabilities = np.stack([outcome.probabilities for outcome in outcomes], axis=1).T
        named = np.stack([outcome.decision for outcome in outcomes], axis=1).T
        actual = np.asfortranarray(task.targets(images))
        return cls(images, outcomes, probabilities, actual, named)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.actual, self.named)

    @cached_property
    def right(self) -> Mask:
        return (self.actual == self.named).all(axis=1)

    @cached_property
    def units(self) -> NDArray[np.int64]:
        return np.array(group_ids(self.images))
