"""The views for checking labels, from whichever of the pipeline's tables are there.

A table may be stale, so a row counts only while its image and its labels are as they were.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from scenepipe.core import paths
from scenepipe.core.records import Scored, SplitName
from scenepipe.core.tables import R, Table
from scenepipe.review.screens import Group, Remark
from scenepipe.review.stamps import stamp
from scenepipe.review.standing import Standing

TABLES: list[Table[Any]] = [paths.SUSPECTS, paths.PREDICTIONS, *paths.SCORED.values()]


def suspects(standing: Standing) -> list[Group]:
    remarks = {
        row: Remark(f"Doubt {suspect.score:.2f}", suspect.answer)
        for row, suspect in _to_check(standing, _read(paths.SUSPECTS))
    }
    return [Group("", list(remarks), remarks)]


def held_out_mistakes(standing: Standing) -> list[Group]:
    folds, validation = (
        paths.SCORED[name] for name in (paths.CROSS_VALIDATION, SplitName.VALIDATION)
    )
    return _by_cell(standing, _read(folds) or _read(validation))


def test_mistakes(standing: Standing) -> list[Group]:
    return _by_cell(standing, _read(paths.SCORED[SplitName.TEST]))


def _by_cell(standing: Standing, scored: list[Scored]) -> list[Group]:
    """With several labels, each label's misses and its false alarms stand in for the cells."""
    cells: dict[tuple[str, str], dict[int, Remark]] = defaultdict(dict)
    wrong = sorted((each for each in scored if not each.right), key=lambda each: -each.confidence)
    for row, mistake in _to_check(standing, wrong):
        missed = [name for name in mistake.labels if name not in mistake.answer]
        named = [name for name in mistake.answer if name not in mistake.labels]
        apart = [(name, "") for name in missed] + [("", name) for name in named]
        for cell in [(*missed, *named)] if standing.exclusive else apart:
            cells[cell[0], cell[1]][row] = Remark(f"{mistake.confidence:.0%} sure", mistake.answer)
    return [
        Group(_cell_name(*cell), list(remarks), remarks, cell if standing.exclusive else None)
        for cell, remarks in sorted(cells.items(), key=lambda item: -len(item[1]))
    ]


def _cell_name(label: str, answer: str) -> str:
    if label and answer:
        return f"{label} taken for {answer}"
    return f"{label}: missed" if label else f"{answer}: false alarms"


def copies(standing: Standing) -> list[Group]:
    """Whole sets, until each image of one is checked. Those with conflicting labels go first."""

    def conflicts(rows: list[int]) -> bool:
        return len({standing.labels(row) for row in rows if standing.labelled[row]}) > 1

    split = _fates(stamp(paths.SPLIT.path))
    families = (
        [row for row in rows if not standing.open[row]] for rows in standing.library.families
    )
    due = [rows for rows in families if len(rows) > 1 and not all(map(standing.is_checked, rows))]
    remarks = {}
    for number, rows in enumerate(sorted(due, key=conflicts, reverse=True), 1):
        heading = f"Set {number}: {len(rows)} images"
        heading += ", whose labels conflict" if conflicts(rows) else ""
        for row in rows:
            remarks[row] = Remark(
                split.get(standing.library.images[row].file_path, ""), None, heading
            )
    return [Group("", list(remarks), remarks)]


@lru_cache(1)
def _fates(_stamp: object) -> dict[str, str]:
    rows = _read(paths.SPLIT)
    return {r.file_path: f"{r.split}: {r.reason}" if r.reason else f"In {r.split}" for r in rows}


def unfamiliar(standing: Standing) -> list[Group]:
    scored = [each for table in paths.SCORED.values() for each in _read(table) if each.unfamiliar]
    answers = [answer for answer in _read(paths.PREDICTIONS) if answer.unfamiliar]
    found = (standing.library.row_of_path.get(answer.file_path) for answer in answers)
    open_rows = [row for row in found if row is not None and standing.open[row]]
    # A suggestion would mean little for these.
    unlabelled = {row: Remark() for row in open_rows if not standing.undrawn[row]}
    return [
        Group("Labelled", list(dict(_to_check(standing, scored)))),
        Group("Unlabelled", list(unlabelled), unlabelled),
    ]


def has_run() -> bool:
    return any(map(_read, TABLES))


def _to_check(standing: Standing, records: list[Any]) -> Iterator[tuple[int, Any]]:
    for record in records:
        row = standing.library.row_of_path.get(record.file_path)
        if row is None or not standing.labelled[row] or standing.is_checked(row):
            continue
        same_image = record.sha256 == standing.library.images[row].sha256
        if same_image and set(record.labels) == set(standing.labels(row)):
            yield row, record


def _read(table: Table[R]) -> list[R]:
    return _parsed(table, stamp(table.path))


@lru_cache(8)
def _parsed(table: Table[R], _stamp: object) -> list[R]:
    try:
        return table.read(Path())
    except FileNotFoundError:  # Not written yet, or deleted by a `dvc repro` that is under way.
        return []
    except (TypeError, ValueError, IndexError, StopIteration):  # An older release's, or edited.
        return []


VIEWS = {
    "suspects": suspects,
    "mistakes": held_out_mistakes,
    "test-mistakes": test_mistakes,
    "copies": copies,
    "unfamiliar": unfamiliar,
}
