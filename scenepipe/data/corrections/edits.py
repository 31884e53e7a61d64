"""Edits the text of corrections.csv. Every line that an edit does not concern stays as it is."""

import csv
import io
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from scenepipe.core.errors import printable
from scenepipe.core.sheets import escape
from scenepipe.data.corrections.decisions import NO_MARKS, Decision, Mark
from scenepipe.data.corrections.lines import (
    HEADER,
    MARKS_COLUMN,
    NEW_CLASS,
    SHA256_COLUMN,
    TYPED,
    Reading,
    as_header,
    lacks_column,
    laid_out,
)
from scenepipe.data.corrections.sheet import Header, Sheet

NO_HEADER = Header(0, Reading(",", []), TYPED)


class Place(NamedTuple):
    """A line, and the cells in it that are worth keeping, such as a note of the user's."""

    line: int
    cells: list[str]


class Draft:
    """A sheet while it is edited. An edit costs the same however long the file is."""

    def __init__(self, sheet: Sheet) -> None:
        self.vocabulary = sheet.vocabulary
        self.decisions = {decision.file_path: decision for decision in sheet.decisions}
        self._ending = "\r\n" if "\r\n" in sheet.text else "\n"
        self._lines = dict(enumerate(sheet.text.splitlines(), 1))
        self._new_lines = count(len(self._lines) + 1)
        self._headers = list(sheet.headers)
        self._declared = dict(sheet.declared)
        self._rows = sheet.rows
        self._places: dict[str, list[Place]] = {}
        for row in sheet.rows:
            if row.decision:
                under_its_header = row.entry.columns == self._header_of(row.line).columns
                place = Place(row.line, row.entry.cells if under_its_header else [])
                self._places.setdefault(row.decision.file_path, []).append(place)
        if not self._lines:
            line = next(self._new_lines)
            self._lines[line] = ",".join(HEADER)
            self._headers.append(Header(line, Reading(",", list(HEADER)), TYPED))

    def text(self) -> str:
        return self._ending.join([*self._lines.values(), ""])

    def put(self, decisions: list[Decision]) -> None:
        """Each takes the place of its image's rows, or comes at the end."""
        for name in (name for decision in decisions for name in decision.labels or ()):
            self.vocabulary.add(name)
        self._declare_classes()
        self._name_column(SHA256_COLUMN)
        if any(decision.marks for decision in decisions):
            self._name_column(MARKS_COLUMN)
        for decision in decisions:
            path = decision.file_path
            place, *others = self._places.get(path) or [Place(next(self._new_lines), [])]
            for other in others:
                del self._lines[other.line]
            label = self.vocabulary.cell(decision.labels)
            self._write(place, path_cell(decision), label, decision.sha256, decision.marks)
            self._places[path], self.decisions[path] = [place], decision

    def remove(self, path: str) -> None:
        self._declare_classes()
        del self.decisions[path]
        for place in self._places.pop(path):
            del self._lines[place.line]

    def drop_unused(self, classes: list[str]) -> None:
        for name in filter(self._declared.__contains__, classes):
            if not any(name in (decision.labels or ()) for decision in self.decisions.values()):
                del self._lines[self._declared.pop(name)]
                self.vocabulary.drop(name)

    def tie(self, hashes: dict[int, str]) -> None:
        """A sha256 in each of these lines."""
        self._name_column(SHA256_COLUMN)
        for row in self._rows:
            if row.line in hashes:
                entry, columns = row.entry, self._header_of(row.line).columns
                if entry.columns.width > columns.width or entry.columns.label != columns.label:
                    columns = entry.columns
                cells = laid_out(entry.cells, columns, hashes[row.line], entry.marks)
                self._lines[row.line] = _joined(cells, row.reading.delimiter)

    def _write(self, place: Place, path: str, label: str, sha256: str, marks: Mark) -> None:
        header = self._header_of(place.line)
        columns = header.columns
        cells = place.cells + [""] * (columns.width - len(place.cells))
        cells[columns.path], cells[columns.label] = escape(path), escape(label)
        if columns.given is not None:
            cells[columns.given] = ""  # It could be taken for an edit that overrules the label.
        row = laid_out(cells, columns, sha256, marks)
        self._lines[place.line] = _joined(row, header.reading.delimiter)

    def _declare_classes(self) -> None:
        """Also those that rows only imply, so that no edit takes one away from another row."""
        for name in self.vocabulary.added:
            if name not in self._declared:
                line = self._declared[name] = next(self._new_lines)
                self._write(Place(line, []), NEW_CLASS, name, "", NO_MARKS)

    def _name_column(self, name: str) -> None:
        for index, header in enumerate(self._headers):
            if lacks_column(header.reading.cells, name):
                reading = header.reading._replace(cells=[*header.reading.cells, name])
                columns = as_header(reading.cells) or header.columns
                self._headers[index] = replace(header, reading=reading, columns=columns)
                self._lines[header.line] = _joined(reading.cells, reading.delimiter)

    def _header_of(self, line: int) -> Header:
        return next((each for each in reversed(self._headers) if each.line < line), NO_HEADER)


def path_cell(decision: Decision) -> str:
    """A name that cannot be typed is spelt out. The sha256 still finds its image."""
    return " ".join(printable(decision.file_path).splitlines())


def _joined(cells: list[str], delimiter: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="").writerow(cells)
    return line.getvalue()
