"""The label cell of corrections.csv: the classes that it may name, and what it asks for."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from scenepipe.core.errors import some
from scenepipe.core.records import ImageRecord, Labels, TaskName, natural_order
from scenepipe.core.sheets import unescape
from scenepipe.core.tables import labels_cell, parse_labels
from scenepipe.data.corrections.decisions import Catalogue, Edit, Wish
from scenepipe.data.corrections.lines import NEW_CLASS, SHA256
from scenepipe.data.names import composed

SEPARATORS = r"[;,|]"
# A spreadsheet takes +sea for a formula, so there are words too.
CHANGE = re.compile(r"(?:(?P<add>\+|add\s)|-|remove\s)\s*(?P<name>.+)", re.IGNORECASE)
SHORTEST_WITH_SLIPS = 3  # Names such as A and B are always one slip apart.


def says_exclude(typed: str) -> bool:
    return typed.lower() in ("exclude", "(exclude)")


class Vocabulary:
    """The source's classes, and then those that the file adds. Failures are LookupErrors."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._several = catalogue.task == TaskName.MULTI
        self._names = {composed(name): name for name in catalogue.classes}
        self.added: list[str] = []

    @property
    def names(self) -> list[str]:
        return list(self._names.values())

    def called(self, typed: str) -> str | None:
        return self._names.get(composed(typed)) or self._names.get(composed(unescape(typed)))

    def check_new(self, name: str) -> None:
        if says_exclude(name) or SHA256.fullmatch(name):
            raise LookupError(f"{name} has a meaning of its own, so it cannot be a new class")
        if not name.strip() or name != name.strip() or not _is_one_line(name):
            raise LookupError("a new class needs a name on one line, without spaces around it")

    def add(self, name: str) -> None:
        if composed(name) not in self._names:
            self.check_new(name)
            for slip in _slips(name):
                self._by_slip[slip].append(name)
            self._names[composed(name)] = name
            self.added.append(name)

    def drop(self, name: str) -> None:
        for slip in _slips(name):
            self._by_slip[slip].remove(name)
        self.added.remove(name)
        del self._names[composed(name)]

    def add_unmistakable(self, cells: Iterable[str]) -> None:
        """Add the names that can be no slip. Of two that look alike, the commoner is the class."""
        uses: Counter[str] = Counter()
        for cell, count in Counter(cells).items():
            parts = self._parts(cell)
            uses.update(dict.fromkeys(map(_unsigned, parts) if self._several else parts, count))
        # Single words first, so that `sea sky` can turn out to be two labels.
        for name in sorted(uses, key=lambda name: (" " in name, -uses[name])):
            is_plain = re.fullmatch(r"\w[^;,|]*", name) and not SHA256.fullmatch(name)
            is_taken = self.called(name) or says_exclude(name)
            if is_plain and _is_one_line(name) and not is_taken and not self.lookalike(name):
                self.add(name)

    def lookalike(self, name: str) -> str | None:
        """The class, or the word exclude, that `name` may be a slip for."""
        alike = [known for slip in sorted(_slips(name)) for known in self._by_slip.get(slip, ())]
        words = name.split() if self._several else []
        return next(filter(None, [*alike, *map(self.called, words)]), None)

    @cached_property
    def _by_slip(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in (*self._names.values(), "exclude"):
            for slip in _slips(name):
                index[slip].append(name)
        return index

    def wish(self, cell: str) -> Wish:
        if name := self.called(cell):
            return Labels((name,))
        if says_exclude(cell):
            return None
        parts = [word for part in self._parts(cell) for word in self._words(part)]
        changes = [None if self.called(part) else CHANGE.fullmatch(part) for part in parts]
        if not self._several or not any(changes):
            return Labels(tuple(map(self._class, parts)))
        if not all(changes):
            raise LookupError(f"{cell} should give all the labels, or only changes such as +name")
        named = [(change["add"], self._class(change["name"])) for change in filter(None, changes)]
        return Edit(
            add=tuple(name for adds, name in named if adds),
            remove=tuple(name for adds, name in named if not adds),
        )

    def granted(self, wish: Wish, image: ImageRecord, now: Labels | None) -> Labels | None:
        """The labels that an image has after the wish. `now` is None if it is excluded."""
        if wish is None:
            return None
        if isinstance(wish, Edit):
            names = {*(image.labels if now is None else now), *wish.add} - set(wish.remove)
        else:
            names = set(wish)
        if not self._several and len(names) != 1:
            raise LookupError(
                f"{image.file_path} needs exactly one label, unless data.task is multi"
            )
        if names == set(image.labels):
            return image.labels
        return Labels(tuple(sorted(names, key=natural_order)))

    def cell(self, labels: Labels | None) -> str:
        """A decision as corrections.csv spells it."""
        if labels is None:
            return "(exclude)" if self.called("exclude") else "exclude"
        plain = labels_cell(labels)
        survives = plain == plain.strip() and _is_one_line(plain) and not SHA256.fullmatch(plain)
        return plain if survives else json.dumps(labels)

    def _parts(self, cell: str) -> list[str]:
        if self.called(cell):
            return [cell]
        if (listed := parse_labels(cell)) != (cell,):
            return list(map(str, listed))
        if not self._several:
            return [cell]
        parts = re.split(SEPARATORS, unescape(cell).strip("[]"))
        return [name for part in parts if (name := part.strip(" '\""))]

    def _words(self, part: str) -> list[str]:
        """Spaces separate labels only where every word is one, so `blue morpho` stays whole."""
        words = part.split()
        are_labels = self._several and all(self.called(_unsigned(word)) for word in words)
        return words if words and are_labels and not self.called(_unsigned(part)) else [part]

    def _class(self, typed: str) -> str:
        if name := self.called(typed):
            return name
        problem = f"{typed} is neither exclude nor a class ({some(sorted(self.names))})"
        guess = f" Did you mean {alike}?" if (alike := self.lookalike(typed)) else ""
        raise LookupError(f"{problem}.{guess} To add a class, write the row {NEW_CLASS},{typed}")


def _unsigned(part: str) -> str:
    change = CHANGE.fullmatch(part)
    return change["name"] if change else part


def _is_one_line(text: str) -> bool:
    return not re.search(r"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]", text)


def _slips(name: str) -> set[str]:
    """Two names share one of these if a letter is missing, added, wrong or out of place.

    Digits are never slips: grade1 and grade2 are two classes.
    """
    plain = re.sub(r"[\s_]", "", composed(name).casefold())
    if len(plain) < SHORTEST_WITH_SLIPS:
        return {plain}
    places = (at for at, letter in enumerate(plain) if not letter.isdigit())
    return {plain, *(plain[:at] + plain[at + 1 :] for at in places)}
