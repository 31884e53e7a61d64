"""Assigns pictures to train, validation and test, so that nothing leaks between them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated

from pydantic import Field

from scenepipe.data.clusters import cluster_ids
from scenepipe.errors import ScenepipeError, some
from scenepipe.files import Row
from scenepipe.params import Section

COLUMNS = ("file_path", "class_name", "split", "sha256", "copy_id", "reason", "corrected_in")
Unit = list[Row]  # Pictures that must stay on one side: copies, and members of a group.


class SplitParams(Section):
    seed: Annotated[int, Field(ge=0)]
    validation: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(gt=0, lt=1)]


def split_pictures(
    annotations: list[Row], params: SplitParams, corrections: Mapping[str, str | None]
) -> list[Row]:
    rows = [
        row | {"split": row["supplied_split"], "reason": "", "corrected_in": ""}
        for row in sorted(annotations, key=lambda row: row["file_path"])
    ]
    supplied = {row["split"] for row in rows}
    shares = {"test": params.test, "validation": params.validation}
    units = _units(rows)
    for unit in units:
        _exclude_leaks(unit)
    free = [[row for row in unit if row["split"] == "train"] for unit in units]
    _cut(
        sorted(filter(None, free), key=lambda unit: _rank(unit, params.seed)),
        {name: share for name, share in shares.items() if name not in supplied},
    )
    # Corrections come after the cut, so that fixing a training label leaves the test set alone.
    _correct(rows, corrections)
    _exclude_conflicts(rows)
    _check(rows)
    return rows


def _units(rows: list[Row]) -> list[Unit]:
    first: dict[tuple[str, str], int] = {}
    links = [
        (first.setdefault((column, row[column]), index), index)
        for index, row in enumerate(rows)
        for column in ("copy_id", "group")
        if row[column]
    ]
    units = defaultdict(list)
    for row, root in zip(rows, cluster_ids(len(rows), links), strict=True):
        units[root].append(row)
    return list(units.values())


def _rank(unit: Unit, seed: int) -> str:
    """A unit ranks with its last member, so a new copy can only move it away from the test set."""
    keys = {row["group"] or row["sha256"] for row in unit}
    return max(hashlib.sha256(f"{seed}/{key}".encode()).hexdigest() for key in keys)


def _exclude(row: Row, reason: str) -> None:
    row.update(split="excluded", reason=reason)


def _exclude_leaks(unit: Unit) -> None:
    """Where supplied sets share a unit, test keeps its pictures, and then validation."""
    for side in ("test", "validation"):
        if kept := {row["copy_id"]: row["file_path"] for row in unit if row["split"] == side}:
            for row in unit:
                if row["split"] == side:
                    continue
                if twin := kept.get(row["copy_id"]):
                    _exclude(row, f"duplicate of the {side} picture {twin}")
                else:
                    _exclude(row, f"same group as the {side} picture {next(iter(kept.values()))}")
            return


def _cut(ranked: list[Unit], shares: dict[str, float]) -> None:
    """Fill each set in turn from the front of every class's ranking. Training gets the rest."""
    for position, (name, share) in enumerate(shares.items()):
        counts = [Counter(row["class_name"] for row in unit) for unit in ranked]
        sizes = Counter(row["class_name"] for unit in ranked for row in unit)
        wanted = {label: max(1, round(share * size)) for label, size in sizes.items()}
        units_left = Counter(label for count in counts for label in count)
        reserve = len(shares) - position  # One unit for training and for each set still to cut.
        rest = []
        for unit, count in zip(ranked, counts, strict=True):
            useful = sum(number for label, number in count.items() if wanted[label] > 0)
            if 2 * useful > len(unit) and all(units_left[label] > reserve for label in count):
                for row in unit:
                    row["split"] = name
                    wanted[row["class_name"]] -= 1
                units_left.subtract(count.keys())
            else:
                rest.append(unit)
        ranked = rest


def _correct(rows: list[Row], corrections: Mapping[str, str | None]) -> None:
    for row in rows:
        label = corrections.get(row["file_path"], row["class_name"])
        if label == row["class_name"]:
            continue
        row["corrected_in"] = row["split"]
        if label is None:
            _exclude(row, "excluded in corrections.csv")
        else:
            row["class_name"] = label


def _exclude_conflicts(rows: list[Row]) -> None:
    active = [row for row in rows if not row["reason"].startswith("excluded")]
    labels = defaultdict(set)
    for row in active:
        labels[row["copy_id"]].add(row["class_name"])
    for row in active:
        if len(found := labels[row["copy_id"]]) > 1:
            conflict = f"copies have different labels: {', '.join(sorted(found))}"
            if row["split"] == "excluded":
                row["reason"] += f"; {conflict}"
            elif row["supplied_split"] == "test":
                row["reason"] = conflict
            else:
                _exclude(row, conflict)


def _classes(rows: Iterable[Row], *splits: str) -> set[str]:
    return {row["class_name"] for row in rows if row["split"] in splits}


def _check(rows: list[Row]) -> None:
    trained = _classes(rows, "train")
    lost = _classes(rows, "validation", "test") - trained
    if lost or len(trained) < 2:
        lost = lost or _classes(rows, "excluded") - trained
        examples = [
            f"{row['file_path']}: {row['reason']}"
            for row in rows
            if row["split"] == "excluded" and row["class_name"] in lost
        ]
        raise ScenepipeError(
            f"No training picture is left for {some(sorted(lost)) or 'a second class'}. Add "
            f"pictures that no other set or class has, or check corrections.csv.\n  "
            + some(examples, 3, "\n  ")
        )
    for name in ("test", "validation"):
        if not _classes(rows, name):
            raise ScenepipeError(
                f"There are too few pictures for a {name} set. A class needs at least three "
                "different pictures, from three groups if there is a group column."
            )


def split_notices(rows: list[Row]) -> list[str]:
    notices = []
    trained = _classes(rows, "train")
    if alone := sorted(trained - _classes(rows, "validation", "test")):
        notices.append(
            f"All pictures of these classes go to training, so no score covers them: {some(alone)}."
        )
    if lost := sorted(_classes(rows, "excluded") - trained):
        notices.append(f"Every picture of these classes is excluded: {some(lost)}.")
    for words, sentence in (
        ("duplicate of", "Leakage removed: copies of test or validation pictures are excluded"),
        ("same group", "Leakage removed: pictures of test or validation groups are excluded"),
        ("copies have", "Identical pictures with different labels are kept out of training"),
    ):
        if count := sum(words in row["reason"] for row in rows):
            notices.append(f"{sentence} ({count:,}).")
    return notices
