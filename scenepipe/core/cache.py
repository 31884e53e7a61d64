"""Results kept per image, outside DVC's outputs and shared by all of a user's projects.

The cache only ever saves time. Whatever goes wrong with it counts as a miss.
"""

import hashlib
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field

from scenepipe.core.cache_tables import Entries, User, create_tables
from scenepipe.core.params import Section, load_params
from scenepipe.core.paths import cache_folder, original_root

T = TypeVar("T")
PATIENCE = 3  # Seconds to wait for another run, which needs under one to write 100 MB.


class CacheParams(Section):
    limit_gb: Annotated[float, Field(ge=0)]


class Cache:
    def __init__(self, root: Path, params: CacheParams) -> None:
        self.path = cache_folder() / "cache-2.sqlite"
        today = int(time.time() // 86400)
        self._user = User(bytes(original_root(root)), params.limit_gb * 1e9, today)
        self._locked = False
        self._warned = False

    def fetch(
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

    def _attempt(self, work: Callable[[Entries], T], writing: bool = False) -> T | None:
        """One transaction. The file is opened anew, so that it can be deleted at any moment."""
        if not self._user.limit:
            return None
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            # Once a wait has been in vain, nothing waits until the lock is seen to be gone.
            timeout = 0 if self._locked else PATIENCE
            with closing(sqlite3.connect(self.path, timeout)) as database, database:
                # Checksums catch what a power cut damages, so no write waits for the disk.
                database.execute("PRAGMA synchronous = OFF")
                create_tables(database)
                database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                result = work(Entries(database, self._user))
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
            print(f"Some results are not kept in {self.path}: {error}.", file=sys.stderr)


def project_cache(root: Path) -> Cache:
    return Cache(root, load_params(root, "cache", CacheParams))
