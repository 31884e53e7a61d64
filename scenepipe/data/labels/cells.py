"""Reads the labels in a table's cells: one name, a list, or 0/1 columns.

A row's labels are None where it says nothing, and empty where it says that none applies.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import compress

from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.core.records import NO_LABELS, Labels, SplitName, TaskName
from scenepipe.data.labels import headers
from scenepipe.data.labels.parsing import chosen_names
from scenepipe.data.labels.split_names import split_named
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import composed
from scenepipe.data.params import AUTO, NONE, Reading

ZEROS = r"(?:[.,]0*)?(?:e[-+]?0+)?"  # As in 1.0 and in NumPy's 1.000e+00.
YES = re.compile(rf"1{ZEROS}|true|yes|y|x", re.IGNORECASE)
YES_OR_NO = re.compile(rf"{YES.pattern}|(?:0|-1){ZEROS}|false|no|n|", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
BRACKETS = re.compile(r'\[(.*)\]|[({](\s*["\'].*)[)}]')  # As JSON, Python or NumPy writes a list.
NESTED = re.compile(r'\[?\{\s*"[^"]*"\s*:')
PUNCTUATION, SPACE = "|;,", " "  # Those that are rarest inside a name come first.


def labels_of_flags(columns: Mapping[str, Sequence[str]]) -> list[Labels | None]:
    """A blank row says nothing, unless the table writes no zeros at all."""
    values = set().union(*columns.values())
    yes = set(filter(YES.fullmatch, values))
    writes_zeros = bool(values - yes - {""})
    unlabelled = {name for name in columns if split_named(name) == SplitName.UNLABELLED}

    def labels_of(row: tuple[str, ...]) -> Labels | None:
        names = set(compress(columns, map(yes.__contains__, row)))
        is_silent = (names and names <= unlabelled) or (writes_zeros and not any(row))
        return None if is_silent else Labels(tuple(sorted(names - unlabelled)))

    return [labels_of(row) for row in zip(*columns.values(), strict=True)]


def labels_of_column(cells: Sequence[str], separators: Sequence[str]) -> list[Labels | None]:
    """A blank cell says nothing among lists in brackets, since those have `[]` for no label."""
    values = set(cells) - {""}
    written = written_lists(values)
    lists = {value: parts(value, separators) for value in values} | written
    is_binary = set().union(*lists.values()) <= {"0", "1", "0.0", "1.0"}
    lengths = set(map(len, lists.values()))
    if is_binary and len(lengths) == 1 and min(lengths) > 1:  # [0, 1, 1] has the labels 1 and 2.
        lists = {
            value: [str(at) for at, item in enumerate(row) if float(item)]
            for value, row in lists.items()
        }
    labels: dict[str, Labels | None] = {
        value: Labels(tuple(sorted(set(names)))) for value, names in lists.items()
    }
    labels[""] = None if written else NO_LABELS
    return [labels[cell] for cell in cells]


def parts(value: str, separators: Sequence[str]) -> list[str]:
    pieces = re.split("|".join(map(re.escape, separators)), value) if separators else [value]
    return list(filter(None, map(str.strip, pieces)))


def written_lists(values: Collection[str]) -> dict[str, list[str]]:
    """The items of the values in brackets. `[unknown]` among plain names is one of the names."""
    matches = {value: match for value in values if (match := BRACKETS.fullmatch(value))}
    lists = {}
    for value, match in matches.items():
        inside = match[match.lastindex or 0]
        if NESTED.match(value):
            lists[value] = _label_studio_cell(value)
        elif not QUOTED.sub("", inside).strip(", "):
            with suppress(ValueError, SyntaxError):
                items = (ast.literal_eval(item).strip() for item in QUOTED.findall(inside))
                lists[value] = list(filter(None, items))
        elif all(map(NUMBER.fullmatch, numbers := parts(inside, ", "))):
            lists[value] = numbers
        elif len(matches) == len(values):
            lists[value] = parts(inside, ",")
    return lists


def _label_studio_cell(value: str) -> list[str]:
    with suppress(ValueError, AttributeError, TypeError):
        answers = json.loads(value if value.startswith("[") else f"[{value}]")
        if all(answer.keys() & {"choices", "taxonomy"} for answer in answers):
            return [name for answer in answers for name in chosen_names(answer)]
    raise ScenepipeError(
        f"The label column holds JSON that is no list of names: {printable(value[:60])}. Export "
        "the labels as names, or set data.label_column to another column."
    )


def holds_lists(values: Collection[str]) -> bool:
    """Such a column may differ in every row, and still hold labels."""
    is_text = not all(map(NUMBER.fullmatch, values))
    is_divided = is_text and any(_parts_stand_alone(values, mark) for mark in PUNCTUATION)
    return is_divided or any(value.startswith(("['", '["')) for value in values)


def known_separators(values: Collection[str], classes: Collection[str]) -> list[str] | None:
    """Those that cut most values into known classes. None if none do."""
    known = set(map(composed, classes))
    fits = {
        marks: sum(known.issuperset(parts(composed(value), marks)) for value in values)
        for marks in ("", *PUNCTUATION, PUNCTUATION, SPACE)
    }
    best = max(fits, key=fits.__getitem__)
    return list(best) if fits[best] > len(values) / 2 else None


def separators_of(
    values: Collection[str], table: str, column: str, reading: Reading, classes: Collection[str]
) -> list[str]:
    """What divides the labels in a cell. Stops where a cell could be one name or a list."""
    if reading.separator != AUTO:
        return {NONE: [], "space": [SPACE]}.get(reading.separator, [reading.separator])
    if reading.task == TaskName.SINGLE or written_lists(values):
        return []
    if classes and (known := known_separators(values, classes)) is not None:
        return known
    is_multi, is_tags = reading.task == TaskName.MULTI, headers.is_called(column, headers.TAGS)
    possible = [mark for mark in PUNCTUATION if _may_divide(values, mark, is_multi)]
    if _parts_stand_alone(values, SPACE) or _are_word_lists(values, is_tags and not possible):
        possible.append(SPACE)
    if not possible or (len(possible) == 1 and (is_multi or is_tags)):
        return possible
    # `1,5` beside `1` and `5` may be a number, and `tiger shark` may be a name.
    plain = [mark for mark in possible if _parts_stand_alone(values, mark)]
    if plain and SPACE not in possible and not all(map(NUMBER.fullmatch, values)):
        return plain
    example = min(value for value in values if possible[0] in value)
    raise QuestionError(
        f'In {table}, "{example}" could be one name or a list',
        [
            choice("separator", NONE, "each cell is the name of one class"),
            *(choice("separator", mark.strip() or "space", "it is a list") for mark in possible),
        ],
    )


def _may_divide(values: Collection[str], mark: str, is_multi: bool) -> bool:
    """Whether a part of one value is in another too. `tench, Tinca tinca` has no such part."""
    uses = Counter(part for value in values for part in set(parts(value, mark)))
    marked = (value for value in values if mark in value)
    return any(is_multi or uses[part] > 1 for value in marked for part in parts(value, mark))


def _are_word_lists(values: Collection[str], is_tags: bool) -> bool:
    """The words of names recur too, as in `ace of clubs`, but they do not also stand alone."""
    if is_tags:
        return _may_divide(values, SPACE, is_multi=False)
    rows = [value.split() for value in values if not set(value) & set(PUNCTUATION)]
    has_lone_word = any(word in values for row in rows if row[1:] for word in row)
    return has_lone_word and len(rows) > len(set().union(*rows))


def _parts_stand_alone(values: Collection[str], mark: str) -> bool:
    """Whether some value is made wholly of other values, as `sea;sky` is of `sea` and `sky`."""
    rows, alone = (parts(value, mark) for value in values), set(values)
    return any(len(row) > 1 and alone.issuperset(row) for row in rows)
