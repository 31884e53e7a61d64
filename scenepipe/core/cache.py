"""Results for each image, cached outside DVC's outputs and shared by a user's projects.

The cache only ever saves time. Whatever goes wrong with it counts as a miss.

An entry counts against one project: of those that use it, the one with the largest limit. A
project past its limit loses its own entries. The whole file stays within the largest limit.
"""

import hashlib
import sqlite3
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from scenepipe.core.params import Section, load_params
from scenepipe.core.paths import cache_folder, original_root

PATIENCE = 3  # Seconds to wait for another run, which needs under one to write 100 MB.
# Values lie apart from their entries, so that renewing an entry rewrites no large value.
SCHEMA = """
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS projects (id INTEGER PRIMARY KEY, root UNIQUE, allowed, used DEFAULT 0);
CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, key UNIQUE, project INTEGER, day, size);
CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, checksum, value);
CREATE INDEX IF NOT EXISTS by_day ON entries (day);
CREATE INDEX IF NOT EXISTS by_project ON entries (project, day);
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON entries BEGIN
    UPDATE projects SET used = used + new.size WHERE id = new.project;
END;
CREATE TRIGGER IF NOT EXISTS moved AFTER UPDATE OF project ON entries BEGIN
    UPDATE projects SET used = used - old.size WHERE id = old.project;
    UPDATE projects SET used = used + new.size WHERE id = new.project;
END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON entries BEGIN
    UPDATE projects SET used = used - old.size WHERE id = old.project;
    DELETE FROM contents WHERE id = old.id;
END;
PRAGMA user_version = 2;
COMMIT;
"""
ENTRY_BYTES = 128  # About what an entry takes beside its value.
LARGEST_ENTRY = 10**9  # SQLite's limit for a row.


class _Project(NamedTuple):
    """The project that is running."""

    root: bytes
    limit: float
    day: int


class CacheParams(Section):
    limit_gb: Annotated[float, Field(ge=0)]


class Cache:
    def __init__(self, root: Path, params: CacheParams) -> None:
        self.path = cache_folder() / "cache-2.sqlite"
        today = int(time.time() // 86400)
        self._project = _Project(bytes(original_root(root)), params.limit_gb * 1e9, today)
        self._locked = False
        self._warned = False

    def fetch[T](
        self,
        recipe: object,
        items: Sequence[T],
        name: Callable[[T], str],
        compute: Callable[[list[T]], Iterable[bytes]],
    ) -> list[bytes]:
        """Return a value for each item, computing and storing those that are missing.

        `recipe` is all that a value depends on apart from the item, whose identity is its `name`.
        """
        prefix = repr(recipe)
        keys = [hashlib.sha256(f"{prefix}/{name(item)}".encode()).digest() for item in items]
        values, to_renew = self._attempt(lambda entries: entries.read(keys)) or ({}, [])
        if to_renew:
            self._attempt(lambda entries: entries.renew(to_renew), writing=True)
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in values}
        if missing:
            computed = dict(zip(missing, compute(list(missing.values())), strict=True))
            self._attempt(lambda entries: entries.write(computed), writing=True)
            values |= computed
        return [values[key] for key in keys]

    def fetch_one(self, recipe: object, compute: Callable[[], bytes]) -> bytes:
        return self.fetch(recipe, [""], str, lambda _: [compute()])[0]

    def _attempt[T](self, work: Callable[[_Entries], T], writing: bool = False) -> T | None:
        """One transaction. The file is opened anew, so that it can be deleted at any moment."""
        if not self._project.limit:
            return None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Once a wait has been in vain, nothing waits until the lock is seen to be gone.
            timeout = 0 if self._locked else PATIENCE
            with closing(sqlite3.connect(self.path, timeout=timeout)) as database, database:
                # Checksums catch what a power cut damages, so no write waits for the disk.
                database.execute("PRAGMA synchronous = OFF")
                if not database.execute("PRAGMA user_version").fetchone()[0]:
                    database.executescript(SCHEMA)
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                result = work(_Entries(database, self._project))
        except (sqlite3.Error, OSError) as error:
            self._recover(error)
            return None
        if writing:
            self._locked = False
        return result

    def _recover(self, error: Exception) -> None:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith("SQLITE_BUSY"):
            self._locked = True
        if kind.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(OSError):
                self.path.unlink()
        elif not self._warned:
            self._warned = True
            print(f"Some results are not cached in {self.path}: {error}.", file=sys.stderr)


