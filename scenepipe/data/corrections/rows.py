"""The lines of corrections.csv: which cell is the path, the label, the hash and the marks.

Each line stands alone. Rows pasted from label_issues.csv or a spreadsheet have their own columns
and delimiter, and a quote that is left open must not swallow the rows below it.
"""

import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from scenepipe.data.corrections.classes import SHA256
from scenepipe.data.corrections.decisions import Mark
from scenepipe.data.user_tables import header_names, split_line

Columns = tuple[str, ...]  # The role of each cell, and "" for a column of the user's.
TYPED: Columns = ("file_path", "label")
PASTED: Columns = ("file_path", "given", "label", "score")  # From label_issues.csv.
# Any row may end in these, whatever its header. The last repeats a label that can be a test's,
# so that the file alone shows when that label has been edited by hand.
OURS: Columns = ("sha256", "review_marks", "saved_label")

MARKS = {name.lower(): mark for name, mark in Mark.__members__.items()}
BARE_LIST = re.compile(r"(?<=,) *\[[^\[\]]*,[^\[\]]*\]")  # ["a", "b"], typed without CSV's quotes.


class Row(NamedTuple):
    delimiter: str
    columns: Columns
    cells: list[str]

    def get(self, column: str) -> str:
        position = self.columns.index(column) if column in self.columns else len(self.cells)
        return self.cells[position] if position < len(self.cells) else ""

    @property
    def sha256(self) -> str:
        """Under any header: a hash can be nothing else."""
        name = self.get("file_path")
        hashes = (cell for cell in self.cells if cell != name and SHA256.fullmatch(cell))
        return next(hashes, "").lower()

    @property
    def marks(self) -> Mark:
        words = set(self.get("review_marks").lower().split())
        if self.get("saved_label") not in ("", self.get("label")):
            words.add("changed")
        return Mark(sum(MARKS[word].value for word in words))

    def with_cells(self, **values: str) -> Row:
        """A column that it lacks comes last."""
        columns = (*self.columns, *(name for name in values if name not in self.columns))
        cells = self.cells + [""] * (len(columns) - len(self.cells))
        for name, value in values.items():
            cells[columns.index(name)] = value
        while not cells[-1]:
            cells.pop()
        return Row(self.delimiter, columns, cells)

    def notes_for(self, header: Row) -> list[str]:
        """Only the cells in the user's own columns, for a row that replaces this one."""
        columns = zip(self.cells, self.columns, header.columns, strict=False)
        return ["" if role or new_role else cell for cell, role, new_role in columns]

    def line(self) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, lineterminator="").writerow(self.cells)
        return text.getvalue()


DEFAULT_HEADER = Row(",", TYPED, list(TYPED))


def marks_cell(marks: Mark) -> str:
    return " ".join(word for word, mark in MARKS.items() if mark in marks)


def as_header(line: str) -> Row | None:
    if "path" not in line.lower():  # Much quicker than the names, for a long file.
        return None
    for delimiter, cells in ways_to_split(line):
        names = header_names(cells)
        label = {"label", "suggested"} & {*names} or {"labels", "class", "classname"}
        roles = dict.fromkeys(label, "label") | {"filepath": "file_path", "path": "file_path"}
        roles |= {name.replace("_", ""): name for name in OURS}
        if "suggested" in label:
            roles["given"] = "given"
        columns = tuple(roles.get(name, "") for name in names)
        if columns.count("file_path") == columns.count("label") == 1:
            return Row(delimiter, columns, cells)
    return None


def as_rows(line: str, header: Row) -> Iterator[Row]:
    """Each way to read a line, the likeliest first."""
    for delimiter, cells in ways_to_split(line):
        rows = (Row(delimiter, columns, cells) for columns in _layouts(header.columns))
        yield from filter(_fits, rows)


def ways_to_split(line: str) -> Iterator[tuple[str, list[str]]]:
    for delimiter in "\t;,":
        if delimiter in line or delimiter == ",":
            yield delimiter, split_line(line, delimiter)
    if BARE_LIST.search(line):
        quoted = BARE_LIST.sub(lambda found: '"' + found[0].replace('"', '""') + '"', line)
        yield ",", split_line(quoted, ",")


@cache
def _layouts(header: Columns) -> list[Columns]:
    own = header
    while own[-1] in OURS:
        own = own[:-1]
    layouts = [
        (*start, *(name for name in end if name not in start))
        for start in (header, own, PASTED, (*PASTED, "sha256", "suspect"), TYPED)
        for end in (OURS, ("review_marks", "sha256"))
    ]
    return list(dict.fromkeys(layouts))


def _fits(row: Row) -> bool:
    label, sha256 = row.get("label"), row.get("sha256")
    return bool(
        len(row.cells) <= len(row.columns)
        and label
        and not SHA256.fullmatch(label)
        and (not sha256 or SHA256.fullmatch(sha256))
        and set(row.get("review_marks").lower().split()) <= MARKS.keys()
        and ("score" not in row.columns or re.fullmatch(r"[\d.,]+(e-\d+)?", row.get("score"), re.I))
    )
