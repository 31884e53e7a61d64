"""Where every image stands at one moment: its labels, and what the page's model makes of it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from scenepipe.core.records import Labels
from scenepipe.data.corrections.decisions import Decision, Mark
from scenepipe.data.dataset import Indices
from scenepipe.evaluation.statistics import accuracy_interval
from scenepipe.models.task import TASKS, Targets
from scenepipe.review.learner import Learner, learn
from scenepipe.review.library import Library, Mask
from scenepipe.review.space import Space

# These bound the time of a fit. More images would hardly change it.
MAX_LABELLED, MAX_UNLABELLED = 20_000, 2000
MIN_TESTED = 4


@dataclass(frozen=True)
class Accuracy:
    right: int
    tested: int
    low: float
    high: float


class Standing:
    def __init__(
        self, library: Library, space: Space, decisions: dict[str, Decision], classes: list[str]
    ) -> None:
        self.library, self.classes = library, classes
        self.vectors, self.known = space.vectors, space.known.copy()
        self.exclusive = TASKS[library.task].exclusive
        self.decisions = {library.row_of_path[path]: made for path, made in decisions.items()}
        self.open = library.unlabelled & ~self._mask(list(self.decisions))
        self.excluded = self._mask([row for row, d in self.decisions.items() if d.labels is None])
        left = self._mask([row for row, d in self.decisions.items() if d.leaves_unlabelled])
        self.labelled = ~(self.open | self.excluded | left)
        self.drawn = self._mask([r for r, d in self.decisions.items() if Mark.RANDOM in d.marks])
        self.undrawn = self.open & library.reserved
        self.blind = library.reserved & ~self.labelled  # A label for these could still be a test.
        self.suggestible = self.open & ~library.reserved & self.known

    def labels(self, row: int) -> Labels:
        decision = self.decisions.get(row)
        if decision and decision.labels is not None:
            return decision.labels
        return self.library.images[row].labels

    def is_checked(self, row: int) -> bool:
        """An image's first label is not yet a check of that label."""
        if not (decision := self.decisions.get(row)):
            return False
        second_look = bool(decision.marks & (Mark.KEPT | Mark.CHANGED))
        return second_look or decision.labels is None or not self.library.unlabelled[row]

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The images of each class."""
        found = defaultdict(list)
        for row in np.flatnonzero(self.labelled).tolist():
            for name in self.labels(row):
                found[name].append(row)
        return {name: found[name] for name in self.classes}

    @cached_property
    def teaching(self) -> Indices:
        """The labelled images that are no test."""
        tests = self.drawn | self.library.supplied_tests
        rows = np.flatnonzero(self.labelled & self.known & ~tests)
        decided_first = np.argsort(~self._mask(list(self.decisions))[rows], kind="stable")
        return rows[decided_first[:MAX_LABELLED]]

    @cached_property
    def taught(self) -> list[str]:
        """The classes that can be suggested."""
        teaches = self._mask(self.teaching)
        return [name for name, rows in self.members.items() if teaches[rows].any()]

    @cached_property
    def learners(self) -> tuple[Learner, Learner] | None:
        """The one that shows what a label would teach, and the one that suggests."""
        if len(self.taught) < (2 if self.exclusive else 1):
            return None
        others = self.vectors[np.flatnonzero(self.suggestible)[:MAX_UNLABELLED]]
        targets = self._targets(self.teaching)
        return learn(self.vectors[self.teaching], targets, others, self.exclusive)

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
        units = [self.library.units[row] for row in answers]
        return Accuracy(sum(right), len(right), *accuracy_interval(right, units))

    def _answers(self, rows: list[int]) -> dict[int, Labels]:
        if not rows or not self.learners:
            return {}
        suggested, _ = self.learners[1].guess(self.vectors[rows])
        names = (Labels(tuple(compress(self.taught, each))) for each in suggested.tolist())
        return dict(zip(rows, names, strict=True))

    def _targets(self, rows: Indices) -> Targets:
        return np.stack([self._mask(self.members[name])[rows] for name in self.taught], axis=1)

    def _mask(self, rows: list[int] | Indices) -> Mask:
        mask = np.zeros(len(self.library.images), bool)
        mask[rows] = True
        return mask
