"""Chooses, among the tables that name the images, those that label them, and their columns."""

import posixpath
import re

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName
from scenepipe.data.labels.tables.columns import Columns, LabelColumns, ambiguous
from scenepipe.data.labels.tables.rows import Listing, read_rows
from scenepipe.data.labels.tables.search import is_labels_csv
from scenepipe.data.labels.tables.separators import WHOLE, Division, division_of
from scenepipe.data.labels.tables.table import LabelTable
from scenepipe.data.labels.tables.task import MIN_REPEATED
from scenepipe.data.labels.tables.values import different, written_lists
from scenepipe.data.params import AUTO, Reading

SUBMISSION = re.compile(r"submi(?:t|ssion)", re.IGNORECASE)
FRACTION = re.compile(r"0[.,]\d*[1-9]\d*")


def choose_listings(tables: list[LabelTable], reading: Reading) -> list[Listing]:
    """The main table first, then the others, with or without labels. Empty if none has labels."""
    if reading.labels == AUTO or len(tables) > 1:
        tables = [each for each in tables if not SUBMISSION.search(posixpath.basename(each.path))]
    options = {each: _options(each, reading.label_column) for each in map(Columns, tables)}
    labelled = [columns for columns in options if options[columns]]
    if not labelled:
        if tables and reading.label_column != AUTO:
            raise no_column("data.label_column", reading.label_column, tables)
        return []
    main = max(labelled, key=lambda columns: _weight(columns, options[columns]))
    if len(options[main]) > 1:
        names = some(",".join(each) for each in options[main])
        raise ambiguous(
            f"In {main.table.path}, any of {names} could be the label column",
            [f"data.label_column: {main.describe(each)}" for each in options[main]],
        )
    [labels] = options.pop(main)
    beside = {each: _labels_beside(main, labels, each, options[each]) for each in options}
    # The sets of one data set write their labels alike, and a small one shows too little alone.
    alike = [main, *(each for each in beside if beside[each] == labels)]
    division = _division(alike, labels, reading)
    listings = [read_rows(main, labels, main.groups(reading.group_column, labels), division)]
    for each, own in beside.items():
        divided = division if each in alike else _division([each], own, reading)
        listings.append(_beside(listings[0], each, own, divided, reading))
    return listings


def _division(tables: list[Columns], labels: LabelColumns, reading: Reading) -> Division:
    if len(labels) != 1:
        return WHOLE
    [name], first = labels, tables[0].table
    values = list({value for each in tables for value in different(each.table.cells[name])})
    if written_lists(values):
        return WHOLE
    rows = first.cells[[first.path_column, name]]
    repeats = rows[rows[first.path_column].duplicated(keep=False)].drop_duplicates()
    row_each = repeats[first.path_column].duplicated().sum() > MIN_REPEATED * len(rows)
    in_labels_csv = is_labels_csv(first.path)
    return division_of(values, name, reading, in_labels_csv=in_labels_csv, row_each=row_each)


def no_column(param: str, typed: str, tables: list[LabelTable]) -> ScenepipeError:
    found = some((f"{table.path} has {some(table.cells, 30)}" for table in tables), 3, "; ")
    return ScenepipeError(
        f"{param} is {typed}, but no table that names the images has that column. "
        + (f"{found}." if tables else f"There is no such table, so set {param} to auto.")
    )


def _options(columns: Columns, typed: str) -> list[LabelColumns]:
    if typed == AUTO:
        return columns.possible_labels
    return list(filter(None, [columns.typed_labels(typed)]))


def _varies(columns: Columns, labels: LabelColumns) -> bool:
    return any(columns.table.cells[name].nunique() > 1 for name in labels)


def _weight(columns: Columns, options: list[LabelColumns]) -> tuple[int, ...]:
    """The main table has labels that differ, is for training, and is clear about its labels."""
    return (
        _varies(columns, options[0]),
        columns.table.split_name in (None, SplitName.TRAIN),
        _is_clear(columns, options[0]),
        len(options) == 1,
        len(columns.table.cells),
    )


def _is_clear(columns: Columns, labels: LabelColumns) -> bool:
    return len(labels) > 1 or labels in columns.named_labels


def _beside(
    main: Listing, columns: Columns, labels: LabelColumns, division: Division, reading: Reading
) -> Listing:
    """Read another table, for its labels or else as a mere list of images."""

    def read(labels: LabelColumns) -> Listing:
        group = main.group_column and columns.table.column(main.group_column)
        group = group or columns.groups(reading.group_column, labels or main.label_columns)
        return read_rows(columns, labels, group, division)

    listing = read(labels)
    return listing if _are_labels(listing, main) else read(())


def _labels_beside(
    main: Columns, labels: LabelColumns, columns: Columns, options: list[LabelColumns]
) -> LabelColumns:
    """The columns that match the main table's labels, or that clearly are labels too."""
    table = columns.table
    if len(labels) > 1:  # Each set's 0/1 columns may lack a class.
        if flags := next((each for each in options if len(each) > 1), None):
            return flags
    elif labels[0] in table.cells and labels[0] != table.path_column:
        same_width = len(table.cells.columns) == len(main.table.cells.columns)
        if table.has_header or same_width:
            return labels
    if len(options) != 1:
        return ()
    # A contest's test.csv has the other columns of train.csv, and none of them is a label.
    is_other_column = table.has_header and options[0][0] in main.table.cells
    return () if is_other_column else options[0]


def _are_labels(listing: Listing, main: Listing) -> bool:
    if not listing.label_columns:
        return True
    classes, known = listing.classes(), main.classes()
    if not classes:
        return False
    # A contest fills the test set's labels with one value, or with made-up probabilities.
    if listing.table.split_name in (None, SplitName.TEST) and len(known) > 1:
        answers = {entry.labels for entry in listing.entries.values() if entry.labels}
        is_constant = len(answers) == 1 and len(listing.entries) > 2
        if is_constant or any(map(FRACTION.fullmatch, classes - known)):
            return False
    clear, main_clear = (_is_clear(each.columns, each.label_columns) for each in (listing, main))
    return clear or not main_clear or bool(classes & known)
