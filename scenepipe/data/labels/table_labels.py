"""Labels from tables. Every table with labels is used, or agrees with those that are."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence

from scenepipe.core.errors import ScenepipeError, bad_rows, some
from scenepipe.core.records import Labels, Skipped, SplitName, TaskName, in_words
from scenepipe.data.groups import predicts_labels
from scenepipe.data.labels import headers
from scenepipe.data.labels.cells import (
    known_separators,
    labels_of_column,
    labels_of_flags,
    separators_of,
    written_lists,
)
from scenepipe.data.labels.files import exclusion
from scenepipe.data.labels.split_names import without_split
from scenepipe.data.labels.table import LabelColumns, Table
from scenepipe.data.manifest import Manifest, QuestionError, choice
from scenepipe.data.params import AUTO, FOLDERS, NONE, Reading

SUBMISSION = re.compile(r"submi(?:t|ssion)", re.IGNORECASE)
# Below these shares of the images, several labels may be slips in a table of one label each.
MIN_SEVERAL, MIN_REPEATED = 0.02, 0.05
FEW_SLIPS = 3
MAX_EMPTY_ROWS = 0.1  # More rows without a 1 are no mere gaps in a table of one label each.


def is_submission(table: Table) -> bool:
    """A contest's example of an answer, whose labels are made up."""
    return bool(SUBMISSION.search(posixpath.basename(table.path)))


def read_tables(tables: list[Table], reading: Reading) -> Manifest | None:
    """None if no table has any."""
    options = {table: table.label_options for table in tables if table.label_options}
    if not options and reading.label_column == AUTO:
        options = {table: table.quantities for table in tables if table.quantities}
    if not options:
        return None
    main = max(options, key=_precedence)
    if len(options[main]) > 1:
        names = some(",".join(columns) for columns in options[main])
        problem = f"In {main.path}, any of {names} could be the label column"
        raise QuestionError(problem, map(main.choice_of, options[main]))
    [columns] = options[main]
    _refuse_measurements(main, columns, reading)

    alike = [table for table in tables if _has_columns(table, columns, main)]
    separators: list[str] = []
    if len(columns) == 1:
        # The splits of one data set write their labels alike, and a small one shows too little.
        values = set().union(*(table.values[columns[0]] for table in alike))
        known = [*reading.classes, *(name for table in tables for name in table.flags)]
        separators = separators_of(values, main.path, columns[0], reading, known)
    manifest = Manifest(_labels(main, columns, separators))
    main.label_columns = columns
    renamed: dict[Labels, Labels] = {}
    for table in tables:
        if table is main:
            continue
        if table in alike:
            _refuse_filler(table, columns, manifest, reading)
            offered = {columns: _labels(table, columns, separators)}
        else:
            own = table.plain_labels if main.plain_labels else table.label_options
            # A contest's test.csv has the other columns of train.csv, and none is a label.
            own = [each for each in own if each[1:] or each[0] not in main.columns]
            offered = _offered(table, own, manifest)
        is_part = reading.labels != AUTO or without_split(table.path) == without_split(main.path)
        table.label_columns = _join(manifest, offered, renamed, is_part or table in alike)
        if offered and not table.label_columns:
            raise _disagreement([main, table], is_part, reading)

    used = [table for table in tables if table.label_columns]
    for table in used:
        _check_rows(table, manifest, reading)
    manifest.task = _task(manifest.labels, main, columns, reading)
    kind = "the 0/1 columns" if columns[1:] else "column"
    divided = f", divided at {' and '.join(map(repr, separators))}" if separators else ""
    manifest.notices.insert(
        0,
        f"Read {some((table.path for table in used), 4)}: images from column {main.path_column}; "
        f"labels from {kind} {some(columns, 5)}{divided}.",
    )
    return manifest


def add_to_folders(manifest: Manifest, tables: list[Table]) -> None:
    """The tables must agree with the class folders, and may label further images."""
    renamed: dict[Labels, Labels] = {}

    def labels_only_new_images(table: Table) -> bool:
        return manifest.labels.keys().isdisjoint(table.images)

    # Tables inside the classes go first, since they show which code stands for which folder.
    for table in sorted(tables, key=labels_only_new_images):
        options = table.plain_labels or [
            columns
            for columns in table.label_options
            if not labels_only_new_images(table) and not _is_group(table, columns, manifest)
        ]
        offered = _offered(table, options, manifest)
        table.label_columns = _join(manifest, offered, renamed, adds_classes=False)
        if offered and not table.label_columns:
            classes = some(sorted(manifest.training_classes()), 4)
            columns = some((",".join(each) for each in options), 4)
            raise QuestionError(
                f"The class folders and {table.path} give the images different labels",
                [choice("labels", table.path, columns), choice("labels", FOLDERS, classes)],
            )


