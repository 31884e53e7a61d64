"""Scores one labelled set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scenepipe.evaluation import metrics
from scenepipe.evaluation.scoring import score
from scenepipe.features.store import Inputs
from scenepipe.model.runtime import Session

DIGITS = 6


@dataclass
class Evaluation:
    classes: list[str]
    predictions: list[dict[str, Any]]
    matrix: NDArray[np.int64]
    scores: dict[str, float]

    def class_rows(self) -> list[dict[str, Any]]:
        table = metrics.per_class(self.matrix)
        return [
            {"class_name": name} | {key: round(table[key][index].item(), DIGITS) for key in table}
            for index, name in enumerate(self.classes)
        ]

    def confusion_rows(self) -> list[dict[str, Any]]:
        """Empty cells are left out, or a thousand classes would make a million rows."""
        return [
            {"actual": self.classes[i], "predicted": self.classes[j], "count": self.matrix[i, j]}
            for i, j in np.argwhere(self.matrix)
        ]


def evaluate(session: Session, inputs: Inputs, classes: list[str], label: str) -> Evaluation:
    index = {name: position for position, name in enumerate(classes)}
    predictions, actual, predicted, confidence, likelihood = [], [], [], [], []
    for row, probabilities in score(session, inputs, label):
        actual.append(index[row["class_name"]])
        predicted.append(int(probabilities.argmax()))
        confidence.append(float(probabilities[predicted[-1]]))
        likelihood.append(max(float(probabilities[actual[-1]]), 1e-12))
        result = {"predicted": classes[predicted[-1]], "confidence": round(confidence[-1], DIGITS)}
        predictions.append(row | {"actual": row["class_name"]} | result)
    matrix = metrics.confusion_matrix(actual, predicted, len(classes))
    scores = metrics.overall(matrix) | {
        "loss": float(-np.log(likelihood).mean()),
        "ece": metrics.calibration_error(confidence, np.equal(actual, predicted)),
        "images": len(actual),
    }
    return Evaluation(
        classes, predictions, matrix, {k: round(v, DIGITS) for k, v in scores.items()}
    )
