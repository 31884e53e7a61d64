"""Reads the labels in a table's cells: one name, a list, or 0/1 columns.

A row's labels are None where it says nothing, and empty where it says that none applies.
"""

import ast
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from scenepipe.core.records import NO_LABELS, Labels, SplitName
from scenepipe.data.labels.split_names import set_named
from scenepipe.data.labels.tables.separators import parts

FRACTION_OF_ZEROS = r"(?:[.,]0*)?(?:e[-+]?0+)?"  # As in 1.0 and in NumPy's 1.000e+00.
YES = re.compile(rf"1{FRACTION_OF_ZEROS}|true|yes|y|x", re.IGNORECASE)
ANSWER = re.compile(rf"{YES.pattern}|(?:0|-1){FRACTION_OF_ZEROS}|false|no|n|", re.IGNORECASE)
MAX_SPELLINGS = 12  # Of yes and no, with the slips, in one column.
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
BIT = re.compile(r"[01](?:\.0*)?")
QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
# As JSON, Python or NumPy writes it, also inside Label Studio's {"choices": ...}.
WRITTEN_LIST = re.compile(r'\{"choices": *\[(.*)\]\}|\[(.*)\]|[({](\s*["\'].*)[)}]')


def odd_cells(column: pd.Series) -> pd.Series:
    """Those that mean neither yes nor no."""
    return column[column.isin([value for value in column.unique() if not ANSWER.fullmatch(value)])]


def is_flag(column: pd.Series, values: list[str]) -> bool:
    """A row of totals, or one slip, leaves it a column of 0 and 1. `values` are those it has."""
    if len(values) > MAX_SPELLINGS:
        return False
    is_clean = all(map(ANSWER.fullmatch, values))
    return is_clean or len(odd_cells(column)) <= min(2, len(column) // 10)


def ticked(column: pd.Series) -> pd.Series:
    return column.isin([value for value in column.unique() if YES.fullmatch(value)])


def labels_of_flags(cells: pd.DataFrame) -> list[Labels | None]:
    """A blank row says nothing, unless the table writes no zeros at all."""
    names: list[list[str]] = [[] for _ in range(len(cells))]
    filled, marked = np.zeros((2, len(cells)), np.bool_)
    writes_zeros = False
    for name in cells:
        ticks, written = ticked(cells[name]).to_numpy(), ~cells[name].isin([""]).to_numpy()
        filled |= written
        writes_zeros |= bool((written & ~ticks).any())
        if set_named(name) == SplitName.UNLABELLED:  # Roboflow's column.
            marked |= ticks
        else:
            for row in np.flatnonzero(ticks).tolist():
                names[row].append(name)
    silent = (marked | (writes_zeros & ~filled)).tolist()
    rows = zip(names, silent, strict=True)
    return [Labels(tuple(row)) if row or not is_silent else None for row, is_silent in rows]


def labels_of_column(column: pd.Series, separators: str) -> list[Labels | None]:
    """A blank cell says nothing where lists are written out, since those have `[]` for no label."""
    values = different(column)
    written = written_lists(values)
    lists = written or {value: parts(value, separators) for value in values}
    if _are_vectors(list(lists.values())):
        lists = {value: _positions(vector) for value, vector in lists.items()}
    labels: dict[str, Labels | None] = {
        value: Labels(tuple(dict.fromkeys(lists.get(value, [value])))) for value in values
    }
    labels[""] = None if written else NO_LABELS
    return [labels[value] for value in column.tolist()]


def different(column: pd.Series) -> list[str]:
    return [value for value in column.unique() if value]


def written_lists(values: list[str]) -> dict[str, list[str]]:
    """The items of the values in brackets. `[unknown]` among plain names is one of the names."""
    insides = {
        value: match[match.lastindex or 0]
        for value in values
        if (match := WRITTEN_LIST.fullmatch(value))
    }
    lists = {}
    for value, inside in insides.items():
        if not QUOTED.sub("", inside).strip(", "):
            with suppress(ValueError, SyntaxError):
                items = (ast.literal_eval(item).strip() for item in QUOTED.findall(inside))
                lists[value] = list(filter(None, items))
        elif all(map(NUMBER.fullmatch, numbers := parts(inside, ", "))):
            lists[value] = numbers
        elif len(insides) == len(values):
            lists[value] = parts(inside, ",")
    return lists


def _are_vectors(lists: list[list[str]]) -> bool:
    """Whether each cell is a whole row of 0/1 columns, as `[0, 1, 1]` is."""
    lengths = set(map(len, lists))
    if len(lengths) != 1 or min(lengths) < 2:
        return False
    return all(BIT.fullmatch(item) for row in lists for item in row)


def _positions(vector: list[str]) -> list[str]:
    return [str(position) for position, item in enumerate(vector) if item.startswith("1")]
