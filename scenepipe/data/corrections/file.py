"""A project's corrections.csv: the split stage reads it, and the commands and the page edit it."""

import threading
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, bad_rows, printable, some
from scenepipe.core.files import read_json, write_bytes
from scenepipe.core.records import ImageRecord, TaskName, in_words
from scenepipe.data.corrections.backup import Backup, Event, overwritten_versions
from scenepipe.data.corrections.decisions import (
    Changes,
    Corrections,
    Decision,
    ImageIndex,
    with_duplicates,
)
from scenepipe.data.corrections.table import CorrectionTable
from scenepipe.data.user_tables import typed_text

DVC_TIMEOUT = 10  # Seconds to wait for a stage that is reading the file.


class UnavailableError(ScenepipeError):
    """The file cannot be read or written now, but may be once the user has acted."""


def all_images(root: Path) -> list[ImageRecord]:
    return [image for table in paths.ANNOTATIONS.values() for image in table.read(root)]


def read_corrections(root: Path, images: list[ImageRecord], task: TaskName) -> Corrections:
    """For the split stage. The backup can add a notice, but has no say in the result."""
    index = ImageIndex(images, task)
    table, backup = _parsed((root / paths.CORRECTIONS).read_bytes(), index), Backup(root, index)
    corrections = with_duplicates(table.decisions, index)
    backup.remember(table.decisions)  # Also the good rows of a file that has bad ones.
    for notice in table.notices():
        print(notice)
    if table.problems:
        raise bad_rows(paths.CORRECTIONS.name, table.problem_list())
    if lost := backup.missing(corrections):
        print(missing_notice(lost))
    return corrections


class CorrectionsFile:
    """Threads may share one. It parses the file anew only when something else has changed it."""

    def __init__(self, root: Path, index: ImageIndex) -> None:
        self._root, self._index, self._backup = root, index, Backup(root, index)
        self._thread_lock = threading.Lock()  # A file lock alone would leave threads polling.
        self._data: bytes | None = None  # The content that `_table` stands for.
        self._table = CorrectionTable("", index)

    @classmethod
    def of_project(cls, root: Path) -> CorrectionsFile:
        if not (root / paths.PARAMS).exists():
            raise ScenepipeError("Run this in a project's folder, beside its params.yaml.")
        return cls(root, ImageIndex(all_images(root), paths.LABELLING.read(root).task))

    @contextmanager
    def locked(self) -> Iterator[CorrectionTable]:
        """What the file holds now. No other thread or process of ours changes it meanwhile."""
        from filelock import FileLock  # The split stage need not wait for this import.

        path = self._root / paths.CORRECTIONS
        try:
            with self._thread_lock, FileLock(self._backup.folder / "corrections.lock"):
                data = path.read_bytes() if path.exists() else b""
                if data != self._data:
                    self._table, self._data = _parsed(data, self._index), data
                    self._backup.remember(self._table.decisions)
                yield self._table
        except OSError as error:
            raise UnavailableError(
                f"{paths.CORRECTIONS} cannot be read or saved: {error.strerror or error}. Close it "
                "in other programs, and check that the project's folder is writable and has space."
            ) from None

    def save(self, changes: Changes, added_classes: Iterable[str] | None = None) -> None:
        """All of the changes, or none. Call it while the file is `locked`."""
        removed = [self._table.decisions.get(path) for path, made in changes.items() if not made]
        # After a failure the table is ahead of the file, and must be parsed anew.
        before, self._data = self._data, None
        try:
            self._table.put(changes, added_classes)
        except LookupError as failure:
            raise ScenepipeError(printable(f"Nothing was saved: {failure}.")) from None
        written = self._write(before)
        if not self._table.problems:  # The edit may have mended a bad row, or moved it.
            self._data = written
        self._backup.record("forgotten", filter(None, removed))
        self._backup.record("saved", filter(None, changes.values()))

    def missing(self) -> list[Decision]:
        with self.locked():
            return self._missing()

    def restore(self) -> list[Decision]:
        with self.locked():
            if lost := self._missing():
                self.save({decision.file_path: decision for decision in lost})
        return lost

    def forget(self) -> list[Decision]:
        with self.locked() as table:
            lost = self._missing()
            self._backup.record("forgotten", lost)
            self._backup.remember(table.decisions)
        return lost

    def tie(self) -> int:
        """Give each row its image's sha256, and count those rows."""
        with self.locked() as table:
            if tied := table.tie(self._backup.last_hashes()):
                before, self._data = self._data, None
                self._write(before)
        with self.locked() as table:  # Rows of renamed images have only now found them.
            if table.problems:
                raise bad_rows(paths.CORRECTIONS.name, table.problem_list())
        return tied

    def _missing(self) -> list[Decision]:
        overwritten = []
        for when, data in overwritten_versions(self._root):
            with suppress(UnavailableError):
                decisions = _parsed(data, self._index).decisions.values()
                overwritten += [Event(when, "seen", decision) for decision in decisions]
        now = with_duplicates(self._table.decisions, self._index)
        return self._backup.missing(now, overwritten)

    def _write(self, before: bytes | None) -> bytes:
        before = before or b""
        text = self._table.text()
        # Excel on Windows reads UTF-8 only after a byte-order mark.
        marked = before.startswith(BOM_UTF8) or (before.isascii() and not text.isascii())
        data = text.encode("utf-8-sig" if marked else "utf-8")
        _wait_for_dvc(self._root)
        write_bytes((self._root / paths.CORRECTIONS).resolve(), data)
        return data


def _wait_for_dvc(root: Path) -> None:
    """DVC hashes a dependency after its stage has run, so an edit meanwhile would seem applied."""
    deadline = time.monotonic() + DVC_TIMEOUT
    while _dvc_is_reading(root.resolve()):
        if time.monotonic() > deadline:
            raise UnavailableError(f"A stage of DVC is reading {paths.CORRECTIONS}. Let it end.")
        time.sleep(0.1)


def _dvc_is_reading(root: Path) -> bool:
    import psutil

    for folder in (root, *root.parents):
        with suppress(OSError, ValueError):  # There is no such lock, or DVC is writing it.
            readers = read_json(folder / ".dvc/tmp/rwlock").get("read", {})
            ours = readers.get(str(root / paths.CORRECTIONS), [])
            return any(psutil.pid_exists(reader["pid"]) for reader in ours)
    return False


def _parsed(data: bytes, index: ImageIndex) -> CorrectionTable:
    try:
        text = typed_text(data, paths.CORRECTIONS.name)
    except ScenepipeError as error:
        raise UnavailableError(str(error)) from None
    return CorrectionTable(text, index)


def described(decision: Decision) -> str:
    labels = "exclude" if decision.labels is None else in_words(decision.labels) or "no label"
    return printable(f"{decision.file_path}: {labels}")


def missing_notice(lost: list[Decision], limit: int = 8) -> str:
    listed = some(map(described, lost), limit, "\n  ")
    return (
        f"corrections.csv lacks {len(lost):,} of the decisions that it once had:\n  {listed}\n"
        "`scenepipe corrections restore` puts them back. If you removed them on purpose, "
        "`scenepipe corrections forget` stops this notice."
    )
