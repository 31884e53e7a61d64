"""The lines of corrections.csv as text: their cells, their columns and the headers among them.

Each line stands alone. Rows pasted from a spreadsheet have tabs whatever the rest of the file has,
and a quote that is left open must not swallow the rows below it.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from scenepipe.core.sheets import unescape
from scenepipe.data.corrections.decisions import NO_MARKS, Mark
from scenepipe.data.user_tables import header_names

DELIMITERS = "\t;,"
SHA256_COLUMN, MARKS_COLUMN = "sha256", "review_marks"
HEADER = ("file_path", "label", SHA256_COLUMN, MARKS_COLUMN)
OTHER_LABEL_COLUMNS = ("labels", "class", "classname")
NEW_CLASS = "(new class)"  # In place of a path.
MARKS = {name.lower(): mark for name, mark in Mark.__members__.items()}
BARE_LIST = re.compile(r"(?<=,) *\[[^\[\]]*,[^\[\]]*\]")  # ["a", "b"], typed without CSV's quotes.
SHA256 = re.compile(r"[0-9a-fA-F]{64}")


class Columns(NamedTuple):
    path: int
    label: int
    width: int  # Without last columns of hashes and marks, which any row may have or lack.
    given: int | None = None  # In a row of label_issues.csv, the label that the image had.
    sha256: int | None = None  # These two, where a column of the user's follows them.
    marks: int | None = None


TYPED = Columns(0, 1, 2)  # file_path, label
PASTED = Columns(0, 2, 4, given=1)  # file_path, given, suggested, score


class Reading(NamedTuple):
    """A line cut at one delimiter, without empty cells at the end."""

    delimiter: str
    cells: list[str]


class Entry(NamedTuple):
    """What a row says, before it is matched to the images and the classes."""

    name: str
    label: str
    given: str
    sha256: str
    marks: Mark
    columns: Columns
    cells: list[str]  # Without a hash and marks at the end.


def readings(line: str) -> Iterator[Reading]:
    for delimiter in DELIMITERS:
        if delimiter in line or delimiter == ",":
            yield from _reading(line, delimiter)
    if BARE_LIST.search(line):
        quoted = BARE_LIST.sub(lambda found: '"' + found[0].replace('"', '""') + '"', line)
        yield from _reading(quoted, ",")


def _reading(line: str, delimiter: str) -> Iterator[Reading]:
    with suppress(csv.Error):  # A cell of over 128 KB, which is no path.
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        yield Reading(delimiter, _trimmed([cell.strip() for cell in cells]))


def is_blank(line: str) -> bool:
    return not line.strip(f'{DELIMITERS} "')


def as_header(cells: list[str]) -> Columns | None:
    if "path" not in "".join(cells).lower():  # Much quicker than the names, for a long file.
        return None
    names = header_names(cells)
    paths = [index for index, name in enumerate(names) if name in ("filepath", "path")]
    labels = [index for index, name in enumerate(names) if name in ("label", "suggested")]
    if not labels:  # As in our other tables.
        labels = [index for index, name in enumerate(names) if name in OTHER_LABEL_COLUMNS]
    if len(paths) != 1 or len(labels) != 1:
        return None
    ours = header_names([SHA256_COLUMN, MARKS_COLUMN])
    for last in reversed(ours):
        if names[-1] == last:
            names.pop()
    places = {name: index for index, name in enumerate(names)}
    given = places.get("given") if names[labels[0]] == "suggested" else None
    return Columns(paths[0], labels[0], len(names), given, *map(places.get, ours))


def lacks_column(header: list[str], name: str) -> bool:
    return header_names([name])[0] not in header_names(header)


def as_new_class(cells: list[str], header: Columns) -> str | None:
    for columns in (header, TYPED):
        if _at(cells, columns.path).lower() in (NEW_CLASS, NEW_CLASS.strip("()")):
            return unescape(_at(cells, columns.label) or cells[-1]) if len(cells) > 1 else None
    return None


def as_entry(cells: list[str], header: Columns) -> Entry | None:
    others = [cell for index, cell in enumerate(cells) if index != header.path]
    sha256 = next(filter(SHA256.fullmatch, others), "")
    marks = NO_MARKS
    if len(cells) > header.width and (last := _marks(cells[-1])):
        marks, cells = last, _trimmed(cells[:-1])
    if sha256 and cells[-1] == sha256:
        cells = _trimmed(cells[:-1])
    if not (columns := _columns(cells, header)):
        return None
    marks = marks or _marks(_at(cells, columns.marks)) or NO_MARKS
    name, label, given = cells[columns.path], cells[columns.label], _at(cells, columns.given)
    return Entry(name, label, given, sha256.lower(), marks, columns, cells)


def laid_out(cells: list[str], columns: Columns, sha256: str, marks: Mark) -> list[str]:
    """A row's own cells, with the hash and the marks where its header has them, or at the end."""
    row = cells + [""] * (columns.width - len(cells))
    for place, cell in ((columns.sha256, sha256), (columns.marks, marks_cell(marks))):
        if place is None:
            row.append(cell)
        else:
            row[place] = cell
    return _trimmed(row)


def marks_cell(marks: Mark) -> str:
    return " ".join(word for word, mark in MARKS.items() if mark in marks)


def _marks(cell: str) -> Mark | None:
    """None if a word is no mark."""
    marks = NO_MARKS
    for word in cell.lower().split():
        if word not in MARKS:
            return None
        marks |= MARKS[word]
    return marks


def _at(cells: list[str], place: int | None) -> str:
    return cells[place] if place is not None and place < len(cells) else ""


def _columns(cells: list[str], header: Columns) -> Columns | None:
    fits = max(header.path, header.label) < len(cells) <= header.width
    if fits and _marks(_at(cells, header.marks)) is not None:
        return header
    if len(cells) == PASTED.width and re.fullmatch(r"[\d.,]+", cells[-1]):
        return PASTED
    under_pasted_header = header._replace(given=PASTED.given) == PASTED
    return TYPED if len(cells) == TYPED.width and under_pasted_header else None


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells
