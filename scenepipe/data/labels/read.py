"""Builds the manifest of a source. What a file says is used, agrees, or stops the stage."""

import posixpath
import re
from collections.abc import Mapping

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName, TaskName, one_label
from scenepipe.data.groups import add_groups
from scenepipe.data.labels import folders
from scenepipe.data.labels.file_names import names_show_classes, read_names
from scenepipe.data.labels.files import OtherFiles
from scenepipe.data.labels.split_names import split_named
from scenepipe.data.labels.table import no_such_column
from scenepipe.data.labels.table_labels import add_to_folders, read_tables
from scenepipe.data.labels.table_splits import add_splits
from scenepipe.data.manifest import Manifest, QuestionError, choice, exclusion
from scenepipe.data.names import composed, parent
from scenepipe.data.params import AUTO, FOLDER_LEVEL, FOLDERS, NAMES, NONE, Reading
from scenepipe.images.source import Source, array_advice

MAX_LOOSE = 0.05  # The share of the images that may lie beside the classes, as a cover does.
GOOD = re.compile(r"good|ok(?:ay)?|normal|pass(?:ed)?|healthy|nominal", re.IGNORECASE)
TO_CSV = "To be used, it must be a CSV file with a row for each image"


def read_manifest(
    source: Source,
    images: list[str],
    reading: Reading,
    tags: Mapping[str, Mapping[str, str]] | None = None,
) -> Manifest:
    """`tags` has what the images' own headers say, by path."""
    files = OtherFiles(source, images, reading)
    manifest = _read_labels(source, files, reading)
    if reading.labels == AUTO and files.unread:
        raise QuestionError(
            f"{some(files.unread, 3)} may give the images' labels or split. "
            f"{next(iter(files.unread.values()))} {TO_CSV}",
            [exclusion(reading, files.unread, "go on without it")],
        )
    if reading.task == TaskName.MULTI and manifest.task != TaskName.MULTI:
        # Folders and names can give a file only one label.
        manifest.task, manifest.duplicates_share_labels = TaskName.MULTI, True
    if reading.labels != NONE:
        add_splits(manifest, files.tables, reading)
    _drop_unlabelled(manifest)
    add_groups(manifest, images, files.tables, tags or {}, reading)

    count = len(images) - len(manifest.labels) - len(manifest.strays)
    if count and not manifest.class_parents and any(each.label_columns for each in files.tables):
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
        advice = f"It is empty.\n{folders.LAYOUTS}"
    return ScenepipeError(f"data.source {source.location} holds no images. {advice}")


def _read_labels(source: Source, files: OtherFiles, reading: Reading) -> Manifest:
    # Images that only score a model may lack any share of a table's rows, but not of folders.
    max_loose = MAX_LOOSE if reading.classes else max(MAX_LOOSE, reading.max_skipped)
    if reading.labels == NONE:
        return _all_unlabelled("data.labels is none")
    if reading.labels == NAMES:
        return read_names(files.index.paths, max_loose)
    if FOLDER_LEVEL.fullmatch(reading.labels):
        return _from_folders(source, files, reading, max_loose)
    if reading.labels == AUTO and reading.label_column == AUTO:
        return _by_evidence(source, files, reading, max_loose)
    tables = files.declared or files.tables
    if found := read_tables(tables, reading):
        return found
    if reading.label_column != AUTO:
        raise no_such_column("label_column", reading.label_column, tables)
    columns = some(name for table in tables for name in table.columns)
    raise ScenepipeError(
        f"No column of {reading.labels} looks like labels. It has {columns or 'only names'}. "
        "Set data.label_column, or set data.labels to auto."
    )


def _from_folders(source: Source, files: OtherFiles, reading: Reading, loose: float) -> Manifest:
    found = folders.read_folders(files.index.paths, source.empty_folders(), loose, reading.classes)
    folders.read_levels(found, reading.class_level)
    return found


def _by_evidence(source: Source, files: OtherFiles, reading: Reading, max_loose: float) -> Manifest:
    """A labels.csv comes first, then class folders, any other table, and file names."""
    images, tables = files.index.paths, files.tables
    by_folder, failure = None, ScenepipeError(f"No image has a label.\n{folders.LAYOUTS}")
    if not any(table.is_labels_csv and table.plain_labels for table in tables):
        try:
            by_folder = _from_folders(source, files, reading, max_loose)
        except ScenepipeError as error:
            failure = error
    if by_folder and len(by_folder.training_classes()) > 1:
        add_to_folders(by_folder, tables)
        if not any(table.label_columns for table in tables):
            folders.check_classes(by_folder, reading)
        if files.sidecars_disagree(by_folder.labels):
            problem = f"Files such as {min(files.sidecars)} give other labels than the folders"
            raise QuestionError(f"{problem}. {TO_CSV}", [choice("labels", FOLDERS)])
        return by_folder
    if found := read_tables(tables, reading):
        return found

    by_names = names_show_classes(images, max_loose, reading.classes)
    reasons = [*files.unread.values()]
    if files.sidecars:
        reasons.append(f"Files such as {min(files.sidecars)}, one for each image, are not read.")
    if not by_names:
        reasons += files.unmatched.values()
        reasons += [f"{t.path} names images, but no column looks like labels." for t in tables]
    if reasons:
        way_on = choice("labels", NAMES, "as in cat.12.jpg") if by_names else choice("labels", NONE)
        problem = f"The labels may be in another file. {' '.join(reasons[:4])} {TO_CSV}"
        raise QuestionError(problem, [way_on])
    if by_names:
        return read_names(images, max_loose)
    if found := _in_one_folder(source, images, reading) or by_folder:
        return found
    raise failure


def _all_unlabelled(reason: str) -> Manifest:
    return Manifest(notices=[f"All images count as unlabelled: {reason}."])


def _in_one_folder(source: Source, images: list[str], reading: Reading) -> Manifest | None:
    """For images that no folder divides. Theirs only wraps them, as in most zips, or is a class."""
    folder, *others = parents = set(map(parent, images))
    if all(SplitName.UNLABELLED in map(split_named, each.split("/")) for each in parents):
        return _all_unlabelled("their folders say so")
    if others:
        return None
    name = posixpath.basename(folder) or source.location.resolve().name
    if composed(name) in map(composed, reading.classes) or GOOD.fullmatch(name):
        return Manifest(dict.fromkeys(images, one_label(name)))
    if not folder:
        return _all_unlabelled("no class folder, table or file name labels them")
    is_in_train = SplitName.TRAIN in map(split_named, folder.split("/")[:-1])
    if is_in_train or folders.empty_beside(folder, source.empty_folders()):
        return None
    return _all_unlabelled(
        f"they lie in one folder, {folder}, which would be only one class. If it is the first of "
        "your classes, set data.labels to folders. To find odd images among good ones, see "
        '"Anomaly detection" in the manual'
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
