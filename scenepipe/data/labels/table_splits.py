"""Splits from tables: a column, or the name of a table or of a mere list of images."""

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName
from scenepipe.data.labels.cells import YES
from scenepipe.data.labels.files import exclusion
from scenepipe.data.labels.split_names import split_mentioned, without_split
from scenepipe.data.labels.table import Table, no_such_column, ticked_split
from scenepipe.data.manifest import Manifest, QuestionError, choice
from scenepipe.data.params import AUTO, NONE, Reading

HELD_OUT_LAST = (SplitName.UNLABELLED, SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST)
MAX_SHARED = 0.05  # Tables that differ on more of their images are rival splits, not a slip.
NO_COLUMN = choice("split_column", NONE, "take no split from a column or a mere list")


def add_splits(manifest: Manifest, tables: list[Table], reading: Reading) -> None:
    """`manifest` has the folders' splits already. A declared column overrules all else."""
    labelling = [table for table in tables if table.label_columns]
    is_declared = reading.split_column not in (AUTO, NONE)
    if is_declared and not any(table.split_column for table in tables):
        raise no_such_column("split_column", reading.split_column, tables)
    by_name = {AUTO: tables, NONE: labelling}.get(reading.split_column, [])
    if len(labelling) == 1 and not manifest.class_parents and not _is_a_contest(labelling, tables):
        # The only table of labels is no part of a split, whatever it is called.
        by_name = [table for table in by_name if table not in labelling]
    givers = [each for each in tables if each.split_column or (each.split and each in by_name)]
    listed: dict[str, SplitName] = {}
    twice = 0
    for table in givers:
        own = _splits_of(table, is_declared)
        clashes = [path for path, split in own.items() if listed.get(path, split) != split]
        if len(clashes) > max(1, MAX_SHARED * len(own)):
            raise _rival_splits(givers, labelling, reading)
        listed |= own | {p: max(own[p], listed[p], key=HELD_OUT_LAST.index) for p in clashes}
        twice += len(clashes)
    if not is_declared:
        twice += _keep_held_out_folders(manifest, listed, givers)
    manifest.splits |= listed
    if givers:
        places = (f"{each.path} ({each.split_column or each.split})" for each in givers)
        manifest.notices.append(f"The split comes from {some(places, 4)}.")
    if twice:
        manifest.notices.append(
            f"{twice:,} images are in two splits, and stay in the held-out one."
        )


def _is_a_contest(labelling: list[Table], tables: list[Table]) -> bool:
    """Its test.csv may reuse the numbers of train.csv, and must not take those images."""
    return labelling[0].split == SplitName.TRAIN and any(t.split == SplitName.TEST for t in tables)


def _splits_of(table: Table, is_declared: bool) -> dict[str, SplitName]:
    if column := table.split_column:
        read = _ticked if table.values[column] and not table.odd_flags(column) else _named
        meanings = read(table, column, is_declared)
        splits = table.by_image(map(meanings.__getitem__, table.columns[column]))
    else:
        splits = table.by_image([table.split or SplitName.TRAIN] * len(table.images))
    table.check()
    return splits


def _named(table: Table, column: str, is_declared: bool) -> dict[str, SplitName]:
    """A blank cell means train, and `PublicTest` is a test set."""
    meanings = {value: split for value in table.values[column] if (split := split_mentioned(value))}
    if odd := table.values[column] - meanings.keys():
        if not meanings and not is_declared:
            raise _unknown_names(table, column)
        table.flag_rows(column, odd, "not train, val, test or unlabelled")
    return dict.fromkeys(["", *odd], SplitName.TRAIN) | meanings


def _ticked(table: Table, column: str, is_declared: bool) -> dict[str, SplitName]:
    ticked = ticked_split(column)
    if not ticked and not is_declared:
        raise _unknown_names(table, column)
    ticked = ticked or SplitName.TEST
    other = SplitName.TEST if ticked == SplitName.TRAIN else SplitName.TRAIN
    values = {"", *table.values[column]}
    meanings = {value: ticked if YES.fullmatch(value) else other for value in values}
    training = sum(meanings[cell] == SplitName.TRAIN for cell in table.columns[column])
    if not is_declared and training < len(table.images) / 2:
        raise QuestionError(
            f"As a split, column {column} of {table.path} would leave only {training:,} of "
            f"{len(table.images):,} images to train on, so it may mean something else",
            [NO_COLUMN, choice("split_column", column, f"true means {ticked}")],
        )
    return meanings


def _unknown_names(table: Table, column: str) -> ScenepipeError:
    return QuestionError(
        f"Column {column} of {table.path} holds {some(sorted(table.values[column]), 4)}. To use "
        "it as the split, write train, val and test there",
        [NO_COLUMN],
    )


def _keep_held_out_folders(
    manifest: Manifest, listed: dict[str, SplitName], givers: list[Table]
) -> int:
    """A table may hold out images of the train folder, but not train on those of a test folder."""
    held_out = (SplitName.VALIDATION, SplitName.TEST)
    moved = [
        path
        for path, split in listed.items()
        if split == SplitName.TRAIN and manifest.splits.get(path) in held_out
    ]
    optional = [table for table in givers if table.split_column or not table.label_columns]
    if optional and len(moved) > max(1, MAX_SHARED * len(listed)):
        raise QuestionError(
            f"{some(table.path for table in optional)} and the folders give different splits, "
            f"such as for {moved[0]}",
            [*_column_choices(givers), NO_COLUMN],
        )
    for path in moved:
        del listed[path]
    return len(moved)


def _rival_splits(givers: list[Table], labelling: list[Table], reading: Reading) -> ScenepipeError:
    """Such as train1.txt and test1.txt beside train2.txt and test2.txt."""
    versions: dict[tuple[str, ...], list[Table]] = {}
    for table in givers:
        versions.setdefault(without_split(table.path), []).append(table)
    kept = list(versions.values()) if len(versions) > 1 else [[table] for table in givers]
    choices = [
        exclusion(
            reading,
            [table.path for table in givers if table not in own],
            f"keeps {some((table.path for table in own), 3)}",
        )
        for own in kept
        if set(labelling) & set(own) or not set(labelling) & set(givers)
    ]
    problem = f"{some(table.path for table in givers)} put the same images in different splits"
    columns = [table.split_column for table in givers if table.split_column]
    is_unique = len(columns) == len(set(columns))
    return QuestionError(problem, [*(_column_choices(givers) if is_unique else []), *choices])


def _column_choices(tables: list[Table]) -> list[str]:
    columns = {table.split_column: table.path for table in tables if table.split_column}
    return [choice("split_column", column, f"of {path}") for column, path in columns.items()]
