"""Builds the annotation tables from a source: every picture found, checked, placed and hashed."""

import posixpath
from dataclasses import dataclass

from scenepipe.cache import Cache
from scenepipe.data.duplicates import find_copies
from scenepipe.data.inspection import Inspected, inspect_files
from scenepipe.data.labels_file import find_labels_file, table_layout
from scenepipe.data.layout import ACCEPTED, Layout, folder_layout
from scenepipe.data.names import composed
from scenepipe.data.pictures import named_like_a_picture
from scenepipe.data.source import Source
from scenepipe.errors import PictureError, ScenepipeError, some
from scenepipe.files import Row

COLUMNS = (
    *("file_name", "file_path", "class_name", "class_index"),
    *("sha256", "supplied_split", "group", "copy_id"),
)


@dataclass
class Survey:
    """What a source holds, before anything is concluded from it."""

    pictures: list[Inspected]
    skipped: list[tuple[str, str]]
    lost_share: float  # Of the files in class and unlabelled folders, those that are skipped.
    layout: Layout


def survey(source: Source, max_skipped: float, cache: Cache) -> Survey:
    if links := source.linked_folders():
        raise ScenepipeError(
            f"data.source holds links to folders ({some(links)}). DVC cannot see through them, "
            "so changes behind them would go unnoticed. Move the folders in, or link each file."
        )
    labels_file = find_labels_file(source.files)
    files = inspect_files(source, [path for path in source.files if path != labels_file], cache)
    if all(file.problem for file in files):
        raise _no_pictures(source, files)
    # A broken picture still shows where a class is. A README or a folder of notes does not.
    meant = [f.path for f in files if not f.problem or named_like_a_picture(f.path)]
    if labels_file:
        try:
            table = source.read(labels_file)
        except PictureError as error:
            raise ScenepipeError(f"{labels_file}: {error}.") from None
        layout = table_layout(labels_file, table, [file.path for file in files], meant)
    else:
        layout = folder_layout(meant, max(max_skipped, 0.05))

    for file in files:
        if not file.problem and file.path not in layout.placements:
            file.problem = "lies outside any class folder"
    folders = {posixpath.dirname(path) for path in layout.placements}

    def where_pictures_belong(path: str) -> bool:
        parents = (parent for parent in layout.class_parents if path.startswith(parent))
        return posixpath.dirname(path) in folders or any("/" in path[len(p) :] for p in parents)

    among = [file for file in files if where_pictures_belong(file.path)]
    return Survey(
        pictures=[file for file in files if not file.problem],
        skipped=[(file.path, file.problem) for file in files if file.problem],
        lost_share=sum(bool(file.problem) for file in among) / max(1, len(among)),
        layout=layout,
    )


def _no_pictures(source: Source, files: list[Inspected]) -> ScenepipeError:
    if zips := [file.path for file in files if file.path.lower().endswith(".zip")]:
        advice = (
            f"To use the zip in it, set data.source to {(source.location / zips[0]).as_posix()}."
        )
    elif files:
        advice = f"Found: {some((f'{file.path} ({file.problem})' for file in files), 3)}."
    else:
        advice = f"It is empty.\n{ACCEPTED}"
    return ScenepipeError(f"data.source {source.location} holds no pictures. {advice}")


def annotate(source: Source, found: Survey, cache: Cache) -> dict[str, list[Row]]:
    """The tables `train`, `test` and `unlabelled`. A supplied validation set is in `train`."""
    placed = [(file, found.layout.placements[file.path]) for file in found.pictures]
    classes = _classes(found)
    indices = {key: str(index) for index, key in enumerate(classes)}
    renamed = {}
    if {place.set_name for _, place in placed} - {"unlabelled"} == {"train", "validation"}:
        renamed = {"validation": "test"}
        found.layout.notices.append(
            "The data has a validation set but no test set, so that set is used as the test set "
            "and validation is cut from train."
        )
    copies = find_copies(source, [file for file, place in placed if place.class_name], cache)

    tables: dict[str, list[Row]] = {"train": [], "test": [], "unlabelled": []}
    for file, place in placed:
        set_name, key = renamed.get(place.set_name, place.set_name), composed(place.class_name)
        values = (
            *(posixpath.basename(file.path), file.path, classes.get(key, ""), indices.get(key, "")),
            *(file.sha256, set_name, place.group, copies[file.sha256][:16] if key else ""),
        )
        table = "train" if set_name == "validation" else set_name
        tables[table].append(dict(zip(COLUMNS, values, strict=True)))
    return tables


def _classes(found: Survey) -> dict[str, str]:
    """The one class list: each training class, in order, under its composed spelling."""
    places = {found.layout.placements[file.path][:2] for file in found.pictures}
    names = sorted(name for set_name, name in places if set_name == "train")
    classes = {composed(name): name for name in names}
    for set_name in ("test", "validation"):
        if unknown := sorted(n for s, n in places if s == set_name and composed(n) not in classes):
            raise ScenepipeError(
                f"The {set_name} set has classes with no training pictures: {some(unknown)}. "
                f"Training has {some(names) or 'none'}. Add training pictures for them, or take "
                f"them out of the {set_name} set."
            )
    if len(classes) < 2:
        raise ScenepipeError(
            "A classifier needs at least two classes, but data.source has "
            f"{'only one class: ' + names[0] if names else 'none'}.\n{ACCEPTED}"
        )
    meant = {composed(place.class_name) for place in found.layout.placements.values()} - {""}
    if lost := sorted(meant - classes.keys()):
        found.layout.notices.append(
            f"Left out, as none of their pictures can be read: {some(lost)}."
        )
    return classes
