"""Tells a cell that lists several labels, such as `sea sunset`, from a name of several words.

The evidence is the column's different values: a label recurs, alone or in other company, and the
words of a name mostly do not.
"""

import re
from collections import Counter, defaultdict
from enum import IntEnum
from typing import NamedTuple

from scenepipe.core.records import TaskName
from scenepipe.data.labels.tables import headers
from scenepipe.data.names import composed
from scenepipe.data.params import AUTO, Reading

PUNCTUATION, SPACE = "|;,", " "  # Those that are rarest inside a name come first.
# No list has these, as `no tumor`, `ace of clubs` and a caption do.
PHRASE_WORDS = {"no", "not", "non", "without", "with", "of", "the", "and", "or", "in", "on"}
DECIMAL_COMMA = re.compile(r"[-+]?\d+(?:,\d+)?")
HALF_GRADE = re.compile(r"[-+]?\d+(?:,(?:0|5|25|75))?")


class Verdict(IntEnum):
    NAMES = 0
    LISTS_IF_TOLD = 1  # By `data.task: multi`.
    UNCLEAR = 2
    LISTS = 3


class Division(NamedTuple):
    separators: str = ""
    unclear: bool = False


WHOLE = Division()


def parts(value: str, separators: str) -> list[str]:
    pieces = re.split(f"[{re.escape(separators)}]", value) if separators else [value]
    return list(filter(None, map(str.strip, pieces)))


def division_of(
    values: list[str], header: str, reading: Reading, *, in_labels_csv: bool, row_each: bool
) -> Division:
    """What divides the labels in a column. With `row_each`, several labels take several rows."""
    if reading.task == TaskName.SINGLE:
        return WHOLE
    if known := _by_classes(values, reading.classes):
        return known
    enough = Verdict.UNCLEAR if reading.task == AUTO else Verdict.LISTS_IF_TOLD
    enough = Verdict.LISTS if row_each else enough
    plain = [value for value in values if not any(mark in value for mark in PUNCTUATION)]
    by_spaces, spaced = _by_spaces(plain, header, in_labels_csv), sum(SPACE in v for v in plain)
    # A stray comma does not turn all the lists with spaces into names.
    spaces_lead = by_spaces == Verdict.LISTS and spaced > len(values) - len(plain)
    verdicts = {SPACE: by_spaces} if spaces_lead else {}
    for mark in PUNCTUATION:
        verdict = _by_punctuation(values, mark, header)
        # A table that is typed by hand may mix its separators.
        if verdict >= (Verdict.LISTS if verdicts else enough):
            verdicts[mark] = verdict
            values = list({part for value in values for part in parts(value, mark)})
    if not verdicts and by_spaces >= enough:
        verdicts[SPACE] = by_spaces
    unclear = reading.task == AUTO and bool(verdicts) and max(verdicts.values()) < Verdict.LISTS
    return Division("".join(verdicts), unclear)


def surely_lists(values: list[str], header: str) -> bool:
    found = division_of(values, header, Reading(), in_labels_csv=False, row_each=False)
    return bool(found.separators) and not found.unclear


def _by_classes(values: list[str], classes: tuple[str, ...]) -> Division | None:
    """A model's classes settle it, also for a table that is too short to show anything."""
    if not (known := set(map(composed, classes))):
        return None
    fits = {
        marks: sum(known.issuperset(parts(composed(value), marks)) for value in values)
        for marks in ("", *PUNCTUATION, PUNCTUATION, SPACE)
    }
    best = max(fits, key=fits.__getitem__)
    return Division(best) if fits[best] > len(values) / 2 else None


class _Evidence:
    """What the values look like once they are cut. Shares are from 0 to 1."""

    def __init__(self, rows: list[list[str]]) -> None:
        self.several = several = [row for row in rows if len(row) > 1]
        alone = {row[0] for row in rows if len(row) == 1}
        uses = Counter(part for row in rows for part in set(row))
        positions = defaultdict(set)
        for row in several:
            for position, part in enumerate(row):
                positions[part].add(position)
        combinations = set(map(frozenset, rows))

        # Values whose parts all stand alone too.
        self.built = sum(map(alone.issuperset, several))
        self.recurring = _share([uses[part] > 1 for row in several for part in row])
        # A word of a name keeps its place, while a label moves as others come before it.
        self.moving = _share([len(places) > 1 for places in positions.values()])
        self.fixed = not self.moving and alone.isdisjoint(positions)
        # Values that are another value and one more part.
        self.extending = _share(
            [any(frozenset(row) - {part} in combinations for part in row) for row in several]
        )
        self.values_per_part = len(rows) / max(1, len(uses))
        self.numbers = all(part.isdigit() for part in uses)

    @property
    def mostly_built(self) -> bool:
        return self.built > len(self.several) / 2


def _share(answers: list[bool]) -> float:
    return sum(answers) / max(1, len(answers))


def _by_punctuation(values: list[str], mark: str, header: str) -> Verdict:
    if not any(mark in value for value in values):
        return Verdict.NAMES
    seen = _Evidence([parts(value, mark) for value in values])
    plural = headers.is_called(header, headers.LIST)
    if not plural and all(map(DECIMAL_COMMA.fullmatch, values)):
        could_be_lists = seen.mostly_built and not all(map(HALF_GRADE.fullmatch, values))
        return Verdict.UNCLEAR if could_be_lists else Verdict.LISTS_IF_TOLD
    # `Aves;Corvus` and `Apple, healthy` may be the levels of one name.
    likely = Verdict.UNCLEAR if seen.fixed and not plural else Verdict.LISTS
    if mark != "," or not any(", " in value for value in values):
        if seen.recurring > 0.25:
            return likely
        return Verdict.UNCLEAR if plural else Verdict.LISTS_IF_TOLD
    # A comma and a space are also how `crane, bird` and `tench, Tinca tinca` are written.
    if seen.recurring > 0.75:
        return likely
    return Verdict.UNCLEAR if seen.recurring > 0.25 and not seen.fixed else Verdict.LISTS_IF_TOLD


def _by_spaces(values: list[str], header: str, in_labels_csv: bool) -> Verdict:
    rows = [row for row in map(str.split, values) if PHRASE_WORDS.isdisjoint(map(str.lower, row))]
    seen = _Evidence(rows)
    if len(seen.several) <= len(values) - len(rows):
        return Verdict.NAMES
    plural, tags = (headers.is_called(header, names) for names in (headers.LIST, headers.TAGS))
    recurs, extends = seen.recurring > 0.75, seen.extending > 0.5
    if seen.numbers or (tags and recurs):
        return Verdict.LISTS
    if seen.mostly_built:  # One `orange juice` beside `orange` and `juice` proves nothing.
        return Verdict.LISTS if plural or seen.built > 1 else Verdict.UNCLEAR
    if seen.values_per_part >= 1 and seen.moving >= 0.25:
        many = seen.values_per_part > (1 if plural else 2)
        return Verdict.LISTS if many and (extends or seen.moving > 0.75) else Verdict.UNCLEAR
    if (tags and not seen.fixed) or (seen.built and seen.recurring > 0.6):
        return Verdict.UNCLEAR
    # `sea`, `sea hazy`, `forest hazy` look just like `fig`, `rotten fig`, `rotten pear`. A
    # labels.csv with a column `label` is the plainest table of names, so it is taken as one.
    if recurs and extends and (plural or not in_labels_csv):
        return Verdict.UNCLEAR
    return Verdict.LISTS_IF_TOLD if recurs or seen.built else Verdict.NAMES
