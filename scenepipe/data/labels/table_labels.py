"""Labels from tables. Every table with labels is used, or agrees with those that are."""

from collections import Counter
from collections.abc import Sequence

from scenepipe.core.errors import ScenepipeError, bad_rows, some
from scenepipe.core.records import Labels, Skipped, SplitName, TaskName, in_words
from scenepipe.data.groups import predicts_labels
from scenepipe.data.labels import cells, headers
from scenepipe.data.labels.split_names import without_split
from scenepipe.data.labels.table import LabelColumns, Table
from scenepipe.data.manifest import Manifest, QuestionError, choice, exclusion
from scenepipe.data.params import AUTO, FOLDERS, NONE, Reading

# Below these shares of the images, several labels may be slips in a table of one label each.
MIN_SEVERAL, MIN_REPEATED = 0.02, 0.05
FEW_SLIPS = 3
MAX_EMPTY_ROWS = 0.1  # More rows without a 1 are no mere gaps in a table of one label each.


def read_tables(tables: list[Table], reading: Reading) -> Manifest | None:
    """None if no table has any labels."""
    if not (used := _with_label_columns(tables, reading)):
        return None
    first, manifest = used[0], Manifest(splits=dict(used[0].matching.index.splits))
    columns, name = first.label_columns, first.label_columns[0]
    if reading.task == AUTO and reading.separator == AUTO and first.is_measurement(name):
        raise QuestionError(
            f"Column {name} of {first.path} holds {len(first.values[name]):,} different numbers. "
            "They look like measurements, and scenepipe predicts only classes. Put them in a few "
            "ranges, or go on as they are",
            [choice("task", TaskName.SINGLE, "each number is a class")],
        )
    # The splits of one data set write their labels alike, and a small one shows too little.
    alike = [table for table in used if table.label_columns == columns]
    values = set().union(*(table.values[name] for table in alike))
    known = [*reading.classes, *(flag for table in tables for flag in table.flags)]
    marks = [] if columns[1:] else cells.separators_of(values, first.path, name, reading, known)

    manifest.labels = _labels(first, columns, marks)
    codes: dict[Labels, Labels] = {}
    for table in used[1:]:
        _refuse_placeholders(table, manifest, reading)
        is_part = reading.labels != AUTO or without_split(table.path) == without_split(first.path)
        own = _labels(table, table.label_columns, marks if table in alike else None, manifest)
        if not _merge(manifest, own, codes, adds_classes=is_part or table in alike):
            # data.labels brings a table's other splits along, so it cannot choose among those.
            choices = [exclusion(reading, [each.path]) for each in (table, first)]
            raise QuestionError(
                f"{first.path} and {table.path} give some images different labels",
                choices if is_part else [choice("labels", each.path) for each in (first, table)],
            )
    for table in used:
        _check_rows(table, manifest, reading)
    manifest.task = _task(manifest.labels, first, reading)
    kind = "the 0/1 columns" if columns[1:] else "column"
    divided = f", divided at {' and '.join(map(repr, marks))}" if marks else ""
    manifest.notices.append(
        f"Read {some(sorted(table.path for table in used), 4)}: images from column "
        f"{first.path_column}; labels from {kind} {some(columns, 5)}{divided}."
    )
    return manifest


def _with_label_columns(tables: list[Table], reading: Reading) -> list[Table]:
    """Those that have labels, starting with the training set's. Several options are a question."""
    options = {table: table.plain_labels for table in tables}
    if reading.label_column == AUTO and not any(options.values()):
        options = {table: table.possible_labels for table in tables}
        if not any(options.values()):
            options = {table: table.unlikely_labels for table in tables}
    pooled = {columns: table for table in tables for columns in options[table]}
    if unclear := [table.path for table in tables if options[table][1:]]:
        problem = f"In {unclear[0]}, any of {some(map(','.join, pooled))} could be the label column"
        raise QuestionError(problem, (_column_choice(pooled[each], each) for each in pooled))
    for table in tables:
        shared = [each for each in pooled if all(map(table.values.get, each))]
        table.label_columns = next(iter(options[table] or shared), ())
    used = [table for table in tables if table.label_columns]
    return sorted(used, key=lambda t: (t.split not in (None, SplitName.TRAIN), -len(t.lines)))


