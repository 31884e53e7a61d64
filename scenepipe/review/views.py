"""Which images each view of the page offers, and in what order.

The views for labelling hand out a reserved image only by drawing it. Those for checking come from
the pipeline's tables, which may be stale, so a row counts only while its image and its labels are
as they were.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from scenepipe.core import paths
from scenepipe.core.records import Labels, Scored, SplitName
from scenepipe.core.tables import Table
from scenepipe.data.dataset import Indices
from scenepipe.data.names import composed, stem
from scenepipe.review.active_learning import most_informative
from scenepipe.review.session import file_stamp
from scenepipe.review.snapshot import Snapshot

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

CHOSEN, DRAWN = 10, 2  # On a screen of active learning.
# A sample this large stands for all images, and the least certain of the rest join it.
POOL, UNCERTAIN, MAX_COVERED = 2000, 500, 4000
MAX_SCORES = 5_000_000  # With many classes, suggestions come from a part of the images at a time.
SIMILAR = 480
TABLES: list[Table[Any]] = [paths.SUSPECTS, paths.PREDICTIONS, *paths.SCORED.values()]


@dataclass(frozen=True)
class Remark:
    note: str = ""
    suggestion: Labels | None = None  # The pipeline's, for an image that has a label.
    section: str = ""  # A heading above the images that share it.
    conflict: bool = False  # Its duplicates have other labels, so keeping it settles nothing.


@dataclass(frozen=True)
class Part:
    """Of a view, such as a class or a cell of the confusion matrix."""

    name: str
    rows: Sequence[int] | Indices
    remarks: Mapping[int, Remark] = field(default_factory=dict)
    cell: tuple[str, str] | None = None  # The label, and the model's answer.


def active(now: Snapshot, seen: list[int]) -> list[Part]:
    """The most informative images, and a few that are drawn at random."""
    chosen = _chosen(now, seen)
    random = np.setdiff1d(np.flatnonzero(now.undrawn), seen)[: DRAWN + CHOSEN - len(chosen)]
    return [Part("", chosen + random.tolist())]


def _chosen(now: Snapshot, seen: list[int]) -> list[int]:
    rows = np.setdiff1d(_scored(now), seen)
    if not len(rows):  # Without features there is nothing to choose by.
        return np.setdiff1d(np.flatnonzero(now.open & ~now.undrawn), seen)[:CHOSEN].tolist()
    pool, margins = np.arange(min(POOL, len(rows))), None
    if now.supervised:
        _, margins = now.supervised.predict(now.vectors[rows])
        pool = np.union1d(pool, margins.argsort()[:UNCERTAIN])
        margins = margins[pool]
    passed = [*seen, *np.flatnonzero(now.excluded), *now.training]
    covered = [row for row in passed if not now.collection.reserved[row]][:MAX_COVERED]
    picks = most_informative(now.vectors[rows[pool]], margins, now.vectors[covered], CHOSEN)
    return rows[pool[picks]].tolist()


def _scored(now: Snapshot) -> Indices:
    return np.flatnonzero(now.suggestible)[: MAX_SCORES // max(1, len(now.trained_classes))]


def drawn(now: Snapshot) -> list[Part]:
    """In the order of their hashes, on which no model has any influence."""
    return [Part("", np.flatnonzero(now.undrawn))]


def suggested(now: Snapshot) -> list[Part]:
    """For each class, the images that it is suggested for, surest first."""
    if not now.suggesting:
        return []
    rows = _scored(now)
    answers, margins = now.suggesting.predict(now.vectors[rows])
    order = np.argsort(-margins)
    rows, answers = rows[order], answers[order]
    return [Part(name, rows[its]) for name, its in zip(now.trained_classes, answers.T, strict=True)]


def unlabelled(now: Snapshot) -> list[Part]:
    return [Part("", np.flatnonzero(now.open & ~now.undrawn))]


def labelled(now: Snapshot) -> list[Part]:
    return [Part(name, rows) for name, rows in now.members.items()]


def decided(now: Snapshot) -> list[Part]:
    newest_first = now.decided[::-1]
    excluded = [row for row in newest_first if now.excluded[row]]
    return [Part("All", newest_first), Part("Excluded", excluded)]


def similar(now: Snapshot, row: int) -> list[Part]:
    """The image, and then its neighbours. Those of a blind one must not show its class."""
    if not now.known[row]:
        return []
    allowed = now.suggestible if now.blind[row] else ~now.blind & now.known
    nearest = np.argsort(-(now.vectors @ now.vectors[row]))
    return [Part("", [row, *nearest[allowed[nearest] & (nearest != row)][:SIMILAR].tolist()])]


def named(now: Snapshot, text: str) -> list[Part]:
    """The images whose path holds the text. Those that have it as their name come first."""
    wanted = composed(text).strip().casefold().replace("\\", "/")
    found = []
    for row, image in enumerate(now.collection.images if wanted else []):
        if wanted in (path := composed(image.file_path).casefold()):
            name = path.rpartition("/")[2]
            found.append((wanted not in (path, name, stem(name)), path, row))
    return [Part("", [row for *_, row in sorted(found)])]


def suspects(now: Snapshot) -> list[Part]:
    return _audited(now, (each for each in _read(now, paths.SUSPECTS) if each.suspect))


def ranked(now: Snapshot) -> list[Part]:
    """The rest of the audit's ranking."""
    return _audited(now, (each for each in _read(now, paths.SUSPECTS) if not each.suspect))


def audit_notice(root: Path) -> str:
    """Why the audit could not tell which labels are suspect, if so."""
    with suppress(OSError, ValueError):
        return paths.AUDIT.read(root).notice
    return ""


