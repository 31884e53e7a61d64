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
from scenepipe.review.collection import Collection, read_collection, read_preview
from scenepipe.review.session import Session

FIRST = 1024  # Images that fix the projection, and from which the first screen is chosen.
CHUNK = 128


@dataclass(frozen=True)
class Progress:
    step: str
    done: int = 0
    total: int = 0  # Zero where the step cannot tell.


class Loader:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._params, self._cache = load_params(root, "data", DataParams), project_cache(root)
        self._source = self._params.open(root)
        self.session: Session | None = None
        self.progress: Progress | None = Progress("Listing the files")
        self.can_choose = False  # There are features to choose by, or there will be none.
        self.notice = ""
        self.stopped = threading.Event()

    def load(self) -> None:
        source, params, cache = self._source, self._params, self._cache
        leave_out_ignored(self._root, source)
        checking = Progress(f"Checking {len(source.files):,} files")
        self.progress = checking
        if preview := read_preview(self._root, source, params, cache):
            self._open(preview)
        if not self.stopped.is_set():
            self.progress = checking
            self._open(read_collection(self._root, source, params, cache))
        self.progress = None

    def _open(self, collection: Collection) -> None:
        session = Session(self._root, collection)
        # A preview stays in use until this one can choose too.
        self.session = self.session or session
        try:
            for _ in self._encode(session):
                self.session, self.can_choose = session, True
        except ScenepipeError as error:
            self.notice = f"Some or all images have no suggestions or similar ones. {error}"
            print(self.notice)
        self.session, self.can_choose = session, True

    def _encode(self, session: Session) -> Iterator[None]:
        """Yields whenever more images have their features."""
        self.progress = Progress("Loading the backbone")
        from scenepipe.review.backbones import ensemble_for  # torch takes seconds to import.

        images, order = session.collection.images, _in_order_of_need(session)
        ensemble = ensemble_for(self._root, session.collection, self._cache)
        rows: list[int] = []
        records: list[bytes] = []
        for chunk in chunks(order, CHUNK):
            if self.stopped.is_set():
                return
            self.progress = Progress("Encoding", session.embeddings.size + len(rows), len(order))
            records += ensemble.records([images[row] for row in chunk])
            rows += chunk
            if session.embeddings.size + len(rows) >= min(FIRST, len(order)):
                features = np.frombuffer(b"".join(records), np.float32).reshape(len(rows), -1)
                session.embeddings.add(rows, features)
                rows, records = [], []
                yield


def _in_order_of_need(session: Session) -> list[int]:
    """Decided images share the first lot with a random sample. A supplied test set is last."""
    decided = list(session.snapshot().decisions)
    rest = np.argsort(session.collection.supplied_tests, kind="stable").tolist()
    half = FIRST // 2
    return list(dict.fromkeys([*decided[:half], *rest[:half], *decided, *rest]))
