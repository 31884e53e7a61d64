"""The text, cells and header names of label tables and of corrections.csv.

It uses the csv module: importing pandas would slow the split stage.
"""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from scenepipe.core.errors import ScenepipeError

DELIMITERS = "\t;|,"  # Those that are rarest inside a value come first.


class Row(NamedTuple):
    line: int  # Counted from 1.
    cells: list[str]  # Trimmed, and without empty cells at the end.


def typed_text(data: bytes, file_name: str) -> str:
    try:
        text = data.decode("utf-8-sig")
        if "\0" not in text:
            return text
    except UnicodeDecodeError:
        pass
    raise ScenepipeError(f'{file_name} is not UTF-8 text. Save it as "CSV UTF-8".')


def header_names(cells: list[str]) -> list[str]:
    """Without case, spaces or punctuation, so that `File path` and `file_path` are one name."""
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def read_rows(text: str, delimiter: str, file_name: str) -> Iterator[Row]:
    """Every row that is not blank. A space as the delimiter stands for any run of spaces."""
    lines = io.StringIO(text, newline=None).readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                # Only a strict reader tells a cell of several lines from a quote left open.
                own = lines[done : reader.line_num]
                list(csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=True))
            elif cells and "\t" in cells[0].strip():
                # A row pasted from a spreadsheet has tabs, whatever the rest of the file has.
                cells = split_line(lines[done], "\t")
            if cells := _trimmed_cells(cells):
                yield Row(done + 1, cells)
            done = reader.line_num
    except csv.Error:
        raise ScenepipeError(f"{file_name}, line {done + 1}: a quote is not closed.") from None


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return _trimmed_cells(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:  # A cell of over 128 KB, which is no name or label.
        return []


def _trimmed_cells(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells
