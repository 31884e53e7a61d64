"""Turns the rows of one table into the places of images, and checks each row."""

from dataclasses import dataclass, field
from typing import NamedTuple

from scenepipe.core.errors import ScenepipeError, bad_rows, some
from scenepipe.core.records import Labels, Skipped, SplitName
from scenepipe.data.labels.split_names import set_in_cell
from scenepipe.data.labels.tables.columns import Columns, LabelColumns
from scenepipe.data.labels.tables.separators import WHOLE, Division
from scenepipe.data.labels.tables.table import LabelTable
from scenepipe.data.labels.tables.values import (
    labels_of_column,
    labels_of_flags,
    odd_cells,
    ticked,
)
from scenepipe.data.names import composed


class Entry(NamedTuple):
    """What a table says about one image."""

    labels: Labels | None  # None if it says nothing, and empty if no label applies.
    split_name: SplitName | None
    group: str

    @property
    def lacks_a_label(self) -> bool:
        return not self.labels and self.split_name not in (SplitName.TEST, SplitName.UNLABELLED)


class Repeat(NamedTuple):
    """A row whose labels differ from those of an earlier row for its image."""

    typed: str
    path: str
    adds_a_label: bool  # Otherwise one of the two rows has none.


@dataclass
class Listing:
    columns: Columns
    label_columns: LabelColumns  # Empty for a mere list of images.
    group_column: str | None
    division: Division
    entries: dict[str, Entry] = field(default_factory=dict)
    missing: dict[int, str] = field(default_factory=dict)  # The typed paths, by line.
    problems: dict[int, str] = field(default_factory=dict)
    advice: str = ""  # For the problems.
    # What is wrong only if each image has one label, by line.
    several: dict[int, str] = field(default_factory=dict)  # The images' paths.
    repeats: dict[int, Repeat] = field(default_factory=dict)
    blank: dict[int, str] = field(default_factory=dict)  # The typed paths.
    # The images that a row names neither by their path nor by their whole name.
    loose: set[str] = field(default_factory=set)

    @property
    def table(self) -> LabelTable:
        return self.columns.table

    def classes(self) -> set[str]:
        return {name for entry in self.entries.values() for name in entry.labels or ()}

    def skipped(self) -> list[Skipped]:
        return [
            Skipped(typed, f"not there: named in line {line} of {self.table.path}")
            for line, typed in self.missing.items()
        ]

    def check(self, max_missing: float) -> None:
        """A download often lacks a few of the images that its table lists."""
        too_many = len(self.missing) > max_missing * len(self.table.cells)
        if self.problems or too_many:
            missing = {line: f"no file {typed}" for line, typed in self.missing.items()}
            lines = [f"line {n}: {text}" for n, text in sorted((missing | self.problems).items())]
            error = bad_rows(self.table.path, lines)
            if self.problems:
                raise ScenepipeError(f"{error}\n{self.advice}".strip())
            raise ScenepipeError(
                f"{error}\n{len(missing):,} of {len(self.table.cells):,} rows name no image. Add "
                "the images, or raise data.max_skipped to go on without them."
            )


def read_rows(
    columns: Columns, labels: LabelColumns, group: str | None, division: Division = WHOLE
) -> Listing:
    table, listing = columns.table, Listing(columns, labels, group, division)
    cells, matching = table.cells, table.matching
    groups = list(map(composed, cells[group].tolist())) if group else [""] * len(cells)
    entries = map(Entry, _labels(listing), _sets(listing), groups)
    _check_cells(listing)
    paths = cells[table.path_column].tolist()
    for line, typed, entry in zip(cells.index.tolist(), paths, entries, strict=True):
        if line in listing.problems:
            continue
        found = matching.find(typed, entry.split_name)
        if len(found) > 1:
            listing.problems[line] = f"{typed} could be {some(found, 3)}"
        elif not found:
            # A row that names a video, say, is about no image.
            is_other = matching.images.others.candidates(typed, matching.base)
            if (entry.labels or entry.lacks_a_label) and not is_other:
                listing.missing[line] = typed
        else:
            _add(listing, line, typed, found[0], entry)
            if found[0] != matching.base + typed and found[0].rpartition("/")[2] != typed:
                listing.loose.add(found[0])
    return listing


def _add(listing: Listing, line: int, typed: str, path: str, entry: Entry) -> None:
    before = listing.entries.setdefault(path, entry)
    if entry.labels and len(entry.labels) > 1:
        listing.several[line] = path
    if before is entry:
        if listing.label_columns and entry.lacks_a_label:
            listing.blank[line] = typed
    elif before[1:] != entry[1:]:
        listing.problems[line] = f"{typed} is listed before with other values (it is {path})"
    elif before.labels != entry.labels:
        old, new = before.labels or (), entry.labels or ()
        listing.entries[path] = entry._replace(labels=Labels(tuple(dict.fromkeys((*old, *new)))))
        listing.repeats[line] = Repeat(typed, path, adds_a_label=bool(old and new))


def _labels(listing: Listing) -> list[Labels | None]:
    cells, columns = listing.table.cells, listing.label_columns
    if len(columns) == 1:
        return labels_of_column(cells[columns[0]], listing.division.separators)
    return labels_of_flags(cells[list(columns)]) if columns else [None] * len(cells)


def _sets(listing: Listing) -> list[SplitName | None]:
    table, sets = listing.table, listing.columns.sets
    if not sets:
        return [table.split_name] * len(table.cells)
    column = table.cells[sets.name]
    if sets.ticked_set:
        other = SplitName.TEST if sets.ticked_set == SplitName.TRAIN else SplitName.TRAIN
        return [sets.ticked_set if tick else other for tick in ticked(column).tolist()]
    named = {value: set_in_cell(value) for value in column.unique()}
    for line, value in column[column.isin([v for v in named if not named[v]])].items():
        listing.problems[line] = f"the split {value} is not train, val, test or unlabelled"
    return [named[value] for value in column.tolist()]


def _check_cells(listing: Listing) -> None:
    table, problems = listing.table, listing.problems
    paths = table.cells[table.path_column]
    problems |= dict.fromkeys(paths.index[paths == ""], "the path is empty")
    for name in filter(None, (table.path_column, *listing.label_columns, listing.group_column)):
        column = table.cells[name]
        if broken := [value for value in column.unique() if "\n" in value]:
            problem = "a value runs over several lines; a quote above may not be closed"
            problems |= dict.fromkeys(column.index[column.isin(broken)], problem)
    for name in listing.label_columns if len(listing.label_columns) > 1 else ():
        for line, value in odd_cells(table.cells[name]).items():
            if table.matching.find(paths[line]):
                problems[line] = f"{name} is {value}, not 0 or 1"
    problem = "more cells than the header has; put quotes around the value"
    problems |= dict.fromkeys(table.overlong, problem)
