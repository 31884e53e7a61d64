"""The state of every image at one moment: its labels, and what the page's model makes of it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

import numpy as np

from scenepipe.core.records import Labels
from scenepipe.data.corrections.decisions import Mark, with_duplicates
from scenepipe.data.corrections.table import CorrectionTable
from scenepipe.data.dataset import Indices
from scenepipe.evaluation.statistics import accuracy_interval
from scenepipe.models.task import Targets
from scenepipe.review.active_learning import (
    MANY_LABELS,
    Embeddings,
    Learner,
    fit_supervised,
    self_train,
)
from scenepipe.review.collection import Collection, Mask
from scenepipe.review.edits import TAKEN_BACK

# These bound the time of a fit. More images would hardly change it.
MAX_LABELLED, MAX_UNLABELLED = 20_000, 2000
MIN_TESTED = 4


@dataclass(frozen=True)
class Accuracy:
    right: int
    tested: int
    low: float
    high: float


class Snapshot:
    def __init__(
        self, root: Path, collection: Collection, embeddings: Embeddings, table: CorrectionTable
    ) -> None:
        self.root, self.collection = root, collection
        self.classes, self.problems = table.classes.names, table.problem_list()
        self.vectors, self.known = embeddings.vectors, embeddings.known.copy()
        self.exclusive = not table.index.multi_label
        reached, row_of = with_duplicates(table.decisions, table.index), collection.row_of_path
        self.decisions = {
            row_of[path]: made for path, made in reached.items() if made.marks != TAKEN_BACK
        }
        # Those with a row of their own, oldest first.
        self.decided = [row for path in table.decisions if (row := row_of[path]) in self.decisions]
        self._has_decision = self._mask(list(self.decisions))
        self.open = collection.unlabelled & ~self._has_decision
        no_labels = [(row, made) for row, made in self.decisions.items() if not made.labels]
        self.excluded = self._mask([row for row, made in no_labels if made.labels is None])
        left = self._mask([row for row, made in no_labels if made.leaves_unlabelled])
        self.labelled = ~(self.open | self.excluded | left)
        self.drawn = self._mask([r for r, d in self.decisions.items() if Mark.RANDOM in d.marks])
        self.undrawn = self.open & collection.reserved
        self.blind = collection.reserved & ~self.labelled  # A label for these could be a test.
        self.suggestible = self.open & ~collection.reserved & self.known

    def labels(self, row: int) -> Labels:
        decision = self.decisions.get(row)
        if decision and decision.labels is not None:
            return decision.labels
        return self.collection.images[row].labels

    def is_checked(self, row: int) -> bool:
        """An image's first label is not yet a check of that label."""
        if not (decision := self.decisions.get(row)):
            return False
        second_look = bool(decision.marks & (Mark.KEPT | Mark.CHANGED))
        return second_look or decision.labels is None or not self.collection.unlabelled[row]

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The images of each class."""
        found = defaultdict(list)
        for row in np.flatnonzero(self.labelled).tolist():
            for name in self.labels(row):
                found[name].append(row)
        return {name: found[name] for name in self.classes}

    @cached_property
    def training(self) -> Indices:
        """The labelled images that are no test."""
        tests = self.drawn | self.collection.supplied_tests
        rows = np.flatnonzero(self.labelled & self.known & ~tests)
        decided_first = np.argsort(~self._has_decision[rows], kind="stable")
        return rows[decided_first[:MAX_LABELLED]]

    @cached_property
    def trained_classes(self) -> list[str]:
        """The classes that can be suggested."""
        trains = self._mask(self.training)
        return [name for name, rows in self.members.items() if trains[rows].any()]

    @cached_property
    def supervised(self) -> Learner | None:
        """It shows where a label is needed."""
        if len(self.trained_classes) < (2 if self.exclusive else 1):
            return None
        return fit_supervised(self.vectors[self.training], self._targets, self.exclusive)

    @cached_property
    def suggesting(self) -> Learner | None:
        if not self.supervised or len(self.training) >= MANY_LABELS:
            return self.supervised
        others = self.vectors[np.flatnonzero(self.suggestible)[:MAX_UNLABELLED]]
        return self_train(self.supervised, self.vectors[self.training], self._targets, others)

    def suggestions(self, rows: list[int]) -> dict[int, Labels]:
        """For those of these images that may show one."""
        return self._answers([row for row in rows if self.suggestible[row]])

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """On the images drawn at random, which the model never learns from."""
        answers = self._answers(np.flatnonzero(self.drawn & self.labelled & self.known).tolist())
        if len(answers) < MIN_TESTED:
            return None
        right = [set(answer) == set(self.labels(row)) for row, answer in answers.items()]
        groups = [self.collection.groups[row] for row in answers]
        return Accuracy(sum(right), len(right), *accuracy_interval(right, groups))

    def _answers(self, rows: list[int]) -> dict[int, Labels]:
        if not rows or not self.suggesting:
            return {}
        suggested, _ = self.suggesting.predict(self.vectors[rows])
        names = (Labels(tuple(compress(self.trained_classes, each))) for each in suggested.tolist())
        return dict(zip(rows, names, strict=True))

    @cached_property
    def _targets(self) -> Targets:
        masks = (self._mask(self.members[name]) for name in self.trained_classes)
        return np.stack([mask[self.training] for mask in masks], axis=1)

    def _mask(self, rows: list[int] | Indices) -> Mask:
        mask = np.zeros(len(self.collection.images), bool)
        mask[rows] = True
        return mask
