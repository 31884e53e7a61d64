"""Builds the manifest of a source. What a file says is used, agrees, or stops the stage."""

import posixpath
import re
from collections.abc import Mapping

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName, TaskName, one_label
from scenepipe.data.groups import add_groups
from scenepipe.data.labels.file_names import names_show_classes, read_names
from scenepipe.data.labels.files import OtherFiles, exclusion
from scenepipe.data.labels.folders import LAYOUTS, empty_beside, read_folders
from scenepipe.data.labels.parsing import sample
from scenepipe.data.labels.split_names import split_named
from scenepipe.data.labels.table import Table, no_such_column
from scenepipe.data.labels.table_labels import add_to_folders, is_submission, read_tables
from scenepipe.data.labels.table_splits import add_splits
from scenepipe.data.manifest import Manifest, QuestionError, choice
from scenepipe.data.names import composed, parent
from scenepipe.data.params import AUTO, FOLDERS, NAMES, NONE, Reading
from scenepipe.images.source import Source, array_advice

MAX_LOOSE = 0.05  # The share of the images that may lie beside the classes, as a cover does.
HOLDS_THE_DATA = re.compile(r"images|imgs|data(?:set)?", re.IGNORECASE)
ILLUSTRATIONS = re.compile(r"docs|assets|examples|figures", re.IGNORECASE)
SIDECAR_LABEL = re.compile(rb'<object>\s*<name>([^<]+)<|"label"\s*:\s*"([^"]+)"')  # VOC, LabelMe
TO_CSV = "To be used, it must be a CSV file with a row for each image"


def read_manifest(
    source: Source,
    images: list[str],
    reading: Reading,
    tags: Mapping[str, Mapping[str, str]] | None = None,
) -> Manifest:
    """`tags` has what the images' own headers say, by path."""
    files = OtherFiles(source, images, reading)
    tables = [each for each in files.tables if each in files.declared or not is_submission(each)]
    manifest = _read_labels(source, files, tables, reading)
    if reading.task == TaskName.MULTI and manifest.task != TaskName.MULTI:
        # Folders and names can give a file only one label.
        manifest.task, manifest.duplicates_share_labels = TaskName.MULTI, True
    if reading.labels != NONE:
        add_splits(manifest, tables, reading)
    _drop_unlabelled(manifest)
    add_groups(manifest, images, tables, tags or {}, reading)

    count = len(images) - len(manifest.labels) - len(manifest.strays)
    if count and not manifest.class_parents and any(table.label_columns for table in tables):
        manifest.notices.append(f"Images that no row labels count as unlabelled ({count:,}).")
    if manifest.missing:
        manifest.notices.append(f"{len(manifest.missing):,} rows name no image and are left out.")
    if unused := [*files.unread, *files.unmatched]:
        manifest.notices.append(f"No labels or split were read from {some(unused, 3)}.")
    return manifest


def no_images(source: Source, problems: Mapping[str, str]) -> ScenepipeError:
    """`problems` has why each file is no image."""
    if zips := [path for path in problems if path.lower().endswith(".zip")]:
        inner = (source.location / zips[0]).as_posix()
        advice = f"To use the zip in it, set data.source to {inner}."
    elif problems:
        found = some((f"{path} ({problem})" for path, problem in problems.items()), 3)
        advice = next(filter(None, map(array_advice, problems)), f"Found: {found}.")
    else:
        advice = f"It is empty.\n{LAYOUTS}"
    return ScenepipeError(f"data.source {source.location} holds no images. {advice}")


def _read_labels(
    source: Source, files: OtherFiles, tables: list[Table], reading: Reading
) -> Manifest:
    images, max_loose = files.index.paths, _max_loose(reading)
    if reading.labels == NONE:
        return _all_unlabelled("data.labels is none")
    if reading.labels == NAMES:
        return read_names(images, max_loose)
    if reading.labels == FOLDERS:
        return read_folders(images, source.empty_folders(), max_loose, reading.classes)
    if reading.labels == AUTO and reading.label_column == AUTO:
        found = _by_evidence(source, files, tables, reading)
    else:
        found = _as_declared(files, files.declared or tables, reading)
    if reading.labels == AUTO and files.unread:
        raise QuestionError(
            f"{some(files.unread, 3)} may give the images' labels or split. "
            f"{next(iter(files.unread.values()))} {TO_CSV}",
            [exclusion(reading, files.unread, "go on without it")],
        )
    return found


def _as_declared(files: OtherFiles, tables: list[Table], reading: Reading) -> Manifest:
    if found := _from_tables(files, tables, reading):
        return found
    if reading.label_column != AUTO:
        raise no_such_column("label_column", reading.label_column, tables)
    columns = some(name for table in tables for name in table.columns)
    raise ScenepipeError(
        f"No column of {reading.labels} looks like labels. It has {columns or 'only names'}. "
        "Set data.label_column, or set data.labels to auto."
    )


