"""Splits from tables: a column, or the name of a table or of a mere list of images."""

from scenepipe.core.errors import some
from scenepipe.core.records import SplitName
from scenepipe.data.labels.cells import YES
from scenepipe.data.labels.split_names import split_mentioned, ticked_split, without_split
from scenepipe.data.labels.table import Table, no_such_column
from scenepipe.data.manifest import Manifest, QuestionError, choice, exclusion
from scenepipe.data.params import AUTO, NONE, Reading

HELD_OUT_LAST = (SplitName.UNLABELLED, SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST)
MAX_SHARED = 0.05  # Tables that differ on more of their images are rival splits, not a slip.
NO_COLUMN = choice("split_column", NONE, "take no split from a column or a mere list")


def add_splits(manifest: Manifest, tables: list[Table], reading: Reading) -> None:
    """A table may hold out images of the train folder. Only a declared column trains on others."""
    is_declared = reading.split_column not in (AUTO, NONE)
    if is_declared and not any(table.split_column for table in tables):
        raise no_such_column("split_column", reading.split_column, tables)
    labelling = [table for table in tables if table.label_columns]
    by_name = {AUTO: tables, NONE: labelling}.get(reading.split_column, [])
    # The only table of labels is no part of a split, whatever it is called. But a contest's
    # test.csv may reuse the numbers of train.csv, and must not take those images.
    is_contest = SplitName.TEST in (table.split for table in tables if table not in labelling)
    if len(labelling) == 1 and not manifest.class_parents:
        is_part = is_contest and labelling[0].split == SplitName.TRAIN
        by_name = [table for table in by_name if is_part or table not in labelling]
    used = [each for each in tables if each.split_column or (each.split and each in by_name)]

    folders = {} if is_declared or not used else manifest.splits
    listed = {path: split for path, split in folders.items() if split in HELD_OUT_LAST[2:]}
    twice = 0
    for table in used:
        own = _splits_of(table, is_declared)
        clashes = [path for path, split in own.items() if listed.get(path, split) != split]
        if len(clashes) > max(1, MAX_SHARED * len(own)) and (choices := _choices(used, reading)):
            problem = f"{table.path} and another table or a folder put {len(clashes):,} images"
            raise QuestionError(f"{problem} in different splits, such as {clashes[0]}", choices)
        listed |= own | {p: max(own[p], listed[p], key=HELD_OUT_LAST.index) for p in clashes}
        twice += len(clashes)
    manifest.splits |= listed
    if used:
        places = (f"{each.path} ({each.split_column or each.split})" for each in used)
        manifest.notices.append(f"The split comes from {some(places, 4)}.")
    if twice:
        manifest.notices.append(f"{twice:,} images in two splits stay in the held-out one.")


def _splits_of(table: Table, is_declared: bool) -> dict[str, SplitName]:
    """A blank cell means train, and `PublicTest` is a test set."""
    if not (column := table.split_column):
        return table.by_image([table.split or SplitName.TRAIN] * len(table.lines))
    values, cells = table.values[column], table.columns[column]
    meanings = {value: split for value in values if (split := split_mentioned(value))}
    ticked = ticked_split(column) or (SplitName.TEST if is_declared else None)
    if ticked and values and not table.odd_flags(column):
        other = SplitName.TEST if ticked == SplitName.TRAIN else SplitName.TRAIN
        meanings = {value: ticked if YES.fullmatch(value) else other for value in {"", *values}}
        training = sum(meanings[cell] == SplitName.TRAIN for cell in cells)
        if not is_declared and training < len(cells) / 2:
            raise QuestionError(
                f"As a split, column {column} of {table.path} would leave only {training:,} of "
                f"{len(cells):,} images to train on, so it may mean something else",
                [NO_COLUMN, choice("split_column", column, f"true means {ticked}")],
            )
    if values and not meanings and not is_declared:
        problem = f"Column {column} of {table.path} holds {some(sorted(values), 4)}"
        raise QuestionError(f"{problem}. To split by it, write train, val and test", [NO_COLUMN])
    table.reject(column, values - meanings.keys(), "not train, val, test or unlabelled")
    return table.by_image(meanings.get(cell, SplitName.TRAIN) for cell in cells)


def _choices(tables: list[Table], reading: Reading) -> list[str]:
    """The ways to choose among rival splits, such as train1.txt and train2.txt."""
    columns = [table.split_column for table in tables if table.split_column]
    choices = [choice("split_column", name) for name in columns if columns.count(name) == 1]
    versions = {table.path: without_split(table.path) for table in tables}
    for version in dict.fromkeys(versions.values()):
        if others := [path for path in versions if versions[path] != version]:
            kept = some((path for path in versions if path not in others), 3)
            choices.append(exclusion(reading, others, f"keeps {kept}"))
    is_optional = any(table.split_column or not table.label_columns for table in tables)
    return [*choices, NO_COLUMN] if is_optional else choices
