"""CSV files that people open in a spreadsheet, or save from one."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from scenepipe.errors import ScenepipeError
from scenepipe.files import TEXT, replacing, write_rows

# A name that already starts with apostrophes gets one more, so that escaping can be undone.
FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@＝＋－＠])")  # noqa: RUF001


def escape(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def write_escaped(file: IO[str], header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = chain([header], rows)
    write_rows(file, ([escape(c) if isinstance(c, str) else c for c in row] for row in table))


def write_sheet(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    with replacing(path, "w") as file:
        write_escaped(file, header, rows)


def read_sheet(path: Path) -> Iterator[list[str]]:
    """The rows of a file from `write_sheet`, exact again and without the header."""
    with path.open(**TEXT) as file:
        rows = csv.reader(file)
        next(rows)
        yield from ([unescape(cell) for cell in row] for row in rows)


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


def typed_rows(text: str, delimiter: str, file_name: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and trimmed cells of the rows that are not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise ScenepipeError(f"{file_name}, line {reader.line_num}: {error}.") from None
