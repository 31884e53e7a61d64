"""What is to be learnt from the labels: targets, loss, calibration and the decision.

A task's scores are in `evaluation/`, so that editing one retrains nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.records import ImageRecord, TaskName, class_list
from scenepipe.inference.card import Card
from scenepipe.models.calibration import (
    Calibration,
    Floats,
    fit_calibration,
    fit_label_calibration,
    sigmoid,
    softmax,
)

if TYPE_CHECKING:
    from torch import Tensor

Targets = NDArray[np.bool_]  # [images, classes]
Groups = NDArray[np.int64]  # A number for each image, as `group_ids` gives them.
IMBALANCE = 3  # Classes within this ratio of each other count as balanced.


def rare_classes(targets: Targets) -> NDArray[np.bool_]:
    counts = targets.sum(axis=0)
    return IMBALANCE * counts < counts.max()


def is_imbalanced(targets: Targets) -> bool:
    return bool(rare_classes(targets).any())


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[TaskName]
    exclusive: ClassVar[bool]  # Whether one class rules out the others.
    classes: Sequence[str]

    def targets(self, images: Sequence[ImageRecord]) -> Targets:
        column = {name: position for position, name in enumerate(self.classes)}
        targets = np.zeros((len(images), len(self.classes)), bool)
        for row, image in enumerate(images):
            for name in image.labels:
                targets[row, column[name]] = True
        return targets

    @abstractmethod
    def loss(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        """Summed over the images. Targets may be mixtures."""

    @abstractmethod
    def correct(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Whether each image's answer is correct."""

    @abstractmethod
    def prior(self, training: Targets) -> Floats:
        """What the classes' sizes add to their logits."""

    @abstractmethod
    def logit_adjustment(self, training: Targets, ratio: float) -> Floats:
        """What to add to logits to decide as if no class were over `ratio` times another."""

    @abstractmethod
    def calibrate(
        self,
        logits: Floats,
        targets: Targets,
        training: Targets,
        smoothing: float = 0,
        groups: Groups | None = None,
    ) -> Calibration:
        """From images that the model was not fitted on, for the training images' mix.

        With `groups`, each group is one piece of evidence. Without them, each image is.
        """

    @abstractmethod
    def adjustment_for(self, thresholds: Floats) -> Floats:
        """What to add to logits to decide by these thresholds."""

    @abstractmethod
    def probabilities(self, logits: Floats) -> Floats: ...

    @abstractmethod
    def chances(self, probabilities: Floats, targets: Targets) -> Floats:
        """From 0 to 1: how well each image's probabilities fit its own labels."""

    @abstractmethod
    def outputs(self, logits: Tensor, adjustment: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities and the decision, as they are traced into the model's file."""

    @abstractmethod
    def doubts(self, probabilities: Floats, targets: Targets) -> tuple[Targets, Floats]:
        """The labels that out-of-fold probabilities suggest, and how strongly they differ."""


class SingleLabel(Task):
    name, exclusive = TaskName.SINGLE, True

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn.functional import cross_entropy  # Scoring needs a task, but no torch.

        return cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)

    def correct(self, logits: Tensor, targets: Tensor) -> Tensor:
        return logits.argmax(1) == targets.argmax(1)

    def prior(self, training: Targets) -> Floats:
        logs = np.log(np.maximum(training.sum(axis=0), 1), dtype=np.float32)
        return logs - logs.mean()

    def logit_adjustment(self, training: Targets, ratio: float) -> Floats:
        prior = self.prior(training)
        return np.maximum(prior.max() - np.float32(np.log(ratio)) - prior, 0)

    def calibrate(
        self,
        logits: Floats,
        targets: Targets,
        training: Targets,
        smoothing: float = 0,
        groups: Groups | None = None,
    ) -> Calibration:
        evidence = len(targets if groups is None else np.unique(groups))
        # A supplied validation set may have another mix of classes.
        weights = targets @ (training.mean(axis=0) / np.maximum(targets.mean(axis=0), 1e-9))
        # Platt's prior: a small set without mistakes does not justify certainty.
        smoothing = max(smoothing, 1 / (evidence + 2))
        soft = (1 - smoothing) * targets.astype(np.float32) + smoothing / targets.shape[1]
        soft *= (evidence * weights / weights.sum())[:, None]
        return fit_calibration(logits, soft, self.prior(training) * is_imbalanced(training))

    def adjustment_for(self, thresholds: Floats) -> Floats:
        return -np.log(thresholds)

    def probabilities(self, logits: Floats) -> Floats:
        return softmax(logits)

    def chances(self, probabilities: Floats, targets: Targets) -> Floats:
        return probabilities[targets]

    def outputs(self, logits: Tensor, adjustment: Tensor) -> tuple[Tensor, Tensor]:
        columns = logits.new_tensor(range(len(self.classes))).long()
        return logits.softmax(1), columns == (logits + adjustment).argmax(1, keepdim=True)

    def doubts(self, probabilities: Floats, targets: Targets) -> tuple[Targets, Floats]:
        suggested = np.arange(len(self.classes)) == probabilities.argmax(axis=1, keepdims=True)
        return suggested, probabilities[suggested] - probabilities[targets]


class MultiLabel(Task):
    """Each label is a question of its own, with its own probability and threshold."""

    name, exclusive = TaskName.MULTI, False

    def loss(self, logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        soft = (1 - smoothing) * targets + smoothing / 2
        return binary_cross_entropy_with_logits(logits, soft, reduction="sum")

    def correct(self, logits: Tensor, targets: Tensor) -> Tensor:
        return ((logits > 0) == (targets > 0.5)).all(1)

    def prior(self, training: Targets) -> Floats:
        present = training.sum(axis=0) + 0.5
        return np.log(present / (len(training) + 1 - present), dtype=np.float32)

    def logit_adjustment(self, training: Targets, ratio: float) -> Floats:
        return np.zeros(len(self.classes), np.float32)  # Its threshold helps a rare label.

    def calibrate(
        self,
        logits: Floats,
        targets: Targets,
        training: Targets,
        smoothing: float = 0,
        groups: Groups | None = None,
    ) -> Calibration:
        groups = np.arange(len(targets)) if groups is None else groups
        return fit_label_calibration(logits, targets, self.prior(training), groups)

    def adjustment_for(self, thresholds: Floats) -> Floats:
        return np.log(1 / thresholds - 1)

    def probabilities(self, logits: Floats) -> Floats:
        return sigmoid(logits)

    def chances(self, probabilities: Floats, targets: Targets) -> Floats:
        """The overlap of the two, in which having no label counts as one."""
        none = ~targets.any(axis=1)
        both = (probabilities * targets).sum(axis=1) + none
        return both / (np.maximum(probabilities, targets).sum(axis=1) + none)

    def outputs(self, logits: Tensor, adjustment: Tensor) -> tuple[Tensor, Tensor]:
        return logits.sigmoid(), logits + adjustment >= 0

    def doubts(self, probabilities: Floats, targets: Targets) -> tuple[Targets, Floats]:
        return probabilities > 0.5, (2 * np.abs(probabilities - targets) - 1).max(axis=1)


TASKS: dict[TaskName, type[SingleLabel | MultiLabel]] = {
    TaskName.SINGLE: SingleLabel,
    TaskName.MULTI: MultiLabel,
}


def task_for(name: TaskName, images: Sequence[ImageRecord]) -> Task:
    return TASKS[name](class_list(images))


def task_of(card: Card) -> Task:
    return TASKS[card.task](card.classes)
