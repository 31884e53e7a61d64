"""Writes predictions as they come: as a table to read, as CSV, or as JSON."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tqdm import tqdm

from scenepipe.core.errors import printable
from scenepipe.core.files import TEXT
from scenepipe.core.outputs import output_file
from scenepipe.core.sheets import write_escaped, write_marked
from scenepipe.inference.prediction import Columns, Prediction

MAX_COLUMN = 70
LABELS_THAT_FIT = 3  # An image with more pushes the rest of its line along.


def holds_something(path: Path | None) -> bool:
    return path is not None and path.is_file() and path.stat().st_size > 0


@contextmanager
def text_output(path: Path | None, force: bool) -> Iterator[IO[str]]:
    """Standard output, or a file that changes only if the block ends without an error."""
    if path is None:
        if not sys.stdout.isatty():
            sys.stdout.reconfigure(**TEXT, line_buffering=False)  # type: ignore[union-attr]
        yield sys.stdout
    elif path.exists() and not path.is_file():  # A pipe or a device cannot be renamed over.
        with path.open("w", **TEXT) as file:
            yield file
    else:
        with output_file(path, "w", force=force) as file:
            yield file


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
