"""A table of predictions, for the predict stage and the command line alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from scenepipe.core.paths import PREDICTIONS
from scenepipe.core.records import TaskName
from scenepipe.core.tables import labels_cell
from scenepipe.inference.card import Card
from scenepipe.inference.prediction import Prediction

DIGITS = 6


@dataclass(frozen=True)
class Columns:
    """What is shown of each prediction."""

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
        """What `top` adds. With one label that leaves out the answer, the likeliest or not."""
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
