"""Finds the tables among the files of a source."""

import math
import posixpath
import re
from fnmatch import fnmatch
from functools import cached_property
from typing import NoReturn

from scenepipe.core.errors import PictureError, ScenepipeError, printable, some
from scenepipe.data.labels.split_names import set_mentioned, without_set
from scenepipe.data.labels.tables import headers
from scenepipe.data.labels.tables.matching import Images
from scenepipe.data.labels.tables.table import LabelTable, read_table
from scenepipe.data.names import stem
from scenepipe.data.params import AUTO
from scenepipe.data.user_tables import typed_text
from scenepipe.images.source import Source

SURELY_A_TABLE = re.compile(r"\.(?:csv|tsv|jsonl|ndjson)$", re.IGNORECASE)
MAYBE_A_TABLE = re.compile(r"\.(?:txt|json|tab|lst|list|dat|data|labels)$|^[^.]+$", re.IGNORECASE)
WORKBOOK = re.compile(r"\.(?:xlsx?|ods|parquet|mat)$", re.IGNORECASE)
ABOUT_LABELS = re.compile(r"(?:label|annot|class|truth|tag)[^/]*$", re.IGNORECASE)
FEW = 20  # More files than this that are each named after an image are no tables.


def is_labels_csv(path: str) -> bool:
    return posixpath.basename(path).lower() == "labels.csv"


class Tables:
    """Reads each file at most once, and only when asked."""

    def __init__(self, source: Source, images: list[str]) -> None:
        self._source = source
        self._others = sorted(set(source.files).difference(images))
        self.images = Images(images, self._others)
        self._read: dict[str, LabelTable | None] = {}
        self._unreadable: dict[str, str] = {}
        self._starts: dict[str, str] = {}

    def found(self, max_bytes: float = math.inf) -> list[LabelTable]:
        """Every table that is about the images."""
        tables = filter(None, (self._table(path, max_bytes) for path in self._candidates))
        return [each for each in tables if is_labels_csv(each.path) or each.is_about_the_images()]

    def has_labels_csv(self) -> bool:
        return bool(self._readable(list(filter(is_labels_csv, self._others))))

    def chosen(self, typed: str) -> list[LabelTable]:
        """The tables that data.labels allows."""
        if typed != AUTO:
            return self._readable(self._named(typed))
        own = self._readable(list(filter(is_labels_csv, self._others)))
        if len(own) == 1 and headers.called(own[0].cells, headers.LABEL):
            return own
        # A table that cannot be read may hold a whole set's labels, so it is not passed over.
        self._readable([path for path in self._candidates if _is_meant_as_a_table(path)])
        return self.found()

    def may_hold_labels(self) -> bool:
        """Whether some file looks as if it were meant to label the images."""
        named = any(_is_meant_as_a_table(path) or ABOUT_LABELS.search(path) for path in self._read)
        return named or bool(self.found()) or any(map(WORKBOOK.search, self._others))

    def why_unused(self) -> list[str]:
        """A line for each file that a user may have meant as the table."""
        lines = list(self._unreadable.values())
        for path, table in self._read.items():
            if table and table.is_about_the_images():
                lines.append(f"{path} names images, but no column of it looks like labels.")
            elif path not in self._unreadable and (
                _is_meant_as_a_table(path) or ABOUT_LABELS.search(path) or len(self._read) == 1
            ):
                lines.append(
                    f"No column of {path} names the images, such as {self.images.paths[0]}. "
                    f"It starts with: {self._starts[path]!r}"
                )
        if workbooks := list(filter(WORKBOOK.search, self._others)):
            lines.append(f'If {some(workbooks, 3)} holds the labels, save it as "CSV UTF-8".')
        return list(map(printable, lines[:8]))

    def refuse(self, typed: str) -> NoReturn:
        reasons = self.why_unused() or ["It holds no table. Set data.label_column to auto."]
        raise ScenepipeError(
            "\n".join([f"data.source has no table of labels (data.labels is {typed}).", *reasons])
        )

    @cached_property
    def _candidates(self) -> list[str]:
        def is_table(name: str) -> bool:
            return bool(SURELY_A_TABLE.search(name) or MAYBE_A_TABLE.search(name))

        paths = [path for path in self._others if is_table(posixpath.basename(path))]
        if len(paths) <= FEW:
            return paths
        images = {stem(posixpath.basename(path)) for path in self.images.paths}
        return [path for path in paths if stem(stem(posixpath.basename(path))) not in images]

    def _named(self, typed: str) -> list[str]:
        """The file or pattern that was typed, and those that differ from it only in their set."""
        named = self.images.others.candidates(typed)
        named = named or [path for path in self._others if fnmatch(path, typed)]
        if not named:
            raise ScenepipeError(
                f"data.labels is {typed}, but data.source has no such file. Give auto, folders, "
                "names, none, or a table's path inside data.source: "
                f"{some(self._candidates) or 'it has no table'}."
            )
        families = set(map(without_set, named))
        return list(dict.fromkeys(named + [p for p in self._others if without_set(p) in families]))

    def _readable(self, paths: list[str]) -> list[LabelTable]:
        tables = list(filter(None, map(self._table, paths)))
        if problems := [self._unreadable[path] for path in paths if path in self._unreadable]:
            raise ScenepipeError(
                f"{problems[0]} If it holds no labels, set data.labels to folders, names, none "
                "or the right table."
            )
        return tables

    def _table(self, path: str, max_bytes: float = math.inf) -> LabelTable | None:
        if path not in self._read:
            try:
                if len(data := self._source.read(path)) > max_bytes:
                    return None
                text = typed_text(data, path)
                self._starts[path] = text[:100]
                table = read_table(path, text, self.images)
                self._read[path] = None if table and table.lists_classes() else table
            except PictureError as error:
                self._unreadable[path] = f"{path}: {error}."
            except ScenepipeError as error:
                self._unreadable[path] = str(error)
        return self._read.setdefault(path)


def _is_meant_as_a_table(path: str) -> bool:
    return bool(SURELY_A_TABLE.search(path) or set_mentioned(posixpath.basename(path)))
