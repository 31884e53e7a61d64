"""Every decision that this checkout has seen, kept where neither DVC nor `git clean` reaches.

No result depends on it. It tells what corrections.csv has lost, and when a name in that file has
come to mean another image.
"""

import json
import os
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.paths import original_root
from scenepipe.core.records import File, Labels
from scenepipe.data.corrections.decisions import NO_MARKS, Decision, Mark

FILE_NAME = "corrections-1.sqlite"
# Paths and labels are JSON, which can also hold a name that is not UTF-8. The labels of a decision
# with marks stand in an object, beside those.
SCHEMA = """
CREATE TABLE IF NOT EXISTS decisions (
    file_path TEXT, sha256 TEXT, labels TEXT, UNIQUE (sha256, file_path, labels)
);
CREATE TABLE IF NOT EXISTS names (typed TEXT PRIMARY KEY, sha256 TEXT);
"""
INSERT = "INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)"


class LedgerError(ScenepipeError):
    """The ledger cannot be read or written."""


class Ledger:
    def __init__(self, root: Path = Path()) -> None:
        self.root = root

    @cached_property
    def path(self) -> Path:
        """In git's own folder. Each work tree, and each project in one, has its own."""
        root = original_root(self.root)
        command = ["git", "rev-parse", "--git-path", "scenepipe", "--show-prefix"]
        try:
            done = subprocess.run(command, cwd=root, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return root / ".dvc/tmp" / FILE_NAME
        return root.joinpath(*map(os.fsdecode, done.stdout.splitlines()), FILE_NAME)

    def decisions(self) -> list[Decision]:
        """In the order in which they were first seen."""
        rows = self._read("SELECT file_path, sha256, labels FROM decisions ORDER BY rowid")
        return [_decision(*row) for row in rows]

    def names(self) -> dict[str, str]:
        """The content that each name without a sha256 meant when it was first read."""
        return dict(self._read("SELECT typed, sha256 FROM names"))

    def remember(self, decisions: list[Decision], names: Mapping[str, str]) -> bool:
        """Tell whether any decision was new."""
        if not decisions:
            return False
        with self._open() as database:
            database.executemany("INSERT OR IGNORE INTO names VALUES (?, ?)", names.items())
            return database.executemany(INSERT, map(_stored, decisions)).rowcount > 0

    def forget(self, decisions: Iterable[Decision], names: Iterable[str]) -> None:
        with self._open() as database:
            delete = "DELETE FROM decisions WHERE file_path = ? AND sha256 = ? AND labels = ?"
            database.executemany(delete, map(_stored, decisions))
            database.executemany("DELETE FROM names WHERE typed = ?", [[name] for name in names])

    def replace(self, histories: Mapping[File, list[Decision]]) -> None:
        """Give each of these images this history, oldest first."""
        with self._open() as database:
            delete = "DELETE FROM decisions WHERE file_path = ? AND sha256 = ?"
            database.executemany(delete, map(_key, histories))
            decisions = chain.from_iterable(histories.values())
            database.executemany(INSERT, map(_stored, decisions))

    def histories(self, files: Iterable[File]) -> dict[File, list[Decision]]:
        query = "SELECT * FROM decisions WHERE file_path = ? AND sha256 = ? ORDER BY rowid"
        with self._open() as database:
            return {
                file: [_decision(*row) for row in database.execute(query, _key(file))]
                for file in files
            }

    def _read(self, query: str) -> list[Any]:
        if not os.path.exists(self.path):
            return []
        with self._open() as database:
            return database.execute(query).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path)) as database, database:
                database.executescript(SCHEMA)
                yield database
        except (sqlite3.Error, OSError) as error:
            raise LedgerError(
                f"Decisions cannot be kept in {self.path}: {error}. Make its folder writable, or "
                "delete the file if it is damaged."
            ) from None


def _key(file: File) -> tuple[str, str]:
    return json.dumps(file.file_path), file.sha256


def _stored(decision: Decision) -> tuple[str, str, str]:
    marked = {"labels": decision.labels, "marks": decision.marks.value}
    return *_key(decision), json.dumps(marked if decision.marks else decision.labels)


def _decision(file_path: str, sha256: str, stored: str) -> Decision:
    labels, marks = json.loads(stored), NO_MARKS
    if isinstance(labels, dict):
        labels, marks = labels["labels"], Mark(labels["marks"])
    return Decision(
        json.loads(file_path), sha256, None if labels is None else Labels(tuple(labels)), marks
    )
