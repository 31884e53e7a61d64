"""Ranks labels that are probably wrong."""

import numpy as np

from scenepipe.features.ridge import held_out_probabilities
from scenepipe.features.store import Inputs

MIN_CLASS_SIZE = 3  # With fewer, a class cannot be learnt once one of its pictures is held out.


def suspects(sets: list[Inputs]) -> list[tuple[str, str, str, float]]:
    """Path, given label, suggested label and score, where the other pictures suggest another class.

    The score is how far the suggested class's probability exceeds the given one's.
    """
    rows = [row for inputs in sets for row in inputs.rows]
    classes = sorted({row["class_name"] for row in rows})
    labels = np.concatenate([inputs.labels(classes) for inputs in sets])
    features = np.concatenate([inputs.take(np.arange(len(inputs))) for inputs in sets])
    probabilities = held_out_probabilities(features, labels)
    suggested = probabilities.argmax(axis=1)
    scores = probabilities.max(axis=1) - probabilities[np.arange(len(rows)), labels]
    doubted = (suggested != labels) & (np.bincount(labels)[labels] >= MIN_CLASS_SIZE)
    found = [
        (
            rows[i]["file_path"],
            classes[labels[i]],
            classes[suggested[i]],
            round(float(scores[i]), 4),
        )
        for i in np.flatnonzero(doubted)
    ]
    return sorted(found, key=lambda suspect: (-suspect[3], suspect[0]))
