"""A log of every decision that this checkout has seen, where neither DVC nor `git clean` reaches.

No result depends on it. It only tells what corrections.csv has lost.
"""

import json
import os
import re
import sqlite3
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from scenepipe.core import paths
from scenepipe.core.records import Labels
from scenepipe.data.corrections.decisions import Corrections, Decision, ImageIndex, Mark

LOG, RELEASE_2_LEDGER = "corrections-2.jsonl", "corrections-1.sqlite"
MAX_STASHES = 20

# What was only `seen` in the file may be an older decision that git or DVC has put back, so it is
# the newest only if it is new. What the review page has `saved` is always the newest.
Kind = Literal["seen", "saved", "forgotten"]


class Event(NamedTuple):
    time: float
    kind: Kind
    decision: Decision


class Backup:
    def __init__(self, root: Path, index: ImageIndex) -> None:
        self._root, self._index = paths.original_root(root), index

    @cached_property
    def folder(self) -> Path:
        """In git's own folder. Each work tree, and each project in one, has its own."""
        found = _git(self._root, "rev-parse", "--git-path", "scenepipe", "--show-prefix")
        return self._root.joinpath(*map(os.fsdecode, found.splitlines() or [b".dvc/tmp"]))

    def record(self, kind: Kind, decisions: Iterable[Decision]) -> None:
        now = time.time()
        lines = [
            json.dumps([now, kind, made.file_path, made.sha256, made.labels, made.marks.value])
            for made in decisions
        ]
        if lines:
            with suppress(OSError):  # The decisions are in corrections.csv, which matters more.
                self.folder.mkdir(parents=True, exist_ok=True)
                with (self.folder / LOG).open("a") as log:
                    # The newline comes first, to end any line that a full disk cut short.
                    log.write("".join(f"\n{line}" for line in lines))

    def remember(self, own: Corrections) -> None:
        histories = self._histories()
        new = (made for path, made in own.items() if not any(map(made.agrees, histories[path])))
        self.record("seen", new)

    def missing(self, now: Corrections, overwritten: Iterable[Event] = ()) -> list[Decision]:
        """Each image's newest decision, where the file lacks it or has an older one."""
        return [
            replace(history[-1], file_path=path)
            for path, history in self._histories(overwritten).items()
            if history and not history[-1].agrees(now.get(path))
        ]

    def last_hashes(self) -> dict[str, str]:
        """The content that each decided path last had."""
        return {event.decision.file_path: event.decision.sha256 for event in self._events()}

    def _histories(self, more: Iterable[Event] = ()) -> dict[str, list[Decision]]:
        """Oldest first, by the present path of each image that is still there."""
        histories: dict[str, list[Decision]] = defaultdict(list)
        for _, kind, made in sorted([*self._events(), *more], key=lambda event: event.time):
            if image := self._index.with_content(made.sha256, made.file_path):
                history = histories[image.file_path]
                if kind == "forgotten":
                    history.clear()
                elif kind == "saved" or not any(map(made.agrees, history)):
                    history.append(made)
        return histories

    def _events(self) -> Iterator[Event]:
        yield from _release_2_events(self.folder / RELEASE_2_LEDGER)
        with suppress(OSError), (self.folder / LOG).open("rb") as log:
            for line in log:
                with suppress(ValueError, TypeError):  # A damaged line costs only itself.
                    when, kind, *fields = json.loads(line)
                    yield Event(float(when), kind, _decision(*fields))


def overwritten_versions(root: Path) -> Iterator[tuple[float, bytes]]:
    """What corrections.csv held just before each `dvc exp apply`, and when.

    DVC stashes the workspace, but drops that stash at the next apply. So this searches all
    commits, which git keeps for two weeks after nothing refers to them.
    """
    last_head = _git(root, "log", "-1", "--format=%ct %H", "refs/exps/apply/ORIG_HEAD", "--")
    if not last_head:
        return
    objects = _git(root, "cat-file", "--batch-all-objects", "--unordered", "--batch-check")
    commits = b"\n".join(re.findall(rb"^(\w+) commit", objects, re.MULTILINE))
    search = ("--no-walk", "--stdin", "--grep=dvc-exp-apply:", "--format=%ct %H %s")
    stashes = _git(root, "log", *search, given=commits).splitlines()[:MAX_STASHES]
    for line in [last_head, *reversed(stashes)]:
        when, commit, *subject = line.decode(errors="replace").split()
        # The experiment's own version counts as older. An untracked file is in the third parent.
        applied = re.findall(r"dvc-exp-apply:\w+:(\w+)", " ".join(subject))
        for revision in [*applied, commit, f"{commit}^3"]:
            if data := _git(root, "show", f"{revision}:./{paths.CORRECTIONS}"):
                yield float(when), data


def _release_2_events(ledger: Path) -> Iterator[Event]:
    """Release 0.2.0 kept its backup in SQLite, with the fields as JSON."""
    if not os.path.exists(ledger):
        return
    with suppress(sqlite3.Error), closing(sqlite3.connect(ledger)) as database:
        query = "SELECT file_path, sha256, labels FROM decisions ORDER BY rowid"
        for path, sha256, stored in database.execute(query).fetchall():
            value = json.loads(stored)
            fields = value if isinstance(value, dict) else {"labels": value, "marks": 0}
            yield Event(0, "seen", _decision(json.loads(path), sha256, **fields))


def _decision(path: str, sha256: str, labels: list[str] | None, marks: int) -> Decision:
    return Decision(path, sha256, None if labels is None else Labels(tuple(labels)), Mark(marks))


def _git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    """Nothing, if git fails or is not installed."""
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", *arguments]
        return subprocess.run(
            command, cwd=root, input=given, capture_output=True, check=True
        ).stdout
    return b""
