"""Decides where the labels come from: class folders, tables or file names."""

import re
from contextlib import suppress

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import TaskName
from scenepipe.data.labels.file_names import group_versions, names_layout, names_show_classes
from scenepipe.data.labels.folders import folder_layout
from scenepipe.data.labels.layout import ACCEPTED, Layout
from scenepipe.data.labels.tables.joining import add_groups, table_layout
from scenepipe.data.labels.tables.search import Tables, is_labels_csv
from scenepipe.data.labels.without_labels import all_unlabelled, one_place, question_camera_folders
from scenepipe.data.params import AUTO, FOLDERS, NAMES, NONE, Reading
from scenepipe.images.source import Source

# Folders that a download was cut into, such as images_part_1 and images_part_2.
PART = re.compile(r"(?:.*[-_ ])?(?:part|batch|chunk|shard|images?|imgs?)[-_ ]?\d+", re.IGNORECASE)
ONE_CLASS = (
    "The folders give only one class. To start with that one, set data.labels to folders.\n"
    + ACCEPTED
)
WORTH_A_LOOK = 20_000_000  # Bytes. Class folders do not wait for a larger table to be read.


def find_layout(source: Source, images: list[str], reading: Reading) -> Layout:
    tables = Tables(source, images)
    if reading.labels == NONE:
        layout = all_unlabelled(images, "data.labels is none")
    elif reading.labels == NAMES:
        layout = names_layout(images, reading.max_loose)
    elif reading.labels == FOLDERS:
        layout = _from_folders(source, images, reading)
    elif reading.labels == AUTO and reading.label_column == AUTO:
        layout = _by_evidence(source, images, tables, reading)
    else:
        layout = _from_tables(tables, reading) or tables.refuse(reading.labels)
    if reading.task == TaskName.MULTI and layout.task != TaskName.MULTI:
        # A table has said so itself. Folders and names can give a file only one label.
        layout.task, layout.copies_share_labels = TaskName.MULTI, True
    if reading.group_column != NONE:
        wanted = reading.group_column != AUTO or reading.labels == NONE
        if wanted and not any(place.group for place in layout.placements.values()):
            add_groups(layout, tables.found(), reading.group_column)
        group_versions(layout)
    return layout


def _from_folders(source: Source, images: list[str], reading: Reading) -> Layout:
    return folder_layout(images, source.empty_folders(), reading.max_loose, reading.classes)


def _from_tables(tables: Tables, reading: Reading) -> Layout | None:
    return table_layout(tables.chosen(reading.labels), tables.images, reading)


def _by_evidence(source: Source, images: list[str], tables: Tables, reading: Reading) -> Layout:
    """A labels.csv comes first, then class folders, any other table, and file names."""
    if tables.has_labels_csv() and (layout := _from_tables(tables, reading)):
        return layout
    folders, failure = None, ONE_CLASS
    try:
        folders = _from_folders(source, images, reading)
    except ScenepipeError as error:
        failure = str(error)
    if folders and len(folders.training_classes()) > 1:
        _mention_tables(folders, tables, reading)
        question_camera_folders(folders)
        return folders
    if layout := _from_tables(tables, reading):
        return layout
    if names_show_classes(images, reading.max_loose, reading.classes):
        return names_layout(images, reading.max_loose)
    if not tables.may_hold_labels() and (
        layout := one_place(source, images, reading.classes) or folders
    ):
        return layout
    raise ScenepipeError("\n".join([*tables.why_unused(), failure]))


def _mention_tables(folders: Layout, tables: Tables, reading: Reading) -> None:
    unused = [table.path for table in tables.found(WORTH_A_LOOK) if not is_labels_csv(table.path)]
    if not unused or reading.group_column not in (AUTO, NONE):
        return
    classes = sorted(folders.training_classes())
    if all(map(PART.fullmatch, classes)) and not _tables_agree(folders, tables, reading):
        raise ScenepipeError(
            f"The folders {some(classes, 3)} could be classes, or parts of a download that "
            f"{some(unused, 3)} labels. Set one of these in params.yaml:\n"
            f"  data.labels: {unused[0]}\n  data.labels: {FOLDERS}"
        )
    folders.notices.append(
        f"Labels come from the class folders. To use a table that names the images "
        f"({some(unused, 2)}), set data.labels to its path."
    )


def _tables_agree(folders: Layout, tables: Tables, reading: Reading) -> bool:
    """Whether the tables, if they hold labels at all, give each folder just one."""
    with suppress(ScenepipeError):
        listed = (_from_tables(tables, reading) or folders).placements
        pairs = {(place.labels, listed[path].labels) for path, place in folders.placements.items()}
        pairs = {pair for pair in pairs if all(pair)}
        return len(pairs) == len(dict(pairs))
    return False
