"""Joins what the tables say into one layout, and says what was used."""

from collections.abc import Iterator

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import NO_LABELS, SplitName, TaskName
from scenepipe.data.labels.layout import Layout, Placement
from scenepipe.data.labels.tables.choosing import choose_listings, no_column
from scenepipe.data.labels.tables.columns import Columns, ambiguous, as_yaml
from scenepipe.data.labels.tables.matching import Images
from scenepipe.data.labels.tables.rows import Entry, Listing, read_rows
from scenepipe.data.labels.tables.search import is_labels_csv
from scenepipe.data.labels.tables.table import LabelTable
from scenepipe.data.labels.tables.task import about_several, task_of
from scenepipe.data.params import AUTO, Reading

HELD_OUT_LAST = (None, SplitName.UNLABELLED, SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST)
MAX_SHARED = 0.05  # Sets that share more of a table's images are rival splits, not a slip.


def table_layout(tables: list[LabelTable], images: Images, reading: Reading) -> Layout | None:
    """None if no table has labels."""
    if not (listings := choose_listings(tables, reading)):
        return None
    labelled = [listing for listing in listings if listing.label_columns]
    task = task_of(labelled, reading)
    for listing in labelled:
        listing.check(reading.max_missing)
    layout = Layout(missing=[row for listing in labelled for row in listing.skipped()], task=task)
    entries, lists = _join(labelled, [each for each in listings if not each.label_columns], layout)
    # A labels.csv is complete: without a split column, all of it is for training.
    by_folder = len(labelled) > 1 or not is_labels_csv(labelled[0].table.path)
    places = _placements(entries, images, by_folder, task)
    layout.notices[:0] = [*_what_was_used(labelled, lists), *about_several(labelled, reading.task)]
    if unlabelled := [path for path in images.paths if path not in places]:
        for path in unlabelled:
            group = entries[path].group if path in entries else ""
            places[path] = Placement(SplitName.UNLABELLED, group=group)
        layout.notices.append(
            f"Images that {some((each.table.path for each in labelled), 3)} does not label "
            f"count as unlabelled ({len(unlabelled):,})."
        )
    layout.placements = places
    return layout


def _join(
    labelled: list[Listing], lists: list[Listing], layout: Layout
) -> tuple[dict[str, Entry], list[Listing]]:
    """All entries, and those of the mere `lists` of images that gave some a set or a group."""
    entries = dict(labelled[0].entries)
    for listing in labelled[1:]:
        both = [(entries[p], entry) for p, entry in listing.entries.items() if p in entries]
        if any(_disagree(old, new, layout.task) for old, new in both):
            raise _rivals("give some images different labels", labelled)
        _merge(entries, listing, labelled, layout)
    # A list cannot overrule a table of labels: a contest's test.csv may reuse train's numbers.
    given = {
        path: each for path, each in entries.items() if lists and _is_answer(each, layout.task)
    }
    used = []
    for listing in lists:
        said = listing.entries.items()
        listing.entries = {path: new for path, new in said if _adds_to(given.get(path), new)}
        if listing.entries:
            used.append(listing)
            _merge(entries, listing, labelled + used, layout)
    return entries, used


def _is_answer(entry: Entry, task: TaskName) -> bool:
    """Where an image has one label, a row without any is no answer."""
    return entry.labels is not None if task == TaskName.MULTI else bool(entry.labels)


def _disagree(old: Entry, new: Entry, task: TaskName) -> bool:
    both_answer = _is_answer(old, task) and _is_answer(new, task)
    return both_answer and set(old.labels or ()) != set(new.labels or ())


def _adds_to(old: Entry | None, new: Entry) -> bool:
    if not old:
        return bool(new.group)  # It keeps the group for the day when it gets a label.
    if not old.split_name:
        return bool(new.split_name or new.group)
    return bool(new.group) and new.split_name in (None, old.split_name)


