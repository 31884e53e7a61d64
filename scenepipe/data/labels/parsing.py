"""Turns delimited text or JSON into named columns, without yet knowing what they mean."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.labels import headers
from scenepipe.data.user_tables import DELIMITERS, Row, read_rows, split_line
from scenepipe.images.decoding import named_like_an_image

Hits = Callable[[Sequence[str]], int]  # How many of some cells name images.
Record = dict[str, Any]
TOP = 20  # The header is among this many lines that are not blank.
JSON_START = re.compile(r'\s*(?:\[\s*)?(?:\{\s*)?"[^"\n]*"\s*:|\s*\[\s*"[^"\n]*"\s*,')


class Cells(NamedTuple):
    columns: dict[str, Sequence[str]]  # Those without a name are called 1, 2 and so on.
    lines: Sequence[int]
    problems: dict[int, str]  # By line.


def sample[T](items: Sequence[T], size: int = 1000) -> list[T]:
    """The first few, and others from all over: a download may hold only a part of the images."""
    return [*items[:TOP], *items[TOP :: 1 + len(items) // size]]


def outer[T](columns: Sequence[T]) -> list[T]:
    """Where an image's name can be. Searching a thousand columns of numbers would take minutes."""
    return [*columns[:40], *columns[40:][-10:]]


def parse(text: str, file_name: str, hits: Hits) -> Cells | None:
    """None if no column names images."""
    if JSON_START.match(text):
        return _json_cells(text, file_name, hits)
    rows = _delimited_rows(text, file_name, hits)
    return _under_header(rows, hits) if rows else None


def _delimited_rows(text: str, file_name: str, hits: Hits) -> Iterator[Row] | None:
    """Cut at the first delimiter that divides most lines, and leaves the images' names whole."""
    lines = [line.strip(" ") for line in sample(text.splitlines()) if line.strip()]

    def names_in(rows: Iterable[list[str]]) -> int:
        return max(map(hits, zip_longest(*map(outer, rows), fillvalue="")), default=0)

    cuts = {mark: [split_line(line, mark) for line in lines] for mark in f"{DELIMITERS} "}
    counts = {mark: names_in(rows) for mark, rows in cuts.items()}
    fitting = [mark for mark, count in counts.items() if count >= 0.8 * max(1, *counts.values())]
    dividing = [mark for mark in fitting if sum(mark in line for line in lines) > len(lines) / 2]
    widths = (len(row) for row in cuts[" "] if row[1:] and hits(outer(row)))
    if fitting and (dividing[:1] != [" "] or len(set(widths)) < 2):
        return read_rows(text, (dividing or fitting)[0], file_name)
    # Labels or names hold spaces, so cut each line only at its first or its last space.
    fits = {cut: names_in(cut(line, None, 1) for line in lines) for cut in (str.split, str.rsplit)}
    cut, numbered = max(fits, key=fits.__getitem__), enumerate(text.splitlines(), 1)
    rows = (Row(at, cut(line.strip(), None, 1)) for at, line in numbered if line.strip())
    return rows if fits[cut] else None


def _under_header(rows: Iterator[Row], hits: Hits) -> Cells:
    """Without titles, comments, and the repeats of the header that joining two files leaves."""
    top = list(islice(rows, TOP))
    start, header = _header(top, hits)
    lines, table = [], []
    for line, cells in chain(top[start:], rows):
        if cells != header and (not cells[0].startswith("#") or hits(cells[:1])):
            lines.append(line)
            table.append(tuple(cells))  # The garbage collector skips a million tuples, not lists.
    # CelebA's header, and those that R writes, have no name for the first column.
    is_short = set(map(len, table[:TOP])) == {len(header) + 1}
    if header[1:] and is_short and not headers.is_called(header[0], headers.PATH):
        header = ["", *header]
    header = header or [""] * max(map(len, table), default=0)
    names = [name or str(at) for at, name in enumerate(header, 1)]
    counts = Counter(names)
    names = [name if counts[name] == 1 else f"{name}.{at}" for at, name in enumerate(names, 1)]
    columns = [[row[at] if at < len(row) else "" for row in table] for at in range(len(names))]
    overlong = [line for line, row in zip(lines, table, strict=True) if len(row) > len(names)]
    problem = "more cells than the header has; put quotes around the value"
    return Cells(dict(zip(names, columns, strict=True)), lines, dict.fromkeys(overlong, problem))


