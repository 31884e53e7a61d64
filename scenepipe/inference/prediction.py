"""A model's answer for one image, as every interface gives it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import chain, compress
from typing import Any, Self

from scenepipe.core.paths import PREDICTIONS
from scenepipe.core.records import Labels, TaskName, in_words
from scenepipe.core.tables import labels_cell
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome

DIGITS = 6


@dataclass(frozen=True)
class Prediction:
    predicted: str  # Multi-label: the labels, joined by commas.
    confidence: float  # Multi-label: that of the least sure yes or no.
    probabilities: dict[str, float]  # Every class, in the model's order.
    file_path: str | None = None  # Where the image was given as a path.
    _: KW_ONLY
    labels: list[str]  # One entry, unless the model is multi-label.
    unfamiliar: bool = False  # Out of distribution (OOD): far from the training images.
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


@dataclass(frozen=True)
class Columns:
    """A table of predictions, for the predict stage and the command line alike."""

    card: Card
    top: int | None = None
    min_confidence: float | None = None
    timed: bool = False  # Some rows are a video's frames.

    @property
    def multi_label(self) -> bool:
        return self.card.task == TaskName.MULTI

    def header(self) -> list[str]:
        """A class's column has the class's name, unless another column already has that name."""
        *first, flag = PREDICTIONS.columns
        last = [flag, "time"] if self.timed else [flag]
        if self.min_confidence is not None:
            first.append("review")
        if self.top:
            return [*first, *self._ranked_header(min(self.top, len(self.card.classes))), *last]
        taken = [*first, *last]
        classes = (f"p({name})" if name in taken else name for name in self.card.classes)
        return [*first, *classes, *last]

    def _ranked_header(self, count: int) -> Iterable[str]:
        if self.multi_label:
            pairs = [(f"label_{rank}", f"probability_{rank}") for rank in range(1, count + 1)]
        else:
            pairs = [(f"predicted_{rank}", f"confidence_{rank}") for rank in range(2, count + 1)]
        return chain.from_iterable(pairs)

    def ranked(self, prediction: Prediction) -> Sequence[tuple[str, float]]:
        """What `top` adds. Single-label: without the answer, the likeliest or not."""
        likeliest = prediction.top(self.top or 0)
        if self.multi_label:
            return likeliest
        return [pair for pair in likeliest if pair[0] != prediction.predicted][: len(likeliest) - 1]

    def row(self, prediction: Prediction) -> list[object]:
        answer = labels_cell(prediction.labels) if self.multi_label else prediction.predicted
        cells: list[object] = [prediction.file_path, answer, prediction.confidence]
        if self.min_confidence is not None:
            cells.append(prediction.needs_review(self.min_confidence))
        if self.top:
            cells += chain.from_iterable(self.ranked(prediction))
        else:
            cells += prediction.probabilities.values()
        cells.append(prediction.unfamiliar)
        if self.timed:
            cells.append("" if prediction.time is None else prediction.time)
        return [_spelt(cell) for cell in cells]


def _spelt(cell: object) -> object:
    if isinstance(cell, bool):
        return str(cell).lower()
    return round(cell, DIGITS) if isinstance(cell, float) else cell
