"""Decides whether int8 costs accuracy, for frozen backbones and trained networks alike."""

from collections.abc import Sequence

import numpy as np

from scenepipe.core.groups import standard_error
from scenepipe.core.records import ImageRecord
from scenepipe.inference.session import Floats
from scenepipe.models.task import Task

CHECK_IMAGES = 240
# fp32 is four times the size, and takes over twice the time. So int8 is given up only for a loss
# that is still over MAX_LOSS with this many standard errors taken off.
MAX_LOSS, STANDARD_ERRORS = 0.01, 2


def int8_costs_accuracy(
    fp32: Floats, int8: Floats, images: Sequence[ImageRecord], task: Task
) -> bool:
    """From each precision's [images, classes] probabilities, for images that it has not learnt.

    It compares the probability of the right answer, which follows accuracy with much less noise.
    """
    targets = task.targets(images)

    def of_right_answer(probabilities: Floats) -> Floats:
        if task.exclusive:
            return probabilities[targets]
        # Every yes and no must be right: labels that grow likelier everywhere are no gain.
        return np.where(targets, probabilities, 1 - probabilities).prod(axis=1)

    losses = of_right_answer(fp32) - of_right_answer(int8)
    noise = STANDARD_ERRORS * standard_error(losses.tolist(), images)
    return bool(losses.mean() - noise > MAX_LOSS)


def relative_error(approximate: Floats, exact: Floats) -> float:
    """The size of the error in features, as a share of how much the images differ."""
    spread = float(np.linalg.norm(exact - exact.mean(axis=0)))
    return float(np.linalg.norm(approximate - exact)) / max(spread, 1e-12)