def _precedence(table: Table) -> tuple[int, ...]:
    is_training = table.split in (None, SplitName.TRAIN)
    return is_training, bool(table.plain_labels), table.is_labels_csv, len(table.typed_paths)


def _has_columns(table: Table, columns: LabelColumns, main: Table) -> bool:
    """Whether a table writes its labels as the main one does."""
    if table is main:
        return True
    if columns[1:]:
        return set(table.flags) == set(main.flags)
    is_in_place = not columns[0].isdigit() or table.columns.keys() == main.columns.keys()
    return is_in_place and bool(table.values.get(columns[0]))


def _is_group(table: Table, columns: LabelColumns, manifest: Manifest) -> bool:
    """Whether a column divides the classes further, as patients do."""
    if columns[1:] or len(table.values[columns[0]]) <= len(manifest.training_classes()):
        return False
    values = dict(zip(table.images, table.columns[columns[0]], strict=True))
    return predicts_labels(values, manifest.labels)


def _labels(table: Table, columns: LabelColumns, separators: Sequence[str]) -> dict[str, Labels]:
    """An image with several rows has the labels of them all."""
    if columns[1:]:
        rows = labels_of_flags({name: table.columns[name] for name in columns})
    else:
        rows = labels_of_column(table.columns[columns[0]], separators)
    labels: dict[str, Labels] = {}
    for image, own in zip(table.images, rows, strict=True):
        if image and own is not None and (before := labels.setdefault(image, own)) != own:
            labels[image] = Labels(tuple(sorted({*before, *own})))
    return labels


def _offered(
    table: Table, options: list[LabelColumns], manifest: Manifest
) -> dict[LabelColumns, dict[str, Labels]]:
    """The labels that each option would give. The classes so far show what divides a list."""
    classes = set().union(*set(manifest.labels.values())) if options else set()
    return {
        columns: _labels(table, columns, known_separators(table.values[columns[0]], classes) or [])
        for columns in options
    }


def _join(
    manifest: Manifest,
    offered: dict[LabelColumns, dict[str, Labels]],
    renamed: dict[Labels, Labels],
    adds_classes: bool,
) -> LabelColumns:
    """Add the first of the offered labels that agree, also under other names, such as codes."""
    labels, known = manifest.labels, set(manifest.labels.values())
    classes = set().union(*known)
    for columns, other in offered.items():
        pairs = {(own, labels[path]) for path, own in other.items() if own and labels.get(path)}
        names = dict(pairs)
        is_one_to_one = len(pairs) == len(names) == len(set(names.values()))
        if not is_one_to_one or any(own != ours and own in known for own, ours in pairs):
            continue
        names = renamed | names
        new = {
            path: names.get(own, own)
            for path, own in other.items()
            if not labels.get(path) and path not in manifest.strays
        }
        if adds_classes or all(map(classes.issuperset, new.values())):
            labels |= new
            renamed |= names
            return columns
    return ()


def _disagreement(tables: list[Table], are_parts: bool, reading: Reading) -> ScenepipeError:
    """data.labels brings a table's other splits along, so it cannot choose among those."""
    choices = [
        exclusion(reading, [table.path]) if are_parts else choice("labels", table.path)
        for table in tables
    ]
    names = " and ".join(table.path for table in tables)
    return QuestionError(
        f"{names} give some images different labels", choices[::-1] if are_parts else choices
    )


def _refuse_measurements(table: Table, columns: LabelColumns, reading: Reading) -> None:
    name = columns[0]
    if reading.task == AUTO and reading.separator == AUTO and table.is_measurement(name):
        raise QuestionError(
            f"Column {name} of {table.path} holds {len(table.values[name]):,} different numbers. "
            "They look like measurements, and scenepipe predicts only classes. Put them in a few "
            "ranges, or go on as they are",
            [choice("task", TaskName.SINGLE, "each number is a class")],
        )


