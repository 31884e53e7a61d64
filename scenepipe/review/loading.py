"""Reads the source and encodes its images on a thread, while the page is already in use."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenepipe.core.cache import project_cache
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.parallel import chunks
from scenepipe.core.params import load_params
from scenepipe.data.dvc_view import leave_out_ignored
from scenepipe.data.params import DataParams
from scenepipe.review.desk import Desk
from scenepipe.review.library import Library, read_library, read_preview

FIRST = 1024  # Images that fix the space, and from which the first screen is chosen.
CHUNK = 128


@dataclass(frozen=True)
class Progress:
    step: str
    done: int = 0
    total: int = 0  # Zero where the step cannot tell.


class Loader:
    def __init__(self) -> None:
        self._params, self._cache = load_params(Path(), "data", DataParams), project_cache(Path())
        self._source = self._params.open(Path())
        self.desk: Desk | None = None
        self.progress: Progress | None = Progress("Listing the files")
        self.can_choose = False  # There are features to choose by, or there will be none.
        self.notice = ""
        self.stopped = threading.Event()

    def load(self) -> None:
        source, params, cache = self._source, self._params, self._cache
        leave_out_ignored(Path(), source)
        checking = Progress(f"Checking {len(source.files):,} files")
        self.progress = checking
        if preview := read_preview(source, params, cache):
            self._open(preview)
        if not self.stopped.is_set():
            self.progress = checking
            self._open(read_library(source, params, cache))
        self.progress = None

    def _open(self, library: Library) -> None:
        desk = Desk(library)
        self.desk = self.desk or desk  # A preview stays in use until this one can choose too.
        try:
            for _ in self._encode(desk):
                self.desk, self.can_choose = desk, True
        except ScenepipeError as error:
            self.notice = f"Some or all images have no suggestions or similar ones. {error}"
            print(self.notice)
        self.desk, self.can_choose = desk, True

    def _encode(self, desk: Desk) -> Iterator[None]:
        """Yields whenever more images have their features."""
        self.progress = Progress("Loading the backbone")
        from scenepipe.review.backbones import ensemble_for  # torch takes seconds to import.

        images, order = desk.library.images, _in_order_of_need(desk)
        ensemble = ensemble_for(desk.library, self._cache)
        rows: list[int] = []
        records: list[bytes] = []
        for chunk in chunks(order, CHUNK):
            if self.stopped.is_set():
                return
            self.progress = Progress("Encoding", desk.space.size + len(rows), len(order))
            records += ensemble.records([images[row] for row in chunk])
            rows += chunk
            if desk.space.size + len(rows) >= min(FIRST, len(order)):
                features = np.frombuffer(b"".join(records), np.float32).reshape(len(rows), -1)
                desk.space.add(rows, features)
                rows, records = [], []
                yield


def _in_order_of_need(desk: Desk) -> list[int]:
    """Decided images share the first lot with a random sample. A supplied test set is last."""
    decided = [desk.library.row_of_path[path] for path in desk.decider.current()]
    rest = np.argsort(desk.library.supplied_tests, kind="stable").tolist()
    half = FIRST // 2
    return list(dict.fromkeys([*decided[:half], *rest[:half], *decided, *rest]))
