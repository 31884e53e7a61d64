"""A model's answer for one image, as every interface gives it."""

from dataclasses import KW_ONLY, dataclass
from itertools import compress
from typing import Any, Self

from scenepipe.core.records import Labels, TaskName, in_words
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome


@dataclass(frozen=True)
class Prediction:
    predicted: str  # Several labels are joined by commas.
    confidence: float  # With several labels, that of the least sure yes or no.
    probabilities: dict[str, float]  # Every class, in the model's order.
    file_path: str | None = None  # Where the image was given as a path.
    _: KW_ONLY
    labels: list[str]  # One entry, unless the model gives any number of labels.
    unfamiliar: bool = False  # The image lies far from the training images.
    time: float | None = None  # Of a video's frame, in seconds.

    @classmethod
    def of(cls, outcome: Outcome, card: Card, file_path: str | None = None) -> Self:
        if card.task == TaskName.MULTI:
            labels = list(compress(card.classes, outcome.decision))
            confidence = outcome.least_confidence
        else:
            labels, confidence = [card.classes[outcome.chosen]], outcome.confidence
        return cls(
            in_words(Labels(tuple(labels))),
            confidence,
            dict(zip(card.classes, outcome.probabilities.tolist(), strict=True)),
            file_path,
            labels=labels,
            unfamiliar=bool(outcome.unfamiliar),
        )

    def top(self, count: int) -> list[tuple[str, float]]:
        """The likeliest classes with their probabilities, best first."""
        return sorted(self.probabilities.items(), key=lambda item: -item[1])[:count]

    @property
    def leading(self) -> str:
        """The likeliest of the labels, or of all classes if the image got none."""
        return max(self.labels or self.probabilities, key=self.probabilities.__getitem__)

    def needs_review(self, min_confidence: float) -> bool:
        return self.unfamiliar or self.confidence < min_confidence

    def record(self, top: int | None = None, min_confidence: float | None = None) -> dict[str, Any]:
        """The JSON of `scenepipe predict` and of the server."""
        review = {} if min_confidence is None else {"review": self.needs_review(min_confidence)}
        return {
            "file_path": self.file_path,
            "predicted": self.predicted,
            "confidence": self.confidence,
            **review,
            "probabilities": dict(self.top(top)) if top else self.probabilities,
            "labels": self.labels,
            "unfamiliar": self.unfamiliar,
            **({} if self.time is None else {"time": self.time}),
        }
