"""Files of typed records. They use the csv module: importing pandas would slow the short stages."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from types import UnionType
from typing import IO, TYPE_CHECKING, Any, get_args, get_origin

from scenepipe.core.files import TEXT, read_json, replacing, write_json, write_rows
from scenepipe.core.records import NO_LABELS, Labels, one_label
from scenepipe.core.sheets import BYTE_ORDER_MARK, unescape, write_marked

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# For the records that have these fields.
FIELD_OF_COLUMN = {
    **dict.fromkeys(["class_name", "actual", "given"], "labels"),
    **dict.fromkeys(["predicted", "suggested"], "answer"),
}
EMPTY_LIST = "[]"


@dataclass(frozen=True)
class Table[R: DataclassInstance]:
    """A CSV file with a record in each row. A field without a column takes its default."""

    path: Path
    record: type[R]
    columns: tuple[str, ...]
    for_people: bool = False  # Written for a spreadsheet: see sheets.py.

    def read(self, root: Path) -> list[R]:
        with (root / self.path).open(**TEXT) as file:
            return list(self._records(file))

    def parse(self, data: bytes) -> list[R]:
        return list(self._records(io.TextIOWrapper(io.BytesIO(data), **TEXT)))

    def write(self, root: Path, records: Iterable[R], **derived: Callable[[R], object]) -> None:
        """`derived` computes the columns that are no field of the record."""
        types = self._types()

        def cell_of(column: str) -> Callable[[R], object]:
            if column in derived:
                return derived[column]
            name = self._field(column)
            spelt = labels_cell if self.for_people else _labels_or_blank
            to_cell = spelt if types[name] is Labels else _cell
            return lambda record: to_cell(getattr(record, name))

        cells = [cell_of(column) for column in self.columns]
        rows = ([cell(record) for cell in cells] for record in records)
        with replacing(root / self.path, "w") as file:
            if self.for_people:
                write_marked(file, self.columns, rows)
            else:
                write_rows(file, [self.columns])
                write_rows(file, rows)

    def _types(self) -> Mapping[str, Any]:
        return {field.name: field.type for field in fields(self.record)}

    def _field(self, column: str) -> str:
        return column if column in self._types() else FIELD_OF_COLUMN.get(column, column)

    def _records(self, file: IO[str]) -> Iterator[R]:
        rows, types = csv.reader(file), self._types()
        header = [column.removeprefix(BYTE_ORDER_MARK) for column in next(rows)]
        readers = [
            (position, name, _parser(types[name]))
            for position, column in enumerate(header)
            if column in self.columns and (name := self._field(column)) in types
        ]
        exact = unescape if self.for_people else str
        for row in rows:
            yield self.record(**{name: parse(exact(row[at])) for at, name, parse in readers})


@dataclass(frozen=True)
class Document[R: DataclassInstance]:
    """A JSON file that holds one record."""

    path: Path
    record: type[R]

    def read(self, root: Path) -> R:
        return self.record(**read_json(root / self.path))

    def write(self, root: Path, record: R) -> None:
        write_json(root / self.path, asdict(record))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return "" if value is None else value


def _parser(kind: Any) -> Callable[[str], Any]:
    """Text stays text, so classes called `NA` or `001` keep their names."""
    if kind is Labels:
        return parse_labels
    if kind is bool:
        return "true".__eq__
    if get_origin(kind) is tuple:
        item = get_args(kind)[0]
        return lambda cell: tuple(map(item, cell.split()))
    if isinstance(kind, UnionType):
        present = _parser(get_args(kind)[0])
        return lambda cell: present(cell) if cell else None
    return kind


def labels_cell(labels: Any) -> str:
    """One label stands as itself, and several or none as a JSON list."""
    if len(labels) == 1 and parse_labels(labels[0]) == tuple(labels):
        return labels[0]
    return json.dumps(labels, ensure_ascii=False)


def _labels_or_blank(labels: Any) -> str:
    return labels_cell(labels) if labels else ""


def parse_labels(cell: str) -> Labels:
    if cell.startswith('["') or cell == EMPTY_LIST:
        with suppress(ValueError):
            return Labels(tuple(json.loads(cell)))
    return one_label(cell) if cell else NO_LABELS


JOINER = "\u2060"  # It is invisible, so the plots show each name as it is.
# `</script` ends the script and `<!--` hides its end. DVC deletes `{refresh_tag}` from the finished
# page, which could join either. A name that already has joiners there gets one more.
_BEFORE_DANGER = f"(?={JOINER}*(?:/script|!--|refresh_tag}}))"
_defused = partial(re.compile(f"([<{{]){_BEFORE_DANGER}", re.I).sub, rf"\1{JOINER}")
_restored = partial(re.compile(f"([<{{]){JOINER}{_BEFORE_DANGER}", re.I).sub, r"\1")


class PlottedTable[R: DataclassInstance](Table[R]):
    """A table that `dvc plots` copies, unescaped, into a script that no text may end."""

    def write(self, root: Path, records: Iterable[R], **derived: Callable[[R], object]) -> None:
        super().write(root, (self._with_text(record, _defused) for record in records), **derived)

    def _records(self, file: IO[str]) -> Iterator[R]:
        return (self._with_text(record, _restored) for record in super()._records(file))

    def _with_text(self, record: R, change: Callable[[str], str]) -> R:
        values = {column: getattr(record, column) for column in self.columns}
        texts = {column: change(text) for column, text in values.items() if isinstance(text, str)}
        return replace(record, **texts)