def _merge(
    entries: dict[str, Entry], listing: Listing, listings: list[Listing], layout: Layout
) -> None:
    shared = 0
    for path, new in listing.entries.items():
        old = entries.get(path, Entry(None, None, ""))
        shared += bool(old.split_name and new.split_name and old.split_name != new.split_name)
        split_name = max(old.split_name, new.split_name, key=HELD_OUT_LAST.index)
        labels = old.labels if _is_answer(old, layout.task) else new.labels
        entries[path] = Entry(labels, split_name, old.group or new.group)
    if shared > max(1, MAX_SHARED * len(listing.entries)):
        raise _rivals(f"put {shared:,} images in two sets", listings)
    if shared:
        layout.notices.append(
            f"{shared:,} images of {listing.table.path} are listed for two sets. They stay in "
            "the held-out one."
        )


def _rivals(problem: str, listings: list[Listing]) -> ScenepipeError:
    choices = [
        f"data.labels: {as_yaml(each.table.path)}   # {len(each.entries):,} images, "
        f"classes: {some(sorted(each.classes()), 4)}"
        for each in listings
        if each.label_columns
    ]
    return ambiguous(f"The tables {some(each.table.path for each in listings)} {problem}", choices)


def _placements(
    entries: dict[str, Entry], images: Images, by_folder: bool, task: TaskName
) -> dict[str, Placement]:
    """The places of the labelled images."""
    places = {}
    for path, entry in entries.items():
        split_name = entry.split_name or (by_folder and images.set_of(path)) or SplitName.TRAIN
        if _is_answer(entry, task) and split_name != SplitName.UNLABELLED:
            places[path] = Placement(split_name, entry.labels or NO_LABELS, entry.group)
    # A set in which no image has a label was left blank, as a contest's test set is.
    sets = {place.split_name for place in places.values() if place.labels}
    for path in [path for path, place in places.items() if place.split_name not in sets]:
        del places[path]
    if SplitName.TRAIN in sets:
        return places
    # The only labels are in, say, test.csv.
    return {path: place._replace(split_name=SplitName.TRAIN) for path, place in places.items()}


def _what_was_used(labelled: list[Listing], lists: list[Listing]) -> Iterator[str]:
    main = labelled[0]
    labels, sets = main.label_columns, main.columns.sets
    parts = [
        f"images from column {main.table.path_column}",
        f"labels from {'the 0/1 columns' if len(labels) > 1 else 'column'} {some(labels, 5)}",
        *([f"sets from column {sets.name}"] if sets else []),
        *([f"groups from column {main.group_column}"] if main.group_column else []),
    ]
    yield f"Read {some((each.table.path for each in labelled), 4)}: {'; '.join(parts)}."
    if lists:
        yield f"Sets or groups also come from {some((each.table.path for each in lists), 4)}."
    if loose := {path for each in labelled for path in each.loose}:
        yield (
            f"{len(loose):,} images were matched loosely: the table's path differs in its "
            "folders, extension, letter case or prefix."
        )
    if missing := [typed for each in labelled for typed in each.missing.values()]:
        yield f"{len(missing):,} rows name no image and are left out: {some(missing, 3)}."


def add_groups(layout: Layout, tables: list[LabelTable], typed: str) -> None:
    """Take only the groups from the tables, for labels that come from elsewhere."""
    having = {table: column for table in tables if (column := Columns(table).groups(typed, ()))}
    if not having:
        if typed == AUTO:
            return
        raise no_column("data.group_column", typed, tables)
    for table, column in having.items():
        listing = read_rows(Columns(table), (), column)
        listing.check(max_missing=1)
        for path, entry in listing.entries.items():
            if path in layout.placements:
                layout.placements[path] = layout.placements[path]._replace(group=entry.group)
    used = some(f"column {column} of {table.path}" for table, column in having.items())
    layout.notices.append(f"Groups come from {used}.")
