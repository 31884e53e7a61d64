"""Reads corrections.csv into decisions. The result depends only on its text and on the images."""

import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from scenepipe.core.records import ImageRecord, Labels
from scenepipe.core.sheets import unescape
from scenepipe.data.corrections.decisions import (
    Catalogue,
    Decision,
    Edit,
    Mark,
    is_unlabelled,
    with_copies,
)
from scenepipe.data.corrections.labels import Vocabulary, says_exclude
from scenepipe.data.corrections.lines import (
    TYPED,
    Columns,
    Entry,
    Reading,
    as_entry,
    as_header,
    as_new_class,
    is_blank,
    readings,
)

ANOTHER_IMAGE = (
    "{name} is no longer the image that this row was made for. Delete the row. If it should hold "
    "for the new image, delete only its sha256, if any, and run `scenepipe corrections forget`"
)


@dataclass(frozen=True)
class Header:
    line: int
    reading: Reading
    columns: Columns


@dataclass(slots=True)
class Row:
    line: int
    reading: Reading
    entry: Entry
    image: ImageRecord | None  # None where it is gone, and then there is no decision.
    moved: bool = False  # The image was found by its content, under another name.
    decision: Decision | None = None
    overruled: bool = False  # A pasted row whose second cell counts, and not its suggestion.


class Sheet:
    """All that the text says. `problems` holds what is wrong with it, by line."""

    def __init__(
        self, text: str, catalogue: Catalogue, assumed: Mapping[str, str] | None = None
    ) -> None:
        """`assumed` gives the content for names whose rows have no sha256."""
        self.text, self.catalogue, self._assumed = text, catalogue, assumed or {}
        self.vocabulary = Vocabulary(catalogue)
        self.headers: list[Header] = []
        self.rows: list[Row] = []
        self.declared: dict[str, int] = {}  # The line of each new class that has its own row.
        self.problems: dict[int, str] = {}
        self._named: dict[str, Decision] = {}
        self._followed: dict[str, Decision] = {}
        self._above_header: dict[int, list[Reading]] = {}
        for number, line in enumerate(text.splitlines(), 1):
            if not is_blank(line):
                self._read_line(number, list(readings(line)))
        self._read_labels()
        self._refuse_borrowed_hashes()

    @cached_property
    def decisions(self) -> list[Decision]:
        """One for each image. A row that names it counts before one that has followed it."""
        return list((self._followed | self._named).values())

    @cached_property
    def corrections(self) -> dict[str, Decision]:
        return with_copies(self.decisions, self.catalogue)

    def _read_line(self, number: int, ways: list[Reading]) -> None:
        header = self.headers[-1].columns if self.headers else TYPED
        for reading in ways:
            if columns := as_header(reading.cells):
                if not self.headers:
                    self._pardon_titles()
                self.headers.append(Header(number, reading, columns))
                return
            if name := as_new_class(reading.cells, header):
                self._declare(number, name)
                return
        failures: list[str] = []
        for reading in ways:
            if entry := as_entry(reading.cells, header):
                try:
                    self.rows.append(Row(number, reading, entry, *self._image(entry)))
                    return
                except LookupError as failure:
                    # The way of cutting that finds an image is the one that was meant.
                    place = 0 if self.catalogue.knows(entry.name) else len(failures)
                    failures.insert(place, str(failure))
        failures.append("expected a path, then a class or the word exclude")
        self.problems[number] = failures[0]
        if not self.headers:
            self._above_header[number] = ways

    def _declare(self, number: int, name: str) -> None:
        try:
            self.vocabulary.add(name)
            self.declared[name] = number
        except LookupError as failure:
            self.problems[number] = str(failure)

    def _read_labels(self) -> None:
        """After all the lines, since a row may use a class that a later one adds."""
        self.vocabulary.add_unmistakable(
            row.entry.label
            for row in self.rows
            if row.image and is_unlabelled(row.image) and row.entry.columns.given is None
        )
        for row in self.rows:
            try:
                if row.image:
                    self._decide(row, row.image)
            except LookupError as failure:
                self.problems[row.line] = str(failure)
        self.rows = [row for row in self.rows if row.line not in self.problems]

    def _decide(self, row: Row, image: ImageRecord) -> None:
        path, entry = image.file_path, row.entry
        decided = self._followed if row.moved else self._named
        earlier = decided.get(path)
        now = earlier.labels if earlier else image.labels
        wish = self.vocabulary.wish(entry.label)
        if wish == () and Mark.UNLABELLED in entry.marks:
            labels: Labels | None = image.labels
        else:
            labels = self.vocabulary.granted(wish, image, now)
        row.overruled = self._is_overruled(row, image, labels, now)
        if row.overruled:
            wish = self.vocabulary.wish(entry.given)
            labels = self.vocabulary.granted(wish, image, now)
        builds_on_it = isinstance(wish, Edit) and now is not None
        if earlier and labels != now and not builds_on_it:
            if not row.moved:
                raise LookupError(f"{path} is corrected before in another way")
            labels = now
        marks = entry.marks | earlier.marks if earlier else entry.marks
        row.decision = decided[path] = Decision(path, image.sha256, labels, marks)

    def _image(self, entry: Entry) -> tuple[ImageRecord | None, bool]:
        """The image that a row means, and whether it has moved."""
        sha256 = entry.sha256 or self._assumed.get(entry.name)
        if not sha256:
            return self.catalogue.named(entry.name), False
        with suppress(LookupError):
            if (image := self.catalogue.named(entry.name)).sha256 == sha256:
                return image, False
        found = self.catalogue.holding(sha256, entry.name)
        # An edited image and a new one under the old name look alike from here.
        if not found and self.catalogue.has_exactly(entry.name):
            raise LookupError(ANOTHER_IMAGE.format(name=entry.name))
        return found, found is not None

    def _is_overruled(
        self, row: Row, image: ImageRecord, suggested: Labels | None, now: Labels | None
    ) -> bool:
        """Whether the second cell of a pasted row was edited, and so is the user's decision."""
        if not (cell := row.entry.given):
            return False
        given: Labels | None = None
        with suppress(LookupError):
            given = self.vocabulary.granted(self.vocabulary.wish(cell), image, now)
        if given is None and says_exclude(cell):
            return True
        # The audit never suggests an image's own label, so that has changed since the pasting.
        if suggested in (None, given, image.labels):
            return False
        if row.moved and unescape(cell) in re.split(r"[/\\]", unescape(row.entry.name))[:-1]:
            return False  # The label of the folder that the image has left.
        return given != (now if is_unlabelled(image) else image.labels)

    def _pardon_titles(self) -> None:
        """A bad line above the first header is a title, unless it has a part of a correction."""
        endings = {_ending(path) for path in self.catalogue.images} - {""}

        def names_an_image(cell: str) -> bool:
            return self.catalogue.knows(cell) or _ending(cell) in endings

        def has_a_part(cells: list[str]) -> bool:
            entry = as_entry(cells, TYPED)
            if entry and (self.vocabulary.called(entry.label) or says_exclude(entry.label)):
                return True
            return any(map(names_an_image, filter(None, cells)))

        for number, ways in self._above_header.items():
            if not any(has_a_part(reading.cells) for reading in ways):
                del self.problems[number]

    def _refuse_borrowed_hashes(self) -> None:
        """A row that was copied and given another path still has the first row's sha256."""
        for row in self.rows:
            shared = row.moved and row.decision and row.decision.file_path in self._named
            if shared and self.catalogue.has_exactly(row.entry.name):
                self.problems[row.line] = ANOTHER_IMAGE.format(name=row.entry.name)


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
