"""Reads the text of corrections.csv into decisions, and edits it.

The decisions depend only on the text and on the images. An edit leaves every line that it does
not concern as it is, and its cost does not grow with the file.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count, zip_longest
from typing import NamedTuple

from scenepipe.core.errors import printable, some
from scenepipe.core.records import ImageRecord, Labels
from scenepipe.core.sheets import escape, unescape
from scenepipe.core.tables import parse_labels
from scenepipe.data.corrections.classes import NEW_CLASS, ClassList, says_exclude
from scenepipe.data.corrections.decisions import (
    ORIGINS,
    Changes,
    Decision,
    ImageIndex,
    Mark,
    is_unlabelled,
)
from scenepipe.data.corrections.rows import (
    DEFAULT_HEADER,
    Row,
    as_header,
    as_rows,
    marks_cell,
    ways_to_split,
)

ANOTHER_IMAGE = (
    "{} is no longer the image that this row was made for. Delete the row, or only its sha256 "
    "if it should hold for the new image"
)


class Match(NamedTuple):
    """A row, and the image that it means."""

    line: int
    row: Row
    image: ImageRecord
    moved: bool  # The image was found by its content, under another name.


class CorrectionTable:
    def __init__(self, text: str, index: ImageIndex) -> None:
        self.index = index
        self.classes = ClassList(index.classes, index.multi_label)
        self.decisions: dict[str, Decision] = {}  # Oldest first, and not yet for duplicates.
        self.problems: dict[int, str] = {}  # By line.
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._ending = "\r\n" if "\r\n" in text else "\n"
        self._lines = dict(enumerate(text.splitlines() or [DEFAULT_HEADER.line()], 1))
        self._new_lines = count(len(self._lines) + 1)
        self._headers: dict[int, Row] = {}
        self._declared: dict[int, str] = {}  # The class in each `(new class)` row.
        self._matches: dict[str, list[Match]] = defaultdict(list)
        self._unmatched: dict[int, Row] = {}
        for number, line in self._lines.items():
            if line.strip('\t;, "'):
                self._read_line(number, line)
        self._read_labels()

    def text(self) -> str:
        return self._ending.join([*self._lines.values(), ""])

    def problem_list(self) -> list[str]:
        return [f"line {number}: {problem}" for number, problem in sorted(self.problems.items())]

    def notices(self) -> list[str]:
        notices = [
            f"corrections.csv, line {some(map(str, lines))}: {note}."
            for note, lines in self._notes.items()
        ]
        uses = Counter(name for made in self.decisions.values() for name in made.labels or ())
        # The rarest first, where a mistyped name would be.
        if added := sorted(filter(uses.get, self.classes.added), key=uses.__getitem__):
            counted = some(f"{name} ({uses[name]:,})" for name in added)
            notices.append(f"corrections.csv adds these classes: {counted}.")
        return notices

    def put(self, changes: Changes, added_classes: Iterable[str] | None = None) -> None:
        """Each decision replaces its image's rows, and goes to the end.

        `added_classes` replaces the classes that the file adds, except that those in use stay.
        """
        for path, decision in changes.items():
            self.decisions.pop(path, None)
            if decision:
                self.decisions[path] = decision
        deciding: Iterable[Decision] = filter(None, changes.values())
        if added_classes is not None:
            self.classes = ClassList(self.index.classes, self.index.multi_label)
            deciding = self.decisions.values()
        used = dict.fromkeys(name for decision in deciding for name in decision.labels or ())
        for name in (*(added_classes or ()), *used):
            self.classes.add(name)
        self._write_declarations()
        for path, decision in changes.items():
            replaced = self._matches.pop(path, [])
            for match in replaced:
                del self._lines[match.line]
            if decision:
                self._write_decision(decision, replaced[-1].row if replaced else None)

    def tie(self, last_hashes: Mapping[str, str]) -> int:
        """Give each row its sha256, and count those rows. Names that fit no file are looked up."""
        found = [(m.line, m.row, m.image.sha256) for m in self._all_matches()]
        found += [
            (line, row, last_hashes.get(unescape(row.get("file_path")), ""))
            for line, row in self._unmatched.items()
        ]
        untied = [(line, row, sha256) for line, row, sha256 in found if sha256 and not row.sha256]
        for line, row, sha256 in untied:
            self._header_with(("sha256",), line)
            self._lines[line] = row.with_cells(sha256=sha256).line()
        return len(untied)

    def _read_line(self, number: int, line: str) -> None:
        if header := as_header(line):
            if not self._headers:
                self._skip_titles()
            self._headers[number] = header
            return
        failures = []
        for row in as_rows(line, self._header_above(number)[1]):
            try:
                if row.get("file_path").lower().strip("()") == NEW_CLASS.strip("()"):
                    self._declare(number, row.get("label"))
                else:
                    self._match(number, row)
                self._unmatched.pop(number, None)
                return
            except LookupError as failure:
                failures.append(str(failure))
                self._unmatched.setdefault(number, row)
        failures.append("expected a path, then a class or the word exclude")
        self.problems[number] = failures[0]

    def _skip_titles(self) -> None:
        """A bad line above the first header is a title, unless it has a part of a correction."""
        endings = {_ending(path) for path in self.index.by_path} - {""}

        def is_a_part(cell: str) -> bool:
            with suppress(LookupError):
                return bool(self.index.named(cell))
            return _ending(cell) in endings

        for number in list(self.problems):
            row = self._unmatched.get(number)
            label = row.get("label") if row else ""
            cells = (
                cell for _, cells in ways_to_split(self._lines[number]) for cell in cells if cell
            )
            if not (
                self.classes.called(label) or says_exclude(label) or any(map(is_a_part, cells))
            ):
                del self.problems[number]

    def _declare(self, number: int, cell: str) -> None:
        listed = parse_labels(unescape(cell))
        name = str(listed[0]) if len(listed) == 1 else unescape(cell)
        if not self.classes.called(name):
            self.classes.add(name)
            self._declared[number] = name

    def _match(self, number: int, row: Row) -> None:
        name, sha256 = row.get("file_path"), row.sha256
        image, moved = self.index.with_content(sha256, unescape(name)), False
        if not sha256:
            image = self.index.named(name)
            if not self._is_a_path(name):
                note = "the name is not a whole path; `scenepipe corrections tie` fixes its meaning"
                self._notes[note].append(number)
        elif image and unescape(name) not in (image.file_path, self._name_of(image)):
            moved = True
            with suppress(LookupError):
                if (named := self.index.named(name)).sha256 == sha256:
                    image, moved = named, False
        if image:
            self._matches[image.file_path].append(Match(number, row, image, moved))
        elif self._is_a_path(name):  # An edited image and a new one under its name look alike.
            raise LookupError(ANOTHER_IMAGE.format(name))
        else:
            self._notes["the image is gone, so the row does nothing"].append(number)

    def _read_labels(self) -> None:
        """After all the lines, since a row may use a class that a later one adds."""
        matches = self._all_matches()
        self.classes.add_implied(
            match.row.get("label")
            for match in matches
            if is_unlabelled(match.image) and "given" not in match.row.columns
        )
        for match in matches:
            try:
                if not match.moved or self._may_follow(match):
                    self._decide(match)
            except LookupError as failure:
                self.problems[match.line] = str(failure)

    def _may_follow(self, match: Match) -> bool:
        """The row of a deleted duplicate must not overrule the row of the one that is left."""
        if all(other.moved for other in self._matches[match.image.file_path]):
            self._notes["the image was found under another name"].append(match.line)
            return True
        if self._is_a_path(name := match.row.get("file_path")):  # Copied with another row's hash.
            raise LookupError(ANOTHER_IMAGE.format(name))
        return False

    def _decide(self, match: Match) -> None:
        image, marks = match.image, match.row.marks
        earlier = self.decisions.get(image.file_path)
        before = earlier.labels if earlier and earlier.labels is not None else image.labels
        labels = self.classes.labels(match.row.get("label"), before)
        if self._given_was_edited(match, labels, before):
            self._notes["the edited second cell counts, not the third"].append(match.line)
            labels = self.classes.labels(match.row.get("given"), before)
        if labels == () and Mark.UNLABELLED in marks:
            labels = image.labels
        elif labels is not None and len(labels) != 1 and not self.index.multi_label:
            raise LookupError("an image needs exactly one label, unless data.task is multi")
        if _same(labels, image.labels):
            labels = image.labels
        if earlier and labels == earlier.labels:
            marks |= earlier.marks
        elif earlier and earlier.marks & ORIGINS:  # It stays a test, and counts as corrected.
            marks |= earlier.marks & ORIGINS | Mark.CHANGED
        self.decisions.pop(image.file_path, None)
        self.decisions[image.file_path] = Decision(image.file_path, image.sha256, labels, marks)

    def _given_was_edited(self, match: Match, suggested: Labels | None, before: Labels) -> bool:
        """In a row pasted from label_issues.csv, the user may change either label."""
        if not (cell := match.row.get("given")):
            return False
        if says_exclude(cell) and not self.classes.called(cell):
            return True
        given, image = None, match.image
        with suppress(LookupError):
            given = self.classes.labels(cell, before)
        # The audit never suggests an image's own label, so that has changed since the pasting.
        if suggested is None or _same(suggested, given) or _same(suggested, image.labels):
            return False
        folders = re.split(r"[/\\]", unescape(match.row.get("file_path")))[:-1]
        if match.moved and unescape(cell) in folders:  # The label of the folder that it has left.
            return False
        return not _same(given, before if is_unlabelled(image) else image.labels)

    def _write_decision(self, decision: Decision, replaced: Row | None) -> None:
        number, image = next(self._new_lines), self.index.by_path[decision.file_path]
        ours = {
            "file_path": escape(self._name_of(image)),
            "label": escape(self.classes.cell(decision.labels)),
            "sha256": decision.sha256,
            "review_marks": marks_cell(decision.marks),
        }
        if Mark.RANDOM in decision.marks:
            ours["saved_label"] = ours["label"]
        header = self._header_with(ours, number)
        notes = replaced.notes_for(header) if replaced else []
        row = header._replace(cells=notes).with_cells(**ours)
        self._lines[number] = row.line()
        self._matches[image.file_path].append(Match(number, row, image, moved=False))

    def _write_declarations(self) -> None:
        """Also for the classes that rows only imply, so that no edit takes one from another row."""
        for number, name in zip_longest(list(self._declared), self.classes.added):
            if name is None:
                del self._lines[number], self._declared[number]
            elif self._declared.get(number) != name:
                number = number or next(self._new_lines)
                blank = self._header_above(number)[1]._replace(cells=[])
                cell = escape(self.classes.declaration(name))
                self._lines[number] = blank.with_cells(file_path=NEW_CLASS, label=cell).line()
                self._declared[number] = name

    def _header_above(self, line: int) -> tuple[int, Row]:
        above = (each for each in reversed(self._headers.items()) if each[0] < line)
        return next(above, (0, DEFAULT_HEADER))

    def _header_with(self, columns: Iterable[str], line: int) -> Row:
        """The header above a line, which gains these columns if it lacks them."""
        number, header = self._header_above(line)
        if lacking := {name: name for name in columns if name not in header.columns}:
            header = header.with_cells(**lacking)
            if number:
                self._headers[number], self._lines[number] = header, header.line()
        return header

    def _all_matches(self) -> list[Match]:
        return sorted(match for matches in self._matches.values() for match in matches)

    def _is_a_path(self, name: str) -> bool:
        return name in self.index.by_path or unescape(name) in self.index.by_path

    def _name_of(self, image: ImageRecord) -> str:
        """What cannot be typed is spelt out. The sha256 still finds the image."""
        return " ".join(printable(self.index.public_name(image)).splitlines()).strip()


def _same(first: Labels | None, second: Labels | None) -> bool:
    return first is not None and second is not None and set(first) == set(second)


def _ending(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
