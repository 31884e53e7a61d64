"""Turns a file into cells, without yet knowing what its columns mean."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import pandas as pd

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.user_tables import read_cells

T = TypeVar("T")
Hits = Callable[[list[str]], int]  # How many of some cells name images.
DELIMITERS = "\t;|, "  # Those that are rarest inside a value come first.
TOP = 20  # The header is among this many rows.


def sample(items: Sequence[T], size: int = 1000) -> list[T]:
    """The first few, and others from all over: a download may hold only a part of the images."""
    return [*items[:TOP], *items[TOP :: 1 + len(items) // size]]


def outer(columns: Sequence[T]) -> list[T]:
    """Where an image's name can be. Searching a thousand columns of numbers would take minutes."""
    return [*columns[:40], *columns[40:][-10:]]


def is_json(text: str) -> bool:
    return bool(re.match(r'\s*(?:\[\s*)?\{\s*"', text))


def delimited_cells(text: str, file_name: str, hits: Hits) -> pd.DataFrame | None:
    """The rows that are not blank, by line number. None if no column names images."""
    lines = [line.strip(" ") for line in sample(text.splitlines()) if line.strip()]
    splits = {delimiter: [_split(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    columns = {d: [hits(list(cells)) for cells in _columns(rows)] for d, rows in splits.items()}
    best = max(max(counts, default=0) for counts in columns.values())
    fitting = [d for d, counts in columns.items() if best and max(counts) >= 0.8 * best]
    widths = {delimiter: Counter(map(len, splits[delimiter])) for delimiter in fitting}
    dividing = [d for d in fitting if widths[d][1] < len(lines) / 2]
    if dividing[:1] == [" "] and _is_ragged(splits[" "], hits):
        cells = _two_columns(text, hits)
    elif fitting:
        cells = read_cells(text, (dividing or fitting)[0], file_name)
    elif hits([line.rpartition(" ")[0].strip() for line in lines]):
        cells = _two_columns(text, hits)
    else:
        return None
    suspects = cells[cells[0] == ""]
    return cells.drop(suspects.index[(suspects == "").all(axis="columns")])


def _split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _columns(rows: list[list[str]]) -> list[tuple[str, ...]]:
    return list(zip_longest(*map(outer, rows), fillvalue=""))


def _is_ragged(rows: list[list[str]], hits: Hits) -> bool:
    """Spaces inside labels or names give the rows of images different lengths."""
    return len({len(row) for row in rows if len(row) > 1 and hits(outer(row))}) > 1


def _two_columns(text: str, hits: Hits) -> pd.DataFrame:
    """Cut each line at its first or its last space, whichever leaves more images' names whole."""
    lines = pd.Series(text.splitlines(), dtype=str).str.strip()
    lines.index += 1
    cuts = [cut(n=1, expand=True).fillna("") for cut in (lines.str.split, lines.str.rsplit)]
    return max(cuts, key=lambda cut: max(hits(sample(cut[column].tolist())) for column in cut))


def json_cells(text: str, file_name: str) -> pd.DataFrame:
    """A row for each record of JSON Lines or a JSON list, or each Label Studio annotation."""
    try:
        if re.match(r"\s*\{.*\}\s*[\r\n]\s*\{", text):
            records = [_loads(line) for line in re.split(r"[\r\n]", text) if line.strip()]
        else:
            records = _records(_loads(text))
        cells = pd.DataFrame([_flat(row) for row in _annotations(records)], dtype=object)
    except (ValueError, RecursionError) as error:
        raise ScenepipeError(f"{file_name} is not valid JSON ({error}).") from None
    except (AttributeError, KeyError, TypeError):
        raise ScenepipeError(f"{file_name} is JSON, but not a list of records.") from None
    cells.index += 1
    return cells.fillna("")


def _loads(text: str) -> Any:
    # pandas' own JSON reader would turn the class 1 into 1.0 where a record lacks a label.
    return json.loads(text, parse_int=str, parse_float=str)


def _records(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [{"path": path, "label": label} for path, label in value.items()]


def _flat(record: dict[str, Any]) -> dict[str, str]:
    return {str(key): _cell(value) for key, value in record.items()}


def _annotations(records: list[Any]) -> list[Any]:
    """Label Studio's tasks as plain records. To choose nothing is an answer too."""
    if not all(isinstance(each.get("data"), dict) and "annotations" in each for each in records):
        return records
    answers = [
        [_choices(each["result"]) for each in task["annotations"] if not each.get("was_cancelled")]
        for task in records
    ]
    nothing: dict[str, list[str]] = {name: [] for own in answers for each in own for name in each}
    rows = []
    for task, own in zip(records, answers, strict=True):
        rows += [task["data"] | (each or nothing) for each in own] or [task["data"]]
    return rows


def _choices(results: list[dict[str, Any]]) -> dict[str, list[str]]:
    """What was chosen in a Label Studio annotation, under the name of each question."""
    chosen: dict[str, list[str]] = {}
    for result in results:
        if choices := result.get("value", {}).get("choices"):
            chosen.setdefault(result.get("from_name", "result"), []).extend(choices)
    return {question: sorted(set(choices)) for question, choices in chosen.items()}


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