def project_cache(root: Path) -> Cache:
    return Cache(root, load_params(root, "cache", CacheParams))


class _Entries:
    """The tables during one transaction."""

    def __init__(self, database: sqlite3.Connection, project: _Project) -> None:
        self._database, self._project = database, project

    def read(self, keys: list[bytes]) -> tuple[dict[bytes, bytes], list[bytes]]:
        """The sound values, and the keys among them whose day or project is out of date."""
        query = """
            SELECT day, allowed, checksum, value FROM entries JOIN contents USING (id)
            JOIN projects ON projects.id = project WHERE key = ?"""
        found, to_renew = {}, []
        for key in keys:
            for day, allowed, checksum, value in self._database.execute(query, [key]):
                if isinstance(value, bytes) and checksum == _checksum(key, value):
                    found[key] = value
                    if day != self._project.day or allowed < self._project.limit:
                        to_renew.append(key)
        return found, to_renew

    def renew(self, keys: list[bytes]) -> None:
        project = self._register()
        self._database.executemany(
            "UPDATE entries SET day = ? WHERE key = ?", [(self._project.day, key) for key in keys]
        )
        self._database.executemany(
            """UPDATE entries SET project = ? WHERE key = ?
            AND (SELECT allowed FROM projects WHERE id = project) < ?""",
            [(project, key, self._project.limit) for key in keys],
        )

    def write(self, values: dict[bytes, bytes]) -> None:
        project, execute = self._register(), self._database.execute
        for key, value in values.items():
            size = len(value) + ENTRY_BYTES
            if size > min(self._project.limit, LARGEST_ENTRY):
                continue  # It would push out all the others, and then go itself.
            execute("DELETE FROM entries WHERE key = ?", [key])
            entry = (key, project, self._project.day, size)
            row = execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", entry).lastrowid
            execute("INSERT INTO contents VALUES (?, ?, ?)", (row, _checksum(key, value), value))
        self._make_room(project)

    def _register(self) -> int:
        root, limit = self._project.root, self._project.limit
        self._database.execute("INSERT OR IGNORE INTO projects (root) VALUES (?)", [root])
        self._database.execute("UPDATE projects SET allowed = ? WHERE root = ?", [limit, root])
        return int(self._number("SELECT id FROM projects WHERE root = ?", root))

    def _make_room(self, project: int) -> None:
        excess = self._number("SELECT used - allowed FROM projects WHERE id = ?", project)
        self._evict(
            excess, "SELECT id, size FROM entries WHERE project = ? ORDER BY day, id", project
        )
        largest_limit = self._number("SELECT max(allowed) FROM projects WHERE used > 0")
        file_size = """
            SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        oldest = "SELECT id, size FROM entries ORDER BY day, id"
        while self._evict(self._number(file_size) - largest_limit, oldest):
            pass  # Only whole pages come free, so one round may not be enough.

    def _evict(self, excess: float, candidates: str, *arguments: object) -> bool:
        """Remove the first candidates that make up `excess` bytes. Tell whether any went."""
        chosen = []
        with closing(self._database.execute(candidates, arguments)) as rows:
            while excess > 0 and (row := rows.fetchone()):
                entry, size = row
                chosen.append([entry])
                excess -= size
        self._database.executemany("DELETE FROM entries WHERE id = ?", chosen)
        return bool(chosen)

    def _number(self, query: str, *arguments: object) -> float:
        return self._database.execute(query, arguments).fetchone()[0] or 0


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