def _by_evidence(
    source: Source, files: OtherFiles, tables: list[Table], reading: Reading
) -> Manifest:
    """A labels.csv comes first, then class folders, any other table, and file names."""
    images, max_loose = files.index.paths, _max_loose(reading)
    folders = None
    failure = ScenepipeError(
        f"The folders give only one class. To start with it, set data.labels to folders.\n{LAYOUTS}"
    )
    if not any(table.is_labels_csv and table.plain_labels for table in tables):
        try:
            folders = read_folders(images, source.empty_folders(), max_loose, reading.classes)
        except ScenepipeError as error:
            failure = error
    if folders and len(folders.training_classes()) > 1:
        add_to_folders(folders, tables)
        _check_class_names(folders, reading)
        _check_sidecars(folders, files)
        return folders
    if found := _from_tables(files, tables, reading):
        return found

    by_names = names_show_classes(images, max_loose, reading.classes)
    reasons = [*files.unread.values(), *files.unmatched.values()]
    if files.sidecars:
        reasons.append(f"Files such as {min(files.sidecars)}, one for each image, are not read.")
    if not by_names:
        reasons += [
            f"{each.path} names images, but no column looks like labels." for each in tables
        ]
    if reasons and (not by_names or files.unread or files.sidecars):
        way_on = choice("labels", NAMES, "as in cat.12.jpg") if by_names else choice("labels", NONE)
        problem = f"The labels may be in another file. {' '.join(reasons[:4])} {TO_CSV}"
        raise QuestionError(problem, [way_on])
    if by_names:
        return read_names(images, max_loose)
    if manifest := _in_one_folder(source, images, reading) or folders:
        return manifest
    raise failure


def _max_loose(reading: Reading) -> float:
    """Images that only score a model may lack any share of a table's rows, but not of folders."""
    return MAX_LOOSE if reading.classes else max(MAX_LOOSE, reading.max_skipped)


def _from_tables(files: OtherFiles, tables: list[Table], reading: Reading) -> Manifest | None:
    if found := read_tables(tables, reading):
        found.splits = dict(files.index.splits)
    return found


def _check_class_names(folders: Manifest, reading: Reading) -> None:
    """A repository's `images` beside its `docs` looks just like two class folders."""
    classes = folders.training_classes()
    holders = set(filter(HOLDS_THE_DATA.fullmatch, classes))
    if others := classes - holders if holders else set(filter(ILLUSTRATIONS.fullmatch, classes)):
        places = [folders.class_parents[0] + name for name in sorted(others)]
        raise QuestionError(
            f"The folders {some(sorted(classes))} may not all be classes",
            [exclusion(reading, places), choice("labels", FOLDERS, "they are")],
        )


def _check_sidecars(folders: Manifest, files: OtherFiles) -> None:
    """An annotation beside each image may hold other labels than the folders."""
    pairs = {
        (frozenset(SIDECAR_LABEL.findall(files.read(path))), folders.labels.get(image))
        for path, image in sample(list(files.sidecars.items()), 200)
    }
    pairs = {pair for pair in pairs if all(pair)}
    if len(pairs) > len({labels for _, labels in pairs}):
        raise QuestionError(
            f"Files such as {min(files.sidecars)} give other labels than the class folders, and "
            f"are not read. {TO_CSV}",
            [choice("labels", FOLDERS)],
        )


def _all_unlabelled(reason: str) -> Manifest:
    return Manifest(notices=[f"All images count as unlabelled: {reason}."])


def _in_one_folder(source: Source, images: list[str], reading: Reading) -> Manifest | None:
    """For images that no folder divides. Theirs only wraps them, as in most zips, or is a class."""
    folders = set(map(parent, images))
    if all(SplitName.UNLABELLED in map(split_named, folder.split("/")) for folder in folders):
        return _all_unlabelled("their folders say so")
    if len(folders) > 1:
        return None
    [folder] = folders
    name = posixpath.basename(folder) or source.location.resolve().name
    if composed(name) in map(composed, reading.classes):
        return Manifest(dict.fromkeys(images, one_label(name)))
    if not folder:
        return _all_unlabelled("no class folder, table or file name labels them")
    is_in_train = SplitName.TRAIN in map(split_named, folder.split("/")[:-1])
    if is_in_train or empty_beside(folder, source.empty_folders()):
        return None
    return _all_unlabelled(
        f"they lie in one folder, {folder}, which would be only one class. If it is the first of "
        "your classes, set data.labels to folders"
    )


def _drop_unlabelled(manifest: Manifest) -> None:
    """A row without a label shows none only in a multi-label split in which others have some."""
    labels, splits = manifest.labels, manifest.splits
    filled = {splits.get(path, SplitName.TRAIN) for path, own in labels.items() if own}
    may_be_empty = filled if manifest.task == TaskName.MULTI else set()
    empty = [p for p, own in labels.items() if not own and manifest.split_of(p) not in may_be_empty]
    for path in {*empty, *(p for p, split in splits.items() if split == SplitName.UNLABELLED)}:
        labels.pop(path, None)
    if SplitName.TRAIN not in filled and not manifest.class_parents:
        manifest.splits = {}  # The only labels are in, say, test.csv.