def _column_choice(table: Table, columns: LabelColumns) -> str:
    values = sorted(table.values[columns[0]])
    shown = f"{len(values):,} values: {some((value[:30] for value in values), 4)}"
    return choice("label_column", ",".join(columns), "0/1 columns" if columns[1:] else shown)


def add_to_folders(manifest: Manifest, tables: list[Table]) -> None:
    """The tables must agree with the class folders, and may label further images."""
    codes: dict[Labels, Labels] = {}
    outside = [table for table in tables if manifest.labels.keys().isdisjoint(table.images)]
    # Tables inside the classes go first, since they show which code stands for which folder.
    for table in sorted(tables, key=outside.__contains__):
        options = table.plain_labels or table.possible_labels
        for columns in options:
            if _merge(manifest, _labels(table, columns, None, manifest), codes, adds_classes=False):
                table.label_columns = columns
                break
        if table.label_columns or (table in outside and not table.plain_labels):
            continue
        if rivals := table.plain_labels or [c for c in options if _is_rival(table, c, manifest)]:
            raise QuestionError(
                f"The class folders and {table.path} give the images different labels",
                [
                    choice("labels", table.path, some(map(",".join, rivals), 4)),
                    choice("labels", FOLDERS, some(sorted(manifest.training_classes()), 4)),
                ],
            )


def _is_rival(table: Table, columns: LabelColumns, manifest: Manifest) -> bool:
    """A usual attribute is not, nor a column that divides the classes further, as patients do."""
    name, *flags = columns
    is_finer = len(table.values[name]) > len(manifest.training_classes())
    values = dict(zip(table.images, table.columns[name], strict=True))
    is_group = is_finer and predicts_labels(values, manifest.labels)
    return bool(flags) or not (is_group or headers.is_called(name, headers.ATTRIBUTE))


def _labels(
    table: Table, columns: LabelColumns, marks: Sequence[str] | None, known: Manifest | None = None
) -> dict[str, Labels]:
    """An image has the labels of all its rows. Without `marks`, the known classes show them."""
    if columns[1:]:
        rows = cells.labels_of_flags({name: table.columns[name] for name in columns})
    else:
        if marks is None and known:
            marks = cells.known_separators(table.values[columns[0]], known.training_classes())
        rows = cells.labels_of_column(table.columns[columns[0]], marks or [])
    labels: dict[str, Labels] = {}
    for image, own in zip(table.images, rows, strict=True):
        if image and own is not None and (before := labels.setdefault(image, own)) != own:
            labels[image] = Labels(tuple(sorted({*before, *own})))
    return labels


def _merge(
    manifest: Manifest, other: dict[str, Labels], codes: dict[Labels, Labels], adds_classes: bool
) -> bool:
    """Add the other labels if they agree, also under other names, which go into `codes`."""
    labels, known = manifest.labels, set(manifest.labels.values())
    pairs = {(own, labels[path]) for path, own in other.items() if own and labels.get(path)}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({ours for _, ours in pairs})
    if not is_one_to_one or any(own != ours and own in known for own, ours in pairs):
        return False
    names = codes | dict(pairs)
    new = {path: names.get(own, own) for path, own in other.items() if not labels.get(path)}
    new = {path: own for path, own in new.items() if path not in manifest.strays}
    if not adds_classes and not set().union(*new.values()) <= set().union(*known):
        return False
    labels |= new
    codes |= names
    return True


