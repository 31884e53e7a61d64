"""Chooses between trained models, on images that they were not fitted on and never on test."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file

from scenepipe.core import paths
from scenepipe.core.groups import standard_error, with_group_keys
from scenepipe.core.records import Assignment, SplitName
from scenepipe.inference.card import Card
from scenepipe.models.task import task_of

# A costlier model must gain a standard error, and this share of what the cheaper one lacks.
MIN_GAIN_SHARE = 0.04


@dataclass(frozen=True)
class HeldOutScores:
    """By path, from 0 to 1: the mean of being right, and the probability of the right answer.

    Accuracy alone is too coarse for a few hundred images. Loss is ruled by a few confident
    mistakes, and can prefer a model that is right far less often.
    """

    validation: dict[str, float]
    folds: dict[str, float]  # Empty if the run has none.

    @classmethod
    def read(cls, root: Path, card: Card) -> Self:
        task, images = task_of(card), _images(root)

        def scores(listed: list[str], answers: Path) -> dict[str, float]:
            stored, targets = load_file(root / answers), task.targets([images[p] for p in listed])
            values = task.chances((stored["probabilities"] + stored["decision"]) / 2, targets)
            found = zip(listed, values.tolist(), strict=True)
            return {path: value for path, value in found if images[path].split != SplitName.TEST}

        validation = [row.file_path for row in paths.INPUT_LISTS[SplitName.VALIDATION].read(root)]
        folded = [row.file_path for row in paths.FOLDS.read(root)]
        return cls(
            scores(validation, paths.HELD_OUT), scores(folded, paths.FOLD_ANSWERS) if folded else {}
        )


class Selector:
    """For runs on the project's present split. Under class imbalance, rare classes weigh more."""

    def __init__(self, root: Path, card: Card) -> None:
        self._images, self._task = _images(root), task_of(card)
        self._balanced = card.train["class_weights"] != "none"

    def gain(self, new: HeldOutScores, old: HeldOutScores) -> float:
        return float(self._paired(new, old)[0].mean())

    def really_wins(self, new: HeldOutScores, old: HeldOutScores) -> bool:
        gains, lacks, images = self._paired(new, old)
        needed = max(standard_error(gains.tolist(), images), MIN_GAIN_SHARE * lacks.mean())
        return bool(gains.mean() > needed)

    def _paired(
        self, new: HeldOutScores, old: HeldOutScores
    ) -> tuple[np.ndarray, np.ndarray, list[Assignment]]:
        """Each image's gain, and what its old score lacks. Folds count if both runs have them."""
        ours, theirs = (new.folds, old.folds)
        if not ours or not theirs:
            ours, theirs = new.validation, old.validation
        images = [self._images[path] for path in ours]
        after, before = (np.array([scores[path] for path in ours]) for scores in (ours, theirs))
        weights = np.ones(len(images))
        if self._balanced:
            targets = self._task.targets(images)
            weights = targets @ (1 / targets.sum(axis=0).clip(min=1))
        weights /= weights.mean()
        return weights * (after - before), weights * (1 - before), images


def _images(root: Path) -> dict[str, Assignment]:
    return {row.file_path: row for row in with_group_keys(paths.SPLIT.read(root))}