def _audited(now: Snapshot, records: Iterable[Any]) -> list[Part]:
    remarks = {
        row: Remark(f"Score {record.score:.2f}", record.answer)
        for row, record in _to_check(now, records)
    }
    return [Part("", list(remarks), remarks)]


def held_out_mistakes(now: Snapshot) -> list[Part]:
    folds = _read(now, paths.SCORED[paths.CROSS_VALIDATION])
    return _by_cell(now, folds or _read(now, paths.SCORED[SplitName.VALIDATION]))


def test_mistakes(now: Snapshot) -> list[Part]:
    return _by_cell(now, _read(now, paths.SCORED[SplitName.TEST]))


def _by_cell(now: Snapshot, scored: list[Scored]) -> list[Part]:
    """In multi-label data, each label's misses and its false alarms stand in for the cells."""
    cells: dict[tuple[str, str], dict[int, Remark]] = defaultdict(dict)
    wrong = sorted((each for each in scored if not each.right), key=lambda each: -each.confidence)
    for row, mistake in _to_check(now, wrong):
        missed = [name for name in mistake.labels if name not in mistake.answer]
        extra = [name for name in mistake.answer if name not in mistake.labels]
        apart = [(name, "") for name in missed] + [("", name) for name in extra]
        remark = Remark(f"Confidence {mistake.confidence:.0%}", mistake.answer)
        for cell in [(*missed, *extra)] if now.exclusive else apart:
            cells[cell[0], cell[1]][row] = remark
    return [
        Part(_cell_name(*cell), list(remarks), remarks, cell if now.exclusive else None)
        for cell, remarks in sorted(cells.items(), key=lambda item: -len(item[1]))
    ]


def _cell_name(label: str, answer: str) -> str:
    if label and answer:
        return f"{label} taken for {answer}"
    return f"{label}: missed" if label else f"{answer}: false alarms"


def duplicates(now: Snapshot) -> list[Part]:
    """Whole sets, until each image is checked and no conflict is left. Conflicts go first."""
    sets = ([row for row in rows if not now.open[row]] for rows in now.collection.near_duplicates)
    due = [
        (rows, conflicts)
        for rows in sets
        if (conflicts := _conflicts(now, rows))
        or (len(rows) > 1 and not all(map(now.is_checked, rows)))
    ]
    notes, remarks = split_notes(now.root), {}
    for number, (rows, conflicts) in enumerate(sorted(due, key=lambda each: not each[1]), 1):
        heading = f"Set {number}: {len(rows)} images"
        heading += ", whose labels conflict" if conflicts else ""
        for row in rows:
            note = notes.get(now.collection.images[row].file_path, "")
            remarks[row] = Remark(note, None, heading, row in conflicts)
    return [Part("", list(remarks), remarks)]


def _conflicts(now: Snapshot, rows: list[int]) -> set[int]:
    """Only duplicates can conflict: a mirrored arrow is rightly another class."""
    same = defaultdict(list)
    for row in filter(now.labelled.__getitem__, rows):
        image = now.collection.images[row]
        same[image.copy_id or image.sha256].append(row)
    differing = (
        each for each in same.values() if len({frozenset(now.labels(r)) for r in each}) > 1
    )
    return {row for each in differing for row in each}


def split_notes(root: Path) -> dict[str, str]:
    """Where the last run put each image, and why."""
    return _split_notes(root, file_stamp(root / paths.SPLIT.path))


@lru_cache(1)
def _split_notes(root: Path, stamp: object) -> dict[str, str]:
    return {
        row.file_path: f"{row.split}: {row.reason}" if row.reason else f"In {row.split}"
        for row in _parsed(root, paths.SPLIT, stamp)
    }


def unfamiliar(now: Snapshot) -> list[Part]:
    tables = paths.SCORED.values()
    scored = [each for table in tables for each in _read(now, table) if each.unfamiliar]
    answers = [answer for answer in _read(now, paths.PREDICTIONS) if answer.unfamiliar]
    found = (now.collection.row_of_path.get(answer.file_path) for answer in answers)
    open_rows = [row for row in found if row is not None and now.open[row]]
    # A suggestion would mean little for these.
    remarks = {row: Remark() for row in open_rows if not now.undrawn[row]}
    return [
        Part("Labelled", list(dict(_to_check(now, scored)))),
        Part("Unlabelled", list(remarks), remarks),
    ]


def has_run(now: Snapshot) -> bool:
    return any(_read(now, table) for table in TABLES)


def _to_check(now: Snapshot, records: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    for record in records:
        row = now.collection.row_of_path.get(record.file_path)
        if row is None or not now.labelled[row] or now.is_checked(row):
            continue
        same_image = record.sha256 == now.collection.images[row].sha256
        if same_image and set(record.labels) == set(now.labels(row)):
            yield row, record


def _read[R: DataclassInstance](now: Snapshot, table: Table[R]) -> list[R]:
    return _parsed(now.root, table, file_stamp(now.root / table.path))


@lru_cache(8)
def _parsed[R: DataclassInstance](root: Path, table: Table[R], _stamp: object) -> list[R]:
    try:
        return table.read(root)
    except FileNotFoundError:  # Not written yet, or deleted by a `dvc repro` that is under way.
        return []
    except TypeError, ValueError, IndexError, StopIteration:  # An older release's, or edited.
        return []


CHECKING = {
    "suspects": suspects,
    "ranked": ranked,
    "mistakes": held_out_mistakes,
    "test-mistakes": test_mistakes,
    "duplicates": duplicates,
    "unfamiliar": unfamiliar,
}
LISTS = CHECKING | {
    view.__name__: view for view in (suggested, drawn, unlabelled, labelled, decided)
}
