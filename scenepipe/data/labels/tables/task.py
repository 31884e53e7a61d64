"""Decides whether tables give an image one label or several, and stops if that is unclear."""

from collections.abc import Iterator

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import NO_LABELS, TaskName
from scenepipe.data.labels.tables import headers
from scenepipe.data.labels.tables.columns import ambiguous
from scenepipe.data.labels.tables.rows import Listing
from scenepipe.data.labels.tables.search import is_labels_csv
from scenepipe.data.labels.tables.values import different, written_lists
from scenepipe.data.params import AUTO, Reading

# Below these shares of the images, several labels may be slips in a table of one label each.
MIN_SEVERAL, MIN_REPEATED = 0.02, 0.05
MARK_NAMES = {"|": "bars", ";": "semicolons", ",": "commas", " ": "spaces"}
FEW_SLIPS = 3
MAX_EMPTY_ROWS = 0.1  # More rows without a 1 are no mere gaps in a table of one label each.


def task_of(listings: list[Listing], reading: Reading) -> TaskName:
    """The main table comes first. For one label, rows that give more or none become problems."""
    if reading.task == TaskName.MULTI:
        return TaskName.MULTI
    if reading.task == AUTO:
        if any(map(_shows_several, listings)):
            _question_blanks(listings[0])
            return TaskName.MULTI
        for listing in listings:
            _question(listing)
    for listing in listings:
        _require_one_label(listing, reading)
    return TaskName.SINGLE


def _shows_several(listing: Listing) -> bool:
    count = sum(bool(entry.labels) for entry in listing.entries.values())
    if listing.several and len(listing.several) >= MIN_SEVERAL * count:
        return not listing.division.unclear
    repeated = {row.path for row in listing.repeats.values() if row.adds_a_label}
    return len(repeated) > max(FEW_SLIPS, MIN_REPEATED * count) and not _has_opinions(listing)


def _has_opinions(listing: Listing) -> bool:
    """Whether each row is a whole answer, so that rows which differ are a disagreement."""
    cells, columns = listing.table.cells, listing.label_columns
    if len(columns) > 1 or headers.called(cells, headers.RATER):
        return True
    return bool(written_lists(different(cells[columns[0]])))


def _question(listing: Listing) -> None:
    path, entries, empty = listing.table.path, listing.entries, _without_labels(listing)
    if listing.several and listing.division.separators:
        line = min(listing.several)
        cell = listing.table.cells.loc[line, listing.label_columns[0]]
        raise _undecided(
            f'In {path}, line {line}, "{cell}" could be one name or a list',
            single="each cell is the name of one class",
            multi="a cell can list several labels",
        )
    if listing.several:
        raise ScenepipeError(
            f"{_several(listing)}, and the other images have one. Correct those rows, or set "
            "data.task to multi if an image can have several labels."
        )
    if len(listing.label_columns) > 1 and len(empty) > MAX_EMPTY_ROWS * len(entries):
        raise _undecided(
            f"{path} gives {len(empty):,} images a 1 in none of its 0/1 columns, such as "
            f"{empty[0]}, and gives no image more than one",
            single="those images are unlabelled",
            multi="those images show none of the labels",
        )


def _question_blanks(listing: Listing) -> None:
    """To learn from a half-filled table that most images show nothing would ruin the model."""
    empty = _without_labels(listing)
    if len(listing.label_columns) == 1 and len(empty) > len(listing.entries) / 2:
        raise ScenepipeError(
            f"{printable(listing.table.path)} gives {len(empty):,} of {len(listing.entries):,} "
            f"images no label, such as {some(empty[:1])}. If they show none of the labels, set "
            "data.task to multi. If they still await their labels, take their rows out."
        )


def _without_labels(listing: Listing) -> list[str]:
    entries = listing.entries.items()
    return [path for path, entry in entries if entry.labels == NO_LABELS and entry.lacks_a_label]


def _undecided(problem: str, single: str, multi: str) -> ScenepipeError:
    return ambiguous(problem, [f"data.task: single   # {single}", f"data.task: multi   # {multi}"])


def _several(listing: Listing) -> str:
    line, path = min(listing.several.items())
    labels = some(listing.entries[path].labels or (), 4, " and ")
    return printable(
        f"{listing.table.path} has several labels in line {some(map(str, listing.several), 5)}, "
        f"such as {labels} for {path} in line {line}"
    )


def _require_one_label(listing: Listing, reading: Reading) -> None:
    way_out = "If an image can have several labels, set data.task to multi."
    if reading.classes:
        way_out = "Several cannot be scored, as the model gives an image one label."
    if listing.several:
        advice = "Give each image one label"
        if len(listing.label_columns) > 1:
            advice += (
                f", or set data.label_column to one of {some(listing.label_columns)} to use that "
                "alone, or to those that exclude each other, with commas between"
            )
        raise ScenepipeError(f"{_several(listing)}. {advice}. {way_out}")
    for line, row in listing.repeats.items():
        other = "another label" if row.adds_a_label else "other values"
        listing.problems[line] = f"{row.typed} is listed before with {other} (it is {row.path})"
        if row.adds_a_label:
            listing.advice = way_out
    # An export has rows for images that await a label, but in labels.csv a gap is a slip.
    if is_labels_csv(listing.table.path):
        listing.problems |= {line: f"{name} has no label" for line, name in listing.blank.items()}


def about_several(listings: list[Listing], typed: str) -> Iterator[str]:
    """How the tables write several labels."""
    main = listings[0]
    if marks := main.division.separators:
        dividers = " and ".join(MARK_NAMES[mark] for mark in marks)
        way_out = " If each cell is one name, set data.task to single." * (typed == AUTO)
        yield f"The labels in a cell are divided by {dividers}.{way_out}"
    if any(row.adds_a_label for listing in listings for row in listing.repeats.values()):
        yield "An image with several rows has the labels of them all."
    elif typed == TaskName.MULTI and not main.several and len(main.label_columns) == 1:
        yield "Each cell is read as one name. To list several labels, put commas between them."
