"""A collection under review: its features, its corrections.csv, and what can be undone."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.data.corrections.decisions import Changes, ImageIndex
from scenepipe.data.corrections.file import CorrectionsFile, UnavailableError
from scenepipe.data.corrections.table import CorrectionTable
from scenepipe.review import edits
from scenepipe.review.active_learning import Embeddings
from scenepipe.review.collection import Collection
from scenepipe.review.edits import SideEffect, Verdict
from scenepipe.review.snapshot import Snapshot

Duplicates = Literal["ask", "change", "spare"]


@dataclass(frozen=True)
class Step:
    """Changes that were saved together, and what it takes to undo them."""

    before: Changes
    after: Changes
    classes_before: list[str]
    classes_after: list[str]


class Session:
    def __init__(self, root: Path, collection: Collection) -> None:
        self.root, self.collection = root, collection
        self.embeddings = Embeddings(len(collection.images))
        self._index = ImageIndex(collection.images, collection.task)
        self.corrections = CorrectionsFile(root, self._index)
        self._lock = threading.Lock()
        self._revision = ""
        self._snapshot = self._snapshot_of(CorrectionTable("", self._index))
        self._unreadable: list[str] = []

    @property
    def revision(self) -> str:
        """Changes whenever the snapshot may have, also by another program's edit."""
        return repr((id(self), self.embeddings.size, file_stamp(self.root / paths.CORRECTIONS)))

    def snapshot(self) -> Snapshot:
        """While the file cannot be read, the last one stays."""
        with self._lock:
            if (revision := self.revision) != self._revision:
                try:
                    with self.corrections.locked() as table:
                        self._snapshot = self._snapshot_of(table)
                    self._revision, self._unreadable = revision, []
                except UnavailableError as error:
                    self._unreadable = [str(error)]
            return self._snapshot

    def problems(self) -> list[str]:
        """A preview lacks most images, so it would take good rows for bad ones."""
        bad_rows = self.snapshot().problems
        return self._unreadable or (bad_rows if self.collection.whole else [])

    def class_sizes(self) -> dict[str, int]:
        """In the order of the number keys."""
        members = self.snapshot().members.items()
        return {name: len(rows) for name, rows in members if rows or name not in self._removed}

    def row(self, image_id: str) -> int:
        if image_id not in self.collection.row_of_id:
            raise ScenepipeError("That image is no longer in data.source. Reload the page.")
        return self.collection.row_of_id[image_id]

    def rows(self, ids: Iterable[str]) -> list[int]:
        """Without those that are gone."""
        known = self.collection.row_of_id
        return [known[each] for each in ids if each in known]

    def duplicates_of(self, row: int) -> int:
        """How many other images a decision on this one may reach."""
        sets = self._index.duplicates([self.collection.images[row].file_path])
        return sum(len(images) - 1 for images in sets)

    def decide(self, verdicts: list[Verdict], duplicates: Duplicates) -> Step | list[SideEffect]:
        """Saves nothing if it would change other images, and the user is yet to be asked."""
        with self.corrections.locked() as table:
            changes = edits.changes_for(verdicts, table)
            selected = {verdict.image.file_path for verdict in verdicts}
            effects = edits.side_effects(selected, changes, table)
            if effects and duplicates == "ask":
                return effects
            spared = edits.sparing(effects, table) if duplicates == "spare" else {}
            return self._save(table, spared | changes)

    def edit_class(self, name: str, new_name: str | None) -> Step:
        if not self.collection.whole:
            raise ScenepipeError("A class can be changed once all the files have been checked.")
        with self.corrections.locked() as table:
            step = self._save(table, *edits.class_edit(name, new_name, table))
        if name in self._index.classes:
            self._removed.add(name)
        return step

    def undo(self, step: Step) -> bool:
        """Whether all was undone. Images that were decided again since are left alone."""
        with self.corrections.locked() as table:
            same = [path for path, made in step.after.items() if table.decisions.get(path) == made]
            newer = [name for name in table.classes.added if name not in step.classes_after]
            changes = {path: step.before[path] for path in same}
            self.corrections.save(changes, step.classes_before + newer)
        return len(same) == len(step.after)

    @cached_property
    def _removed(self) -> set[str]:
        """The source's classes without images. Only a class edit adds one, since keys then move."""
        members = self.snapshot().members
        return {name for name in self._index.classes if not members[name]}

    def _save(
        self, table: CorrectionTable, changes: Changes, added_classes: list[str] | None = None
    ) -> Step:
        before = {path: table.decisions.get(path) for path in changes}
        classes_before = list(table.classes.added)
        self.corrections.save(changes, added_classes)
        return Step(before, changes, classes_before, list(table.classes.added))

    def _snapshot_of(self, table: CorrectionTable) -> Snapshot:
        return Snapshot(self.root, self.collection, self.embeddings, table)


def file_stamp(path: Path) -> tuple[int, ...]:
    """Tells that a file has changed, without reading it."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
