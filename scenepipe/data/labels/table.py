"""A table that names images, and the roles of its other columns."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property

from scenepipe.core.errors import ScenepipeError, bad_rows, some
from scenepipe.core.records import SplitName
from scenepipe.data.labels import headers
from scenepipe.data.labels.cells import NUMBER, YES_OR_NO, holds_lists, known_separators
from scenepipe.data.labels.matching import ImageIndex, Matching, closest_matching
from scenepipe.data.labels.parsing import Cells, outer, parse, sample
from scenepipe.data.labels.split_names import split_mentioned, split_named, ticked_split
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import stem
from scenepipe.data.params import AUTO, NONE, Reading

LabelColumns = tuple[str, ...]  # One column of names, or several of 0 and 1.
MAX_GRADES = 20  # More different numbers than this are measurements, or else codes of classes.
MAX_SPELLINGS = 12  # Of yes and no, with the slips, in one column.


class Table:
    def __init__(
        self, path: str, cells: Cells, path_column: str, matching: Matching, reading: Reading
    ) -> None:
        self.path, self.path_column, self.matching = path, path_column, matching
        self.columns, self.lines, self.problems = cells
        self.header = list(self.columns)
        self.typed_paths = self.columns.pop(path_column)
        self.values = {name: set(own) - {""} for name, own in self.columns.items()}
        self.split = split_mentioned(stem(posixpath.basename(path)))
        self.is_labels_csv = posixpath.basename(path).lower() == "labels.csv"
        self.flags = list(filter(self._is_flag, self.columns))
        self.label_columns: LabelColumns = ()  # Set once its labels are used, or found to agree.
        self._reading = reading

        splits = [
            *headers.called(self.columns, headers.SPLIT),
            *filter(self._is_split, self.values),
        ]
        self.split_column = next(iter(splits), None) if reading.split_column == AUTO else None
        if reading.split_column not in (AUTO, NONE):
            self.split_column = headers.declared(self.columns, reading.split_column)
        taken = {*splits, self.split_column, headers.declared(self.columns, reading.group_column)}
        self._free = [name for name, values in self.values.items() if values and name not in taken]

    @cached_property
    def images(self) -> list[str]:
        """The image of each row, or an empty string."""
        images = []
        for at, typed in enumerate(self.typed_paths):
            if len(found := self.matching.find(typed)) > 1:
                row = [cells[at] for cells in self.columns.values()]
                found = self.matching.narrow(found, row, self.split)
            if len(found) > 1 or not typed:
                problem = f"{typed} could be {some(found, 3)}" if typed else "the path is empty"
                self.problems[self.lines[at]] = problem
            images.append(found[0] if len(found) == 1 else "")
        return images

    def by_image[T](self, values: Iterable[T]) -> dict[str, T]:
        """One value for each image. Stops where the rows of one image differ."""
        found: dict[str, T] = {}
        for line, image, value in zip(self.lines, self.images, values, strict=True):
            if image and value and found.setdefault(image, value) != value:
                self.problems[line] = f"{image} is listed before with other values"
        self.check()
        return found

    def reject(self, column: str, bad: set[str], problem: str) -> None:
        """Make a problem of each image's row whose cell is one of the `bad` values."""
        rows = zip(self.lines, self.images, self.columns[column], strict=True)
        for line, image, cell in rows if bad else ():
            if image and cell in bad:
                self.problems[line] = f"{column} is {cell[:40]}, {problem}"

    def check(self) -> None:
        if problems := sorted(self.problems.items()):
            raise bad_rows(self.path, [f"line {line}: {text}" for line, text in problems])

    def odd_flags(self, column: str) -> set[str]:
        return {value for value in self.values[column] if not YES_OR_NO.fullmatch(value)}

    def _is_flag(self, column: str) -> bool:
        """A row of totals, or one slip, leaves a column one of 0 and 1."""
        slips = map(self.columns[column].count, self.odd_flags(column))
        has_few_values = 0 < len(self.values[column]) <= MAX_SPELLINGS
        return has_few_values and sum(slips) <= min(2, len(self.lines) // 10)

    def _is_split(self, column: str) -> bool:
        """Whether it holds the names of splits, or ticks one, as is_valid does."""
        values = self.values[column]
        if column in self.flags:
            # Among 0/1 columns, `train` is a class like `bus`, and `Unlabeled` is Roboflow's.
            is_class = column.lower() == "train" and len(self.flags) > 1
            return not is_class and ticked_split(column) not in (None, SplitName.UNLABELLED)
        names_them = all(map(split_mentioned if len(values) > 1 else split_named, values))
        return bool(values) and names_them and not headers.is_called(column, headers.LABEL)

    @cached_property
    def plain_labels(self) -> list[LabelColumns]:
        """The declared columns, or else those with a usual name, or else lone 0/1 columns."""
        if (typed := self._reading.label_column) != AUTO:
            names = [typed] if typed in self.columns else typed.split(",")
            found = [headers.declared(self.columns, name.strip()) for name in names]
            return [tuple(map(str, found))] if all(found) else []
        flags = [columns for columns in self.possible_labels if columns[1:]]
        if not (named := self._distinct(headers.called(self._free, headers.LABEL))):
            return flags if flags == self.possible_labels else []
        # `target` among 0/1 columns may be just one of their classes.
        return named + [columns for columns in flags if named[0][0] in columns and columns[2:]]

    @cached_property
    def possible_labels(self) -> list[LabelColumns]:
        """Columns of any name whose values recur. A list beside its 0/1 form is no rival."""
        flags = tuple(name for name in self.flags if name in self._free)
        flags = flags if flags[1:] else ()

        def is_possible(name: str) -> bool:
            values = self.values[name]
            if headers.is_called(name, headers.NO_LABEL + headers.QUANTITY) or name in flags:
                return False
            if self.is_measurement(name) or (flags and known_separators(values, flags) is not None):
                return False
            recurs = 2 <= len(values) <= max(2, self._filled(name) / 2)
            return recurs or holds_lists(sample(sorted(values)))

        return self._distinct(filter(is_possible, self._free)) + ([flags] if flags else [])

    @property
    def unlikely_labels(self) -> list[LabelColumns]:
        """Numbers such as ages, or a lone column whose values seldom recur."""
        names = [name for name in self._free if len(self._free) == 1 or self._is_numeric(name)]
        names = [name for name in names if not headers.is_called(name, headers.NO_LABEL)]
        return [(name,) for name in names if len(self.values[name]) < max(10, self._filled(name))]

    def _filled(self, name: str) -> int:
        return len(self.lines) - self.columns[name].count("")

    def _is_numeric(self, name: str) -> bool:
        return all(map(NUMBER.fullmatch, self.values[name]))

    def has_fractions(self, name: str) -> bool:
        values = self.values[name]
        return self._is_numeric(name) and any(re.search(r"[.,]\d*[1-9]", each) for each in values)

    def is_measurement(self, name: str) -> bool:
        """Whole numbers are codes of classes under a usual name, or in a bare list of two."""
        if len(self.values[name]) <= MAX_GRADES or not self._is_numeric(name):
            return False
        is_bare_list = name.isdigit() and len(self.columns) == 1
        is_named = headers.is_called(name, headers.LABEL) or name == self._reading.label_column
        return self.has_fractions(name) or not (is_named or is_bare_list)

    def _distinct(self, names: Iterable[str]) -> list[LabelColumns]:
        """Of columns that say the same, such as a class's number and its name, the readable one."""

        def same(first: str, second: str) -> bool:
            cells = self.columns[first], self.columns[second]
            return len({len(set(each)) for each in (*cells, zip(*cells, strict=True))}) == 1

        kept: list[str] = []
        for name in sorted(names, key=self._is_numeric):
            if not any(same(name, other) for other in kept):
                kept.append(name)
        return [(name,) for name in self.columns if name in kept]


def no_such_column(param: str, typed: str, tables: list[Table]) -> ScenepipeError:
    found = some((f"{table.path} has {some(table.header, 30)}" for table in tables), 3, "; ")
    return ScenepipeError(
        f"data.{param} is {typed}, but no table that names the images has that column. "
        + (f"{found}." if tables else f"There is no such table, so set data.{param} to auto.")
    )


def read_table(
    path: str, text: str, index: ImageIndex, base: str, reading: Reading, is_meant: bool
) -> Table | None:
    """None if the text is not about the images, as a README that mentions one is not."""
    cells = parse(text, path, lambda cells: closest_matching(index, base, cells)[1])
    if not cells or not cells.lines:
        return None
    declared = reading.path_column != AUTO and headers.declared(cells.columns, reading.path_column)
    if is_meant and reading.path_column != AUTO and not declared:
        has = some(cells.columns, 30)
        raise ScenepipeError(f"data.path_column is {reading.path_column}, but {path} has {has}.")
    names = [declared] if declared else outer(list(cells.columns))
    samples = {name: sample(cells.columns[name]) for name in names}
    tried = {name: closest_matching(index, base, samples[name]) for name in names}
    if not (best := max(count for _, count in tried.values())):
        return None
    naming = {name: matching for name, (matching, count) in tried.items() if count >= 0.8 * best}
    column = _path_column(path, naming, samples)
    table = Table(path, cells, column, naming[column], reading)

    share, rows = best / len(set(samples[column])), len(table.lines)
    is_about_them = share > 0.5 or share * rows >= 0.3 * len(index.paths)
    is_about_them &= best > 1 or bool(table.split)
    # A short table of `0,cat` and `1,dog` fits images called 0.jpg and 1.jpg by chance.
    lists_classes = (
        rows < len(index.paths) / 2
        and not headers.is_called(column, headers.PATH[:-1])
        and all(map(str.isdigit, table.typed_paths))
        and any(len(values) == rows for values in table.values.values())
    )
    return table if (is_about_them or is_meant) and not lists_classes else None


def _path_column(path: str, naming: dict[str, Matching], samples: dict[str, list[str]]) -> str:
    """Row numbers fit images called 1.jpg and 2.jpg by chance, so any other column wins."""
    doubts = {
        name: (all(map(str.isdigit, samples[name])), headers.rank(name, headers.PATH), name == "1")
        for name in naming
    }
    names = [name for name in naming if doubts[name] == min(doubts.values())]
    found = [list(map(naming[name].find, samples[name])) for name in names]
    if not doubts[names[0]][0] and any(each != found[0] for each in found):
        choices = [choice("path_column", name, samples[name][0]) for name in names]
        raise QuestionError(f"Several columns of {path} name different images", choices)
    return names[0]