def _header(top: list[Row], hits: Hits) -> tuple[int, list[str]]:
    """Where the data starts, and the header if there is one.

    Titles can stand above the header, and rows for missing images below it.
    """
    columns = list(zip_longest(*(row.cells for row in top), fillvalue=""))
    # A download may lack all of the first images.
    names = max(outer(columns), key=lambda own: (hits(own), sum(map(named_like_an_image, own))))
    is_usual = [headers.is_called(name, headers.PATH) for name in names]
    naming = (at for at, name in enumerate(names) if hits([name]) and not is_usual[at])
    first = next(naming, len(top) - 1)
    width, comments = len(top[first].cells), sum(row.cells[0].startswith("#") for row in top)

    def may_be_header(at: int) -> bool:
        cells, name = top[at].cells, names[at]
        if sum(map(bool, cells)) < min(2, width) or (comments > 1 and cells[0].startswith("#")):
            return False
        is_row = named_like_an_image(name) or re.search(r"^# |\d", name)  # Or a comment.
        return is_usual[at] or (len(cells) >= width - 1 and not is_row)

    if above := list(filter(may_be_header, range(first))):
        at = max(reversed(above), key=is_usual.__getitem__)
        return at + 1, top[at].cells
    return next((at for at in range(first) if named_like_an_image(names[at])), first), []


def _json_cells(text: str, file_name: str, hits: Hits) -> Cells:
    # Numbers stay text, so that the class 1 never becomes 1.0.
    loads = json.JSONDecoder(parse_int=str, parse_float=str).decode
    try:
        if re.match(r"\s*\{.*\}\s*[\r\n]\s*\{", text):
            value = [loads(line) for line in re.split(r"[\r\n]", text) if line.strip()]
        else:
            value = loads(text)
        records = list(_records(value, hits))
    except (ValueError, RecursionError) as error:
        raise ScenepipeError(f"{file_name} is not valid JSON ({error}).") from None
    except AttributeError, KeyError, TypeError:
        raise ScenepipeError(f"{file_name} is JSON of a form that is not read.") from None
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [_cell(record.get(name)) for record in records] for name in names}
    return Cells(dict(columns), range(1, len(records) + 1), {})


def _records(value: Any, hits: Hits) -> Iterator[Record]:
    if isinstance(value, list):
        if all(isinstance(each, dict) and {"data", "annotations"} <= set(each) for each in value):
            yield from _label_studio(value)
        else:
            yield from (_record(each, "path") for each in value)
    elif {"images", "annotations", "categories"} <= set(value):
        yield from _coco(value)
    elif hits(sample(list(value))):  # {"1.jpg": "cat"}
        yield from ({"path": path} | _record(each, "label") for path, each in value.items())
    else:  # {"cat": ["1.jpg"]} or {"train": ["1.jpg"]}
        lists = {key: items for key, items in value.items() if isinstance(items, list)}
        for key, items in lists.items():
            if any(isinstance(each, dict) for each in items) or hits(sample(list(map(str, items)))):
                yield from ({"key": key} | _record(each, "path") for each in items)


def _record(value: Any, name: str) -> Record:
    return value if isinstance(value, dict) else {name: value}


def _coco(data: Record) -> Iterator[Record]:
    """An image's labels are the categories of its annotations."""
    names = {category["id"]: category["name"] for category in data["categories"]}
    labels: dict[str, set[str]] = {image["id"]: set() for image in data["images"]}
    for each in data["annotations"]:
        labels[each["image_id"]].add(names[each["category_id"]])
    for image in data["images"]:
        yield image | {"id": "", "label": sorted(labels[image["id"]])}


def _label_studio(tasks: list[Record]) -> Iterator[Record]:
    """A record for each annotation. To choose nothing is an answer too."""
    answers = [
        [_choices(each["result"]) for each in task["annotations"] if not each.get("was_cancelled")]
        for task in tasks
    ]
    nothing: Record = {name: [] for own in answers for each in own for name in each}
    for task, own in zip(tasks, answers, strict=True):
        yield from [task["data"] | (each or nothing) for each in own] or [task["data"]]


def _choices(results: list[Record]) -> Record:
    """What was chosen, under the name of each question."""
    chosen: dict[str, set[str]] = {}
    for result in results:
        if names := chosen_names(result.get("value", {})):
            chosen.setdefault(result.get("from_name", "result"), set()).update(names)
    return {name: sorted(names) for name, names in chosen.items()}


def chosen_names(value: Record) -> list[str]:
    """The labels in one of Label Studio's answers. One from a taxonomy keeps its whole path."""
    return [*value.get("choices", ()), *(" > ".join(path) for path in value.get("taxonomy", ()))]


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