def _refuse_placeholders(table: Table, manifest: Manifest, reading: Reading) -> None:
    """A contest fills the test set's labels with one value, or with made-up probabilities."""
    name, *others = table.label_columns
    if reading.label_column != AUTO or table.split not in (None, SplitName.TEST) or others:
        return
    values, known = table.values[name], manifest.training_classes()
    is_constant = len(values) == 1 and len(known) > 1 and len(table.lines) > 2
    if is_constant or (table.has_fractions(name) and not values <= known):
        raise QuestionError(
            f"The labels in {table.path} ({some(sorted(values), 3)}) look like placeholders",
            [
                exclusion(reading, [table.path], "its images are unlabelled"),
                choice("label_column", name, "they are real labels"),
            ],
        )


def _check_rows(table: Table, manifest: Manifest, reading: Reading) -> None:
    """A download often lacks a few of the images that its table lists."""
    for name in table.label_columns:
        broken = {value for value in table.values[name] if "\n" in value}
        table.reject(name, broken, "over several lines; a quote may not be closed")
        if table.label_columns[1:]:
            table.reject(name, table.odd_flags(name), "not 0 or 1")
    rows = zip(table.lines, table.typed_paths, table.images, strict=True)
    table.check()
    others, base = table.matching.index.others, table.matching.base
    missing = {
        at: typed for at, typed, image in rows if not image and not others.candidates(typed, base)
    }
    if len(missing) > reading.max_skipped * len(table.lines):
        error = bad_rows(table.path, [f"line {n}: no file {typed}" for n, typed in missing.items()])
        share = min(1, len(missing) * 100 // len(table.lines) / 100 + 0.01)
        raise ScenepipeError(
            f"{error}\n{len(missing):,} of {len(table.lines):,} rows name no image. Add the "
            f"images, or go on without them:\n  {choice('max_skipped', f'{share:.2f}')}"
        )
    for line, typed in missing.items():
        manifest.missing.append(Skipped(typed, f"not there: named in line {line} of {table.path}"))


def _task(labels: dict[str, Labels], table: Table, reading: Reading) -> TaskName:
    """Multi-label if that is declared or plain. Slips and disagreeing raters do not make it so."""
    if reading.task == TaskName.MULTI:
        return TaskName.MULTI
    several = [path for path, own in labels.items() if len(own) > 1]
    choices = [choice("task", TaskName.MULTI, "an image has any number of labels, or none")]
    if several and not (reading.task == AUTO and _plainly_several(several, table, reading)):
        examples = some((f"{path} ({in_words(labels[path])})" for path in several), 5)
        problem = f"{table.path} gives several labels to {examples}"
        if reading.classes:
            raise ScenepipeError(f"{problem}, but the model gives an image one label.")
        raise QuestionError(f"{problem}. If those are slips, correct their rows", choices)

    empty, rows = sum(labels.get(path) == () for path in table.images), len(table.lines)
    if several and not table.label_columns[1:] and empty > rows / 2:
        problem = f"{table.path} gives {empty:,} of {rows:,} images no label"
        raise QuestionError(f"{problem}. If they await their labels, take their rows out", choices)
    is_one_hot = table.label_columns[1:] and not several
    if is_one_hot and reading.task == AUTO and empty > MAX_EMPTY_ROWS * rows:
        problem = f"{table.path} gives {empty:,} images a 1 in none of its columns, and none two"
        single = choice("task", TaskName.SINGLE, "those images are unlabelled")
        raise QuestionError(problem, [single, *choices])
    return TaskName.MULTI if several else TaskName.SINGLE


def _plainly_several(several: list[str], table: Table, reading: Reading) -> bool:
    rows, (name, *flags) = Counter(table.images), table.label_columns
    in_one_row = sum(rows[path] <= 1 for path in several)
    is_declared = reading.separator not in (AUTO, NONE)
    if in_one_row and (is_declared or in_one_row >= MIN_SEVERAL * len(rows)):
        return True
    # Where each row is a whole answer, rows that differ are a disagreement.
    if flags or headers.called(table.columns, headers.RATER):
        return False
    are_many = len(several) > max(FEW_SLIPS, MIN_REPEATED * len(rows))
    return are_many and not cells.written_lists(table.values[name])
