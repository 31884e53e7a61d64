"""Works out which columns of a table hold the labels, the sets and the groups."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import SplitName
from scenepipe.data.labels.split_names import set_in_cell, set_named, words
from scenepipe.data.labels.tables import headers
from scenepipe.data.labels.tables.parsing import sample
from scenepipe.data.labels.tables.separators import surely_lists
from scenepipe.data.labels.tables.table import LabelTable
from scenepipe.data.labels.tables.values import NUMBER, is_flag, ticked, written_lists
from scenepipe.data.params import AUTO, NONE
from scenepipe.data.user_tables import header_names

LabelColumns = tuple[str, ...]  # One column of names, or several of 0 and 1.
MIN_GROUPS = 5  # Fewer values in a column such as camera_id would leave no useful split.
MAX_GRADES = 20  # More different fractions than this are measurements.


class SplitColumn(NamedTuple):
    name: str
    ticked_set: SplitName | None = None  # For a true/false column such as is_valid.


@dataclass(eq=False)
class Columns:
    table: LabelTable

    @cached_property
    def _values(self) -> dict[str, list[str]]:
        """The different values of each column beside the path."""
        cells = self.table.cells.drop(columns=self.table.path_column)
        return {name: [value for value in cells[name].unique() if value] for name in cells}

    @cached_property
    def sets(self) -> SplitColumn | None:
        if named := headers.called(self._values, headers.SPLIT):
            return SplitColumn(named[0])
        for name in headers.called(self._values, headers.MAYBE_SPLIT):
            column = self.table.cells[name]
            known = [value for value in column.unique() if not value or set_in_cell(value)]
            if column.isin(known).mean() >= 0.5:
                return SplitColumn(name)
        for name, values in self._values.items():
            if (
                values
                and all(map(set_named, values))
                and not headers.is_called(name, headers.LABEL)
            ):
                return SplitColumn(name)
        for name in self._flags:
            split_name = set_named(re.sub(r"^(?:is|in|for)|images?$", "", header_names([name])[0]))
            # Among 0/1 columns, `train` is a class like `bus`, and `Unlabeled` is Roboflow's.
            is_class = set_named(name) and len(self._flags) > 1 and self._one_hot(self._flags)
            if (
                split_name
                and split_name != SplitName.UNLABELLED
                and not is_class
                and name.lower() != "train"
            ):
                return SplitColumn(name, split_name)
        return None

    @cached_property
    def _flags(self) -> list[str]:
        return [
            name
            for name, values in self._values.items()
            if values and is_flag(self.table.cells[name], values)
        ]

    @cached_property
    def _ticks(self) -> pd.DataFrame:
        return self.table.cells[self._flags].apply(ticked)

    def _one_hot(self, names: list[str]) -> bool:
        return bool((self._ticks[names].sum(axis="columns") == 1).mean() >= 0.9)

    def _distinct(self, names: list[str]) -> list[str]:
        """Of columns that say the same, such as a class's number and its name, the readable one."""
        kept: list[str] = []
        for name in sorted(names, key=self._is_numeric):
            if not any(self._same(name, other) for other in kept):
                kept.append(name)
        return [name for name in names if name in kept]

    def _same(self, first: str, second: str) -> bool:
        count = len(self._values[first])
        if count != len(self._values[second]):
            return False
        pairs = self.table.cells[[first, second]].drop_duplicates()
        return bool(pairs[first].is_unique and pairs[second].is_unique)

    def _is_numeric(self, name: str) -> bool:
        return all(map(NUMBER.fullmatch, self._values[name]))

    def _is_measurement(self, name: str) -> bool:
        values = self._values[name]
        fractions = (value for value in values if not re.fullmatch(r"-?\d+(?:\.0*)?", value))
        return len(values) > MAX_GRADES and self._is_numeric(name) and any(fractions)

    @cached_property
    def named_labels(self) -> list[LabelColumns]:
        """The columns that are called what labels are usually called."""
        names = [name for name in self._values if name != (self.sets and self.sets.name)]
        # `target` among 0/1 columns is one of their classes, unless they are no set of classes.
        if len(self._flags) > 2 and self._one_hot(self._flags):
            classes = [name for name in self._flags if headers.rank(name, headers.LABEL) > 0]
            names = [name for name in names if name not in classes]
        named = headers.called(names, headers.LABEL)
        return [(name,) for name in self._distinct(named) if not self._is_measurement(name)]

    @cached_property
    def possible_labels(self) -> list[LabelColumns]:
        if self.named_labels:
            return self.named_labels
        names = [name for name in self._values if name != (self.sets and self.sets.name)]
        flags = [name for name in self._flags if name in names]
        if len(flags) > 1 and self._one_hot(flags):
            return [tuple(flags)]
        if len(flags) > 1:
            names = [name for name in names if name not in flags]
        if len(flags) > 2:
            names = [name for name in names if not self._is_side_number(name)]
        others = [name for name in names if not headers.is_called(name, headers.GEOMETRY)]
        names = [name for name in others or names if self._could_be_labels(name, len(names) == 1)]
        names = [name for name in names if not _names_a_group(name)]
        return [(name,) for name in self._distinct(names)] + [tuple(flags)] * (len(flags) > 1)

    def _is_side_number(self, name: str) -> bool:
        """Beside several 0/1 columns, an age or a fold is no rival, though a grade is."""
        many = len(self._values[name]) > MAX_GRADES
        return self._is_numeric(name) and (many or headers.is_called(name, headers.SIDE_NUMBER))

    def _holds_lists(self, name: str) -> bool:
        """Lists may differ in every row."""
        values = sample(self._values[name], 5000)
        plural = headers.is_called(name, headers.LIST)
        # Boxes and times are lists of numbers too.
        if not plural and not any(letter.isalpha() for value in values for letter in value):
            return False
        return len(written_lists(values)) > len(values) / 2 or surely_lists(values, name)

    def _could_be_labels(self, name: str, alone: bool) -> bool:
        count, rows = len(self._values[name]), (self.table.cells[name] != "").sum()
        if alone:
            recur = count > 0 and (count < rows or rows < 10)
        else:
            recur = 2 <= count <= max(2, rows / 2)
        return (recur and not self._is_measurement(name)) or self._holds_lists(name)

    def typed_labels(self, typed: str) -> LabelColumns | None:
        """The column that data.label_column names, or the 0/1 columns that it lists."""
        if (
            column := self.table.column(typed)
            if "," not in typed or typed in self._values
            else None
        ):
            return (column,)
        columns = [self.table.column(name.strip()) for name in typed.split(",")]
        return tuple(map(str, columns)) if set(columns) <= set(self._flags) else None

    def groups(self, typed: str, labels: LabelColumns) -> str | None:
        if typed != AUTO:
            return None if typed == NONE else self.table.column(typed)
        names = [name for name, values in self._values.items() if values and name not in labels]
        found = headers.called(names, headers.GROUP)
        found = found or [name for name in names if self._ties_images(name, labels)]
        if len(found := self._distinct(found)) > 1:
            choices = [f"data.group_column: {self.describe((name,))}" for name in found]
            raise ambiguous(
                f"In {self.table.path}, any of {some(found)} could be the group column",
                [*choices, f"data.group_column: {NONE}"],
            )
        return found[0] if found else None

    def _ties_images(self, name: str, labels: LabelColumns) -> bool:
        """An identifier that several images share, and that is finer than the classes."""
        if headers.is_called(name, headers.LABEL) or not _is_identifier(name):
            return False
        cells, count = self.table.cells, len(self._values[name])
        images = cells[self.table.path_column][cells[name] != ""].nunique()
        classes = len(self._values.get(labels[0], ())) if len(labels) == 1 else len(labels)
        return max(MIN_GROUPS, classes + 1) <= count < images

    def describe(self, columns: LabelColumns) -> str:
        """A parameter's value, with a comment that shows what it holds."""
        if len(columns) > 1:
            return f"{as_yaml(','.join(columns))}   # 0/1 columns"
        values = self._values[columns[0]]
        examples = some((value[:30] for value in values), 4)
        return f"{as_yaml(columns[0])}   # {len(values):,} values: {examples}"


def _names_a_group(name: str) -> bool:
    return headers.is_called(name, headers.GROUP + headers.OTHER_GROUP)


def _is_identifier(name: str) -> bool:
    return _names_a_group(name) or (len(words(name)) > 1 and words(name)[-1] == "id")


def as_yaml(text: str) -> str:
    """Quoted where params.yaml would read it otherwise, as it would `Sample #`."""
    return text if re.fullmatch(r"\w[\w ,./()-]*", text) else json.dumps(text, ensure_ascii=False)


def ambiguous(problem: str, choices: list[str]) -> ScenepipeError:
    lines = some(choices, 30, "\n  ")
    return ScenepipeError(f"{printable(problem)}. Set one of these in params.yaml:\n  {lines}")
