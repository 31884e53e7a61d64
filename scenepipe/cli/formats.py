"""Writes predictions as they come: as a table to read, as CSV, or as JSON."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

from tqdm import tqdm

from scenepipe.core.errors import printable
from scenepipe.core.sheets import write_escaped, write_marked
from scenepipe.inference.prediction import Prediction
from scenepipe.inference.table import Columns

MAX_COLUMN = 70
LABELS_THAT_FIT = 3  # An image with more pushes the rest of its line along.


@dataclass(frozen=True)
class Writer:
    file: IO[str]
    columns: Columns
    path_width: int
    saved: bool = False  # To a file that a spreadsheet may open, and not to a pipe.

    def table(self, predictions: Iterable[Prediction]) -> None:
        longest = sorted(self.columns.card.classes, key=len, reverse=True)
        widest = ", ".join(longest[: LABELS_THAT_FIT if self.columns.multi_label else 1])
        paths = min(MAX_COLUMN, max(self.path_width, len("file_path")))
        names = min(MAX_COLUMN, max(len(widest), len("predicted")))

        def line(path: object, time: str, name: str, confidence: str, *notes: str) -> None:
            when = [f"{time:>10}"] if self.columns.timed else []
            cells = f"{path!s:<{paths}}", *when, f"{name:<{names}}", f"{confidence:>10}", *notes
            tqdm.write(printable("  ".join(cells)), self.file)

        line("file_path", "time", "predicted", "confidence")
        for prediction in predictions:
            answer, confidence = prediction.predicted or "(none)", f"{prediction.confidence:.1%}"
            time = "" if prediction.time is None else f"{prediction.time:.2f} s"
            line(prediction.file_path, time, answer, confidence, *self._notes(prediction))

    def _notes(self, prediction: Prediction) -> Iterator[str]:
        min_confidence = self.columns.min_confidence
        if min_confidence is not None and prediction.needs_review(min_confidence):
            yield "REVIEW"
        if prediction.unfamiliar:
            yield "UNFAMILIAR"
        for name, share in self.columns.ranked(prediction):
            yield f"{name} {share:.1%}"

    def csv(self, predictions: Iterable[Prediction]) -> None:
        write = write_marked if self.saved else write_escaped
        write(self.file, self.columns.header(), map(self.columns.row, predictions))

    def json(self, predictions: Iterable[Prediction]) -> None:
        self.file.write("[")
        for index, prediction in enumerate(predictions):
            record = prediction.record(self.columns.top, self.columns.min_confidence)
            self.file.write(("," if index else "") + "\n  " + json.dumps(record))
        self.file.write("\n]\n")
