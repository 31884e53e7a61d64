"""The page's own classifier: ridge on a few labels, which also learns from unlabelled images.

It refits after every decision, and never ships. With few labels, its answers for the unlabelled
images show where each class's bulk lies, so it fits again with those answers as weak labels.
"""

from dataclasses import dataclass

import numpy as np

from scenepipe.models.calibration import Floats
from scenepipe.models.task import Targets

PENALTY = 0.3
ROUNDS = 3
OWN_ANSWERS = 2  # Together they weigh this many times as much as the labels,
MAX_OWN_WEIGHT = 200  # but never more than this many labels.


@dataclass(frozen=True)
class Learner:
    weights: Floats  # Its last row is the bias.
    exclusive: bool  # Whether one class rules out the others.

    def guess(self, vectors: Floats) -> tuple[Targets, Floats]:
        """Each image's suggested labels, and how far its scores are from another suggestion."""
        scores = vectors @ self.weights[:-1] + self.weights[-1]
        if not self.exclusive:
            return scores > 0.5, np.abs(scores - 0.5).min(axis=1)
        suggested = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
        return suggested, scores[suggested] - scores.max(axis=1, where=~suggested, initial=-1)


def learn(
    labelled: Floats, targets: Targets, unlabelled: Floats, exclusive: bool
) -> tuple[Learner, Learner]:
    """A fit to the labels alone, and the better one that has also seen the unlabelled images.

    The pipeline's model will have only the labels, so the first one's doubts show what it needs.
    """
    known, others = _with_ones(labelled), _with_ones(unlabelled)
    gram = known.T @ known + PENALTY * np.eye(known.shape[1], dtype=np.float32)
    moments = known.T @ targets
    plain = better = Learner(np.linalg.solve(gram, moments), exclusive)

    weight = min(OWN_ANSWERS * len(known), MAX_OWN_WEIGHT, len(others)) / max(1, len(others))
    inverse = np.linalg.inv(gram + weight * (others.T @ others))
    for _ in range(ROUNDS):
        answers, _ = better.guess(unlabelled)
        better = Learner(inverse @ (moments + weight * (others.T @ answers)), exclusive)
    return plain, better


def _with_ones(rows: Floats) -> Floats:
    return np.pad(rows, [(0, 0), (0, 1)], constant_values=1)