def _refuse_filler(
    table: Table, columns: LabelColumns, manifest: Manifest, reading: Reading
) -> None:
    """A contest fills the test set's labels with one value, or with made-up probabilities."""
    if reading.label_column != AUTO or table.split not in (None, SplitName.TEST) or columns[1:]:
        return
    values, known = table.values[columns[0]], set().union(*set(manifest.labels.values()))
    is_constant = len(values) == 1 and len(known) > 1 and len(table.typed_paths) > 2
    if is_constant or (table.has_fractions(columns[0]) and not values <= known):
        raise QuestionError(
            f"The labels in {table.path} ({some(sorted(values), 3)}) look like placeholders",
            [
                exclusion(reading, [table.path], "its images are unlabelled"),
                choice("label_column", columns[0], "they are real labels"),
            ],
        )


def _check_rows(table: Table, manifest: Manifest, reading: Reading) -> None:
    """A download often lacks a few of the images that its table lists."""
    for name in table.label_columns:
        if broken := {value for value in table.values[name] if "\n" in value}:
            table.flag_rows(name, broken, "over several lines; a quote may not be closed")
        if table.label_columns[1:] and (odd := table.odd_flags(name)):
            table.flag_rows(name, odd, "not 0 or 1")
    table.check()
    rows = zip(table.cells.lines, table.typed_paths, table.images, strict=True)
    others, base = table.matching.index.others, table.matching.base
    missing = {
        line: typed
        for line, typed, image in rows
        if not image and not others.candidates(typed, base)
    }
    if len(missing) > reading.max_skipped * len(table.images):
        error = bad_rows(table.path, [f"line {n}: no file {typed}" for n, typed in missing.items()])
        share = min(1, len(missing) * 100 // len(table.images) / 100 + 0.01)
        raise ScenepipeError(
            f"{error}\n{len(missing):,} of {len(table.images):,} rows name no image. Add the "
            f"images, or go on without them:\n  {choice('max_skipped', f'{share:.2f}')}"
        )
    manifest.missing += [
        Skipped(typed, f"not there: named in line {line} of {table.path}")
        for line, typed in missing.items()
    ]


def _task(
    labels: dict[str, Labels], table: Table, columns: LabelColumns, reading: Reading
) -> TaskName:
    """Multi-label if that is declared or plain. Slips and disagreeing raters do not make it so."""
    if reading.task == TaskName.MULTI:
        return TaskName.MULTI
    several = [path for path, own in labels.items() if len(own) > 1]
    empty = [path for path in table.images if labels.get(path) == ()]
    multi = choice("task", TaskName.MULTI, "an image has any number of labels, or none")
    if several and reading.task == AUTO and _plainly_several(several, table, columns, reading):
        if len(empty) > len(table.images) / 2 and not columns[1:]:
            problem = f"{table.path} gives {len(empty):,} of {len(table.images):,} images no label"
            raise QuestionError(
                f"{problem}. If they await their labels, take their rows out", [multi]
            )
        return TaskName.MULTI
    if several:
        examples = some((f"{path} ({in_words(labels[path])})" for path in several), 5)
        problem = f"{table.path} gives several labels to {examples}"
        if reading.classes:
            raise ScenepipeError(f"{problem}, but the model gives an image one label.")
        raise QuestionError(f"{problem}. If those are slips, correct their rows", [multi])
    if reading.task == AUTO and columns[1:] and len(empty) > MAX_EMPTY_ROWS * len(table.images):
        raise QuestionError(
            f"{table.path} gives {len(empty):,} images a 1 in none of its 0/1 columns, such as "
            f"{empty[0]}, and gives no image more than one",
            [choice("task", TaskName.SINGLE, "those images are unlabelled"), multi],
        )
    return TaskName.SINGLE


def _plainly_several(
    several: Collection[str], table: Table, columns: LabelColumns, reading: Reading
) -> bool:
    rows = Counter(table.images)
    in_one_row = sum(rows[path] <= 1 for path in several)
    is_declared = reading.separator not in (AUTO, NONE)
    if in_one_row and (is_declared or in_one_row >= MIN_SEVERAL * len(rows)):
        return True
    # Where each row is a whole answer, rows that differ are a disagreement.
    has_raters = headers.called(table.columns, headers.RATER)
    if columns[1:] or has_raters or written_lists(table.values[columns[0]]):
        return False
    return len(several) > max(FEW_SLIPS, MIN_REPEATED * len(rows))
