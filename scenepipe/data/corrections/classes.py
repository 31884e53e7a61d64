"""The label cell of corrections.csv: the classes that it may name, and what it asks for."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property

from scenepipe.core.errors import some
from scenepipe.core.records import Labels, natural_order
from scenepipe.core.sheets import unescape
from scenepipe.core.tables import labels_cell, parse_labels
from scenepipe.data.names import composed

NEW_CLASS = "(new class)"  # In place of a path.
SHA256 = re.compile(r"[0-9a-fA-F]{64}")
CONTROL = re.compile(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]")
# A spreadsheet takes +sea for a formula, so there are words too.
EDIT = re.compile(r"(?:(?P<add>\+|add\s)|-|remove\s)\s*(?P<name>.+)", re.IGNORECASE)
SHORTEST_WITH_TYPOS = 3  # Names such as A and B are always one typo apart.

NUMBER = re.compile(r"(?P<number>[+-]?\d*[.,]?\d+(?:e[+-]?\d{1,3})?)(?P<percent>%?)", re.I)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What a spreadsheet would read as a date or a time, and what it may write back for one.
DATE_TYPED = re.compile(rf"\d+([-/.:]\d+){{1,2}}|{MONTH}[- ]?\d+|\d+[- ]?{MONTH}", re.I)
DATE_SAVED = re.compile(
    r"\d+[-/.:]\d+[-/.:]\d+.*|\d{1,2}[-/. ]+[^\W\d]{3,5}\.?([- ]\d+)?|[^\W\d]{3,5}\.?[- ]\d{1,2}"
    r"|0\d[-/.:]\d\d|\d+月\d+日|[34]\d{4}"
)


def says_exclude(typed: str) -> bool:
    return typed.lower() in ("exclude", "(exclude)")


class ClassList:
    """The source's classes, and then those that the file adds. Failures are LookupErrors."""

    def __init__(self, supplied: list[str], multi_label: bool) -> None:
        self._multi_label = multi_label
        self._names: dict[str, str] = {}
        self._by_number: dict[Decimal, list[str]] = {}
        self._like_dates: list[str] = []
        self._implied: set[str] = set()
        self.added: list[str] = []
        for name in supplied:
            self._register(name)

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def called(self, typed: str) -> str | None:
        return self._names.get(composed(typed)) or self._names.get(composed(unescape(typed)))

    def add(self, name: str) -> None:
        if composed(name) in self._names:
            return
        if says_exclude(name) or SHA256.fullmatch(name):
            raise LookupError(f"{name} has a meaning of its own, so it cannot be a new class")
        if not name or name != name.strip() or CONTROL.search(name):
            raise LookupError("a new class needs a name on one line, without spaces around it")
        self._by_typo.update(dict.fromkeys(_typos(name) - self._by_typo.keys(), name))
        self._register(name)
        self.added.append(name)

    def add_implied(self, cells: Iterable[str]) -> None:
        """Add the names that can be no accident. Of two that look alike, the commoner counts."""
        uses: Counter[str] = Counter()
        for cell, count in Counter(cells).items():
            for part in self._parts(cell):
                uses[_unsigned(part) if self._multi_label else part] += count

        def order(name: str) -> tuple[bool, bool, int]:
            """After the names that it may be made of: `sea sky` is two labels, `4-Jun` is `4-6`."""
            return " " in name, bool(DATE_SAVED.fullmatch(name)), -uses[name]

        for name in sorted(uses, key=order):
            is_plain = re.fullmatch(r"\w[^;,|]*", name) and not CONTROL.search(name)
            is_taken = self.called(name) or says_exclude(name) or SHA256.fullmatch(name)
            if is_plain and not is_taken and not self.lookalike(name):
                self.add(name)
                self._implied.add(name)

    def lookalike(self, name: str) -> str | None:
        """The class, or the word exclude, that a typo or a spreadsheet may have made `name` of."""
        found = [self._by_typo.get(typo) for typo in sorted(_typos(name))]
        found += self._same_number(name)
        if DATE_SAVED.fullmatch(name):
            digits = set(re.findall(r"[1-9]\d*", name))
            respelt = (each for each in self._like_dates if _format(each) != _format(name))
            found += sorted(respelt, key=lambda each: -sum(number in each for number in digits))
        if self._multi_label:
            found += map(self.called, name.split())
        return next(filter(None, found), None)

    def labels(self, cell: str, before: Labels) -> Labels | None:
        """What a cell asks for, in order. None excludes the image."""
        if name := self.called(cell):
            return Labels((name,))
        if says_exclude(cell):
            return None
        parts = [word for part in self._parts(cell) for word in self._words(part)]
        edits = [edit for part in parts if not self.called(part) and (edit := EDIT.fullmatch(part))]
        if not self._multi_label or not edits:
            return in_order(map(self._class, parts))
        if len(edits) < len(parts):
            raise LookupError(f"{cell} should give all the labels, or only changes such as +name")
        added = {self._class(edit["name"]) for edit in edits if edit["add"]}
        removed = {self._class(edit["name"]) for edit in edits if not edit["add"]}
        return in_order({*before, *added} - removed)

    def cell(self, labels: Labels | None) -> str:
        """A JSON list wherever the plain name might not come back from a spreadsheet."""
        if labels is None:
            return "(exclude)" if self.called("exclude") else "exclude"
        plain = labels_cell(labels)
        at_risk = DATE_TYPED.fullmatch(plain) or len(self._same_number(plain)) > 1
        unreadable = plain != plain.strip() or CONTROL.search(plain) or SHA256.fullmatch(plain)
        return json.dumps(labels) if at_risk or unreadable else plain

    def declaration(self, name: str) -> str:
        """The cell of a `(new class)` row, which alone says how a number is spelt."""
        return json.dumps([name]) if NUMBER.fullmatch(name) else self.cell(Labels((name,)))

    def _register(self, name: str) -> None:
        self._names[composed(name)] = name
        if (number := _as_number(name)) is not None:
            self._by_number.setdefault(number, []).append(name)
        if DATE_TYPED.fullmatch(name):
            self._like_dates.append(name)

    def _same_number(self, name: str) -> list[str]:
        number = _as_number(name)
        return [] if number is None else self._by_number.get(number, [])

    @cached_property
    def _by_typo(self) -> dict[str, str]:
        names = ["exclude", *reversed(self.names)]
        return {typo: name for name in names for typo in _typos(name)}

    def _parts(self, cell: str) -> list[str]:
        if self.called(cell):
            return [cell]
        if (listed := parse_labels(cell)) != (cell,):
            return list(map(str, listed))
        if not self._multi_label:
            return [cell]
        parts = re.split(r"[;,|]", unescape(cell).strip("[]"))
        return [name for part in parts if (name := part.strip(" '\""))]

    def _words(self, part: str) -> list[str]:
        """Spaces separate labels only where every word is one, so `blue morpho` stays whole."""
        words = part.split()
        are_labels = self._multi_label and all(self.called(_unsigned(word)) for word in words)
        return words if words and are_labels and not self.called(_unsigned(part)) else [part]

    def _class(self, typed: str) -> str:
        if name := self.called(typed):
            return name
        match self._same_number(typed):
            case [name] if name not in self._implied:  # A spreadsheet saves 00012 as 12.
                return name
        problem = f"{typed} is neither exclude nor a class ({some(sorted(self.names))})."
        if alike := self.lookalike(typed):
            problem += f" Did you mean {alike}?"
        if alike in self._like_dates:
            problem += f' A spreadsheet turns that into a date, unless you write ["{alike}"].'
        raise LookupError(f"{problem} To add a class, write the row {NEW_CLASS},{typed}")


def in_order(names: Iterable[str]) -> Labels:
    return Labels(tuple(sorted(set(names), key=natural_order)))


def _unsigned(part: str) -> str:
    edit = EDIT.fullmatch(part)
    return edit["name"] if edit else part


def _as_number(name: str) -> Decimal | None:
    if not (found := NUMBER.fullmatch(name)):
        return None
    return Decimal(found["number"].replace(",", ".")) / (100 if found["percent"] else 1)


def _format(date: str) -> str:
    return re.sub(r"\d", "0", re.sub(r"[^\W\d]+", "a", date))


def _typos(name: str) -> set[str]:
    """Two names share one of these if a letter is missing, added, wrong or out of place.

    Digits are never typos: grade1 and grade2 are two classes.
    """
    plain = re.sub(r"[\s_]", "", composed(name).casefold())
    if len(plain) < SHORTEST_WITH_TYPOS:
        return {plain}
    places = (at for at, letter in enumerate(plain) if not letter.isdigit())
    return {plain, *(plain[:at] + plain[at + 1 :] for at in places)}
