"""Active learning: a small embedding of each image, a classifier on it, and what to label next."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from scenepipe.models.calibration import Floats
from scenepipe.models.ridge import weighted_ridge
from scenepipe.models.task import Targets

DIMENSIONS = 256  # 100,000 images then take 100 MB, whatever the backbone.
VARIANCE_FLOOR = 0.1  # Of the mean variance: a unit that was dead so far must not explode.
PENALTY = 0.3
ROUNDS = 3
PSEUDO_LABEL_WEIGHT = 2  # Together they weigh this many times as much as the labels,
MAX_PSEUDO_LABEL_WEIGHT = 200  # but never more than this many labels.
MANY_LABELS = 10 * MAX_PSEUDO_LABEL_WEIGHT  # Beside these, pseudo-labels are not worth a refit.
FOCUS = 4  # The least certain image counts e ** FOCUS times as much as the most certain.


@dataclass(frozen=True)
class Projection:
    """Standardises features, and keeps their principal components at unit length."""

    mean: Floats
    axes: Floats

    @classmethod
    def of(cls, sample: Floats) -> Projection:
        mean, variance = sample.mean(axis=0), sample.var(axis=0)
        deviation = np.sqrt(variance + VARIANCE_FLOOR * variance.mean() + 1e-12)
        standard = (sample - mean) / deviation
        # By images, not by features, of which there may be tens of thousands.
        _, mixes = eigh(standard @ standard.T)
        axes = _normalised(mixes[:, ::-1][:, : min(DIMENSIONS, *sample.shape)].T @ standard)
        return cls(mean, (axes / deviation).T)

    def __call__(self, features: Floats) -> Floats:
        return _normalised((features - self.mean) @ self.axes)


class Embeddings:
    """A row for each image. One thread fills them in while others read the known ones."""

    def __init__(self, images: int) -> None:
        self.vectors: Floats = np.zeros((images, DIMENSIONS), np.float32)
        self.known = np.zeros(images, bool)
        self.size = 0
        self._projection: Projection | None = None

    def add(self, rows: list[int], features: Floats) -> None:
        """The first features that are added fix the axes."""
        self._projection = self._projection or Projection.of(features)
        vectors = self._projection(features)
        self.vectors[rows, : vectors.shape[1]] = vectors
        self.known[rows] = True
        self.size += len(rows)


@dataclass(frozen=True)
class Learner:
    """The page's own linear classifier. It refits after every decision, and is never exported."""

    weights: Floats  # Its last row is the bias.
    exclusive: bool  # Whether one class rules out the others.

    def predict(self, vectors: Floats) -> tuple[Targets, Floats]:
        """Each image's suggested labels, and its margin to another suggestion."""
        scores = vectors @ self.weights[:-1] + self.weights[-1]
        if not self.exclusive:
            return scores > 0.5, np.abs(scores - 0.5).min(axis=1)
        suggested = np.arange(scores.shape[1]) == scores.argmax(axis=1, keepdims=True)
        return suggested, scores[suggested] - scores.max(axis=1, where=~suggested, initial=-1)


def fit_supervised(labelled: Floats, targets: Targets, exclusive: bool) -> Learner:
    """The pipeline's model will have only the labels, so this one's doubts show what it needs."""
    solve = weighted_ridge(labelled, np.ones(len(labelled), np.float32), PENALTY)
    return Learner(solve(targets), exclusive)


def self_train(learner: Learner, labelled: Floats, targets: Targets, unlabelled: Floats) -> Learner:
    """With few labels, pseudo-labels show where each class's bulk lies, and suggestions improve."""
    total = min(PSEUDO_LABEL_WEIGHT * len(labelled), MAX_PSEUDO_LABEL_WEIGHT, len(unlabelled))
    weights = np.ones(len(labelled) + len(unlabelled), np.float32)
    weights[len(labelled) :] = total / max(1, len(unlabelled))
    solve = weighted_ridge(np.concatenate([labelled, unlabelled]), weights, PENALTY)
    for _ in range(ROUNDS):
        pseudo_labels, _ = learner.predict(unlabelled)
        learner = Learner(solve(np.concatenate([targets, pseudo_labels])), learner.exclusive)
    return learner


def most_informative(
    pool: Floats, margins: Floats | None, covered: Floats, count: int
) -> list[int]:
    """Rows of `pool`, by greedy facility location. `covered` images have had their turn.

    Each pick brings a label nearest to the most images, where an image counts more the smaller
    its margin is. Without labels, that gives a typical image of each cluster. A pick covers its
    neighbours, so no two picks are alike, and a lone oddity is never worth one.
    """
    weights = np.ones(len(pool), np.float32)
    if margins is not None:
        ranks = margins.argsort(kind="stable").argsort() / len(pool)
        weights = np.exp(-FOCUS * ranks, dtype=np.float32)
    # [i, j] is how much nearer a label would be to image j if image i had one.
    gains = pool @ pool.T - (pool @ covered.T).max(axis=1, initial=-1)
    picks: list[int] = []
    for _ in range(min(count, len(pool))):
        totals = np.maximum(gains, 0, out=gains) @ weights
        totals[picks] = -1
        picks.append(int(totals.argmax()))
        gains -= gains[picks[-1]].copy()
    return picks


def _normalised(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
