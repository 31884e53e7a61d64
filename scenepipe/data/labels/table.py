"""A table that names images, and what its other columns could be."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from scenepipe.core.errors import ScenepipeError, bad_rows, some
from scenepipe.core.records import SplitName
from scenepipe.data.labels import headers
from scenepipe.data.labels.cells import (
    NESTED,
    NUMBER,
    PUNCTUATION,
    YES_OR_NO,
    known_separators,
    parts_stand_alone,
)
from scenepipe.data.labels.matching import ImageIndex, Matching, closest_matching
from scenepipe.data.labels.parsing import Cells, outer, parse, sample
from scenepipe.data.labels.split_names import split_mentioned, split_named, split_of_folder
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import stem
from scenepipe.data.params import AUTO, NONE, Reading
from scenepipe.data.user_tables import header_names

T = TypeVar("T")
LabelColumns = tuple[str, ...]  # One column of names, or several of 0 and 1.
MAX_GRADES = 20  # More different numbers than this are measurements, or else codes of classes.
MAX_SPELLINGS = 12  # Of yes and no, with the slips, in one column.


@dataclass(eq=False)
class Table:
    path: str
    cells: Cells
    path_column: str
    matching: Matching
    reading: Reading
    label_columns: LabelColumns = ()  # Those whose labels were used, or agree with the used ones.

    @cached_property
    def columns(self) -> dict[str, Sequence[str]]:
        """Those beside the images' names."""
        return {name: own for name, own in self.cells.columns.items() if name != self.path_column}

    @cached_property
    def values(self) -> dict[str, set[str]]:
        return {name: set(cells) - {""} for name, cells in self.columns.items()}

    @property
    def typed_paths(self) -> Sequence[str]:
        return self.cells.columns[self.path_column]

    @property
    def split(self) -> SplitName | None:
        """The split that the table's own name mentions."""
        return split_mentioned(stem(posixpath.basename(self.path)))

    @property
    def is_labels_csv(self) -> bool:
        return posixpath.basename(self.path).lower() == "labels.csv"

    @cached_property
    def images(self) -> list[str]:
        """The image of each row, or an empty string."""
        images, split = [], self.split or split_of_folder(self.matching.base)
        for at, typed in enumerate(self.typed_paths):
            found = self.matching.find(typed)
            if len(found) > 1:
                row = [cells[at] for cells in self.columns.values()]
                found = self.matching.narrow(found, row, split)
            if len(found) > 1 or not typed:
                problem = f"{typed} could be {some(found, 3)}" if typed else "the path is empty"
                self.cells.problems[self.cells.lines[at]] = problem
            images.append(found[0] if len(found) == 1 else "")
        return images

    def by_image(self, values: Iterable[T]) -> dict[str, T]:
        """One value for each image. Rows of one image that differ are problems."""
        found: dict[str, T] = {}
        for line, image, value in zip(self.cells.lines, self.images, values, strict=True):
            if image and value and found.setdefault(image, value) != value:
                self.cells.problems[line] = f"{image} is listed before with other values"
        return found

    def flag_rows(self, column: str, bad: set[str], problem: str) -> None:
        """Make a problem of each image's row whose cell is one of the `bad` values."""
        for line, image, cell in zip(
            self.cells.lines, self.images, self.columns[column], strict=True
        ):
            if image and cell in bad:
                self.cells.problems[line] = f"{column} is {cell[:40]}, {problem}"

    def check(self) -> None:
        """Stop at the bad rows of a table that is used."""
        if problems := sorted(self.cells.problems.items()):
            raise bad_rows(self.path, [f"line {line}: {text}" for line, text in problems])

    @cached_property
    def flags(self) -> list[str]:
        """The 0/1 columns. A row of totals, or one slip, leaves a column one of them."""
        slips = min(2, len(self.typed_paths) // 10)
        return [
            name
            for name, values in self.values.items()
            if 0 < len(values) <= MAX_SPELLINGS
            and sum(map(self.columns[name].count, self.odd_flags(name))) <= slips
        ]

    def odd_flags(self, column: str) -> set[str]:
        return {value for value in self.values[column] if not YES_OR_NO.fullmatch(value)}

    @cached_property
    def split_column(self) -> str | None:
        if (typed := self.reading.split_column) != AUTO:
            return None if typed == NONE else headers.declared(self.columns, typed)
        return next(iter(self._possible_splits), None)

    @cached_property
    def _possible_splits(self) -> list[str]:
        """Columns that are called `split`, hold the names of splits, or tick one, as is_valid."""

        def holds_splits(name: str) -> bool:
            values = self.values[name]
            names_them = values and all(map(split_mentioned, values))
            return bool(names_them and (len(values) > 1 or split_named(min(values))))

        def ticks_a_split(name: str) -> bool:
            # Among 0/1 columns, `train` is a class like `bus`, and `Unlabeled` is Roboflow's.
            is_class = name.lower() == "train" and len(self.flags) > 1
            return not is_class and ticked_split(name) not in (None, SplitName.UNLABELLED)

        others = [name for name in self.columns if not headers.is_called(name, headers.LABEL)]
        named = headers.called(others, headers.SPLIT)
        return [*named, *filter(holds_splits, others), *filter(ticks_a_split, self.flags)]

    @cached_property
    def _free(self) -> list[str]:
        """The columns that no other role claims."""
        reading = self.reading
        taken = {headers.declared(self.columns, reading.group_column), self.split_column}
        taken.update(self._possible_splits)
        return [name for name, values in self.values.items() if values and name not in taken]

    @cached_property
    def plain_labels(self) -> list[LabelColumns]:
        """The declared columns, or else those with a usual name, or else lone 0/1 columns."""
        if (typed := self.reading.label_column) != AUTO:
            names = [typed] if typed in self.columns else typed.split(",")
            found = [headers.declared(self.columns, name.strip()) for name in names]
            return [tuple(map(str, found))] if all(found) else []
        named = self._distinct(headers.called(self._free, headers.LABEL))
        flags = [columns for columns in self._possible_labels if columns[1:]]
        if not named:
            return flags if flags == self._possible_labels else []
        # `target` among 0/1 columns may be just one of their classes.
        rivals = [columns for columns in flags if named[0] in columns and columns[2:]]
        return [(name,) for name in named] + rivals

    @property
    def label_options(self) -> list[LabelColumns]:
        is_declared = self.reading.label_column != AUTO
        return self.plain_labels or ([] if is_declared else self._possible_labels)

    @cached_property
    def _possible_labels(self) -> list[LabelColumns]:
        flags = [name for name in self.flags if name in self._free]
        flags = flags if len(flags) > 1 else []
        unusual = headers.GROUP + headers.RATER + headers.GEOMETRY + headers.QUANTITY
        names = [
            name
            for name in self._free
            if name not in flags
            and not headers.is_called(name, unusual)
            and self._could_be_labels(name)
            and not (flags and known_separators(self.values[name], flags) is not None)
        ]
        return [(name,) for name in self._distinct(names)] + ([tuple(flags)] if flags else [])

    @property
    def quantities(self) -> list[LabelColumns]:
        """Columns of numbers such as ages, which are labels only on request."""
        names = (name for name in self._free if not headers.is_called(name, headers.GEOMETRY))
        names = (name for name in names if not headers.is_called(name, headers.GROUP))
        return [(name,) for name in names if self.is_numeric(name) and self._recurs(name, 1)]

    @property
    def is_nested(self) -> bool:
        """Whether cells hold records of their own, in which labels could hide."""
        return any(NESTED.match(cell) for cells in self.columns.values() for cell in cells[:100])

    def _could_be_labels(self, name: str) -> bool:
        values = sample(sorted(self.values[name]))
        is_text = any(letter.isalpha() for letter in "".join(values))
        if is_text and any(parts_stand_alone(values, mark) for mark in PUNCTUATION):
            return True  # Lists may differ in every row.
        if any(value.startswith(("['", '["')) for value in values):
            return True
        is_alone = len(self._free) == 1
        return not self.is_measurement(name) and self._recurs(name, 1 if is_alone else 2)

    def _recurs(self, name: str, times: int) -> bool:
        count, rows = len(self.values[name]), len(self.typed_paths) - self.columns[name].count("")
        return (count < rows or rows < 10) if times == 1 else 2 <= count <= max(2, rows / times)

    def is_numeric(self, name: str) -> bool:
        return all(map(NUMBER.fullmatch, self.values[name]))

    def has_fractions(self, name: str) -> bool:
        values = self.values[name]
        return self.is_numeric(name) and any(re.search(r"[.,]\d*[1-9]", each) for each in values)

    def is_measurement(self, name: str) -> bool:
        """Whole numbers are codes of classes under a usual name, or in a bare list of two."""
        if len(self.values[name]) <= MAX_GRADES or not self.is_numeric(name):
            return False
        is_bare_list = name.isdigit() and len(self.columns) == 1
        is_named = headers.is_called(name, headers.LABEL) or name == self.reading.label_column
        return self.has_fractions(name) or not (is_named or is_bare_list)

    def _distinct(self, names: list[str]) -> list[str]:
        """Of columns that say the same, such as a class's number and its name, the readable one."""

        def same(first: str, second: str) -> bool:
            cells = self.columns[first], self.columns[second]
            return len({len(set(each)) for each in (*cells, zip(*cells, strict=True))}) == 1

        kept: list[str] = []
        for name in sorted(names, key=self.is_numeric):
            if not any(same(name, other) for other in kept):
                kept.append(name)
        return [name for name in names if name in kept]

    def choice_of(self, columns: LabelColumns) -> str:
        values = sorted(self.values[columns[0]])
        shown = f"{len(values):,} values: {some((value[:30] for value in values), 4)}"
        return choice("label_column", ",".join(columns), "0/1 columns" if columns[1:] else shown)


def no_such_column(param: str, typed: str, tables: list[Table]) -> ScenepipeError:
    found = some((f"{table.path} has {some(table.cells.columns, 30)}" for table in tables), 3, "; ")
    return ScenepipeError(
        f"data.{param} is {typed}, but no table that names the images has that column. "
        + (f"{found}." if tables else f"There is no such table, so set data.{param} to auto.")
    )


def ticked_split(column: str) -> SplitName | None:
    """The split that a true/false column such as is_valid marks."""
    return split_named(re.sub(r"^(?:is|in|for)|images?$", "", header_names([column])[0]))


def read_table(
    path: str, text: str, index: ImageIndex, base: str, reading: Reading, is_declared: bool
) -> Table | None:
    """None if the text is not about the images, as a README that mentions one is not."""
    cells = parse(text, path, lambda cells: closest_matching(index, base, cells)[1])
    if not cells or not cells.lines:
        return None
    names = outer(list(cells.columns))
    if reading.path_column != AUTO:
        if column := headers.declared(cells.columns, reading.path_column):
            names = [column]
        elif is_declared:
            raise ScenepipeError(
                f"data.path_column is {reading.path_column}, but {path} has "
                f"{some(cells.columns, 30)}."
            )
    samples = {name: sample(cells.columns[name]) for name in names}
    tried = {name: closest_matching(index, base, samples[name]) for name in names}
    if not (best := max((count for _, count in tried.values()), default=0)):
        return None
    naming = {name: matching for name, (matching, count) in tried.items() if count >= 0.8 * best}
    column = _path_column(path, naming, samples)
    table = Table(path, cells, column, naming[column], reading)
    share = best / len(set(samples[column]))
    is_about_them = share > 0.5 or share * len(cells.lines) >= 0.3 * len(index.paths)
    is_about_them &= best > 1 or bool(table.split)
    is_meant = is_declared or table.is_labels_csv
    return table if (is_about_them or is_meant) and not _lists_classes(table) else None


def _path_column(path: str, naming: dict[str, Matching], samples: dict[str, list[str]]) -> str:
    """Row numbers fit images called 1.jpg and 2.jpg by chance, so any other column wins."""
    doubts = {
        name: (all(map(str.isdigit, samples[name])), headers.rank(name, headers.PATH), name == "1")
        for name in naming
    }
    first, *rivals = (name for name in naming if doubts[name] == min(doubts.values()))

    def found(name: str) -> list[list[str]]:
        return list(map(naming[name].find, samples[name]))

    if not doubts[first][0] and any(found(name) != found(first) for name in rivals):
        choices = [choice("path_column", name, samples[name][0]) for name in (first, *rivals)]
        raise QuestionError(
            f"Several columns of {path} name images, but not the same ones", choices
        )
    return first


def _lists_classes(table: Table) -> bool:
    """A short table of `0,cat` and `1,dog` fits images called 0.jpg and 1.jpg by chance."""
    rows = len(table.typed_paths)
    return (
        rows < len(table.matching.index.paths) / 2
        and not headers.is_called(table.path_column, headers.PATH[:-1])
        and all(map(str.isdigit, table.typed_paths))
        and any(len(values) == rows for values in table.values.values())
    )
