"""Sources in which nothing is labelled yet, and folders that only look like classes."""

import posixpath
import re
from collections.abc import Collection

from scenepipe.core.errors import some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.folders import DATE
from scenepipe.data.labels.layout import Layout
from scenepipe.data.labels.split_names import set_named
from scenepipe.data.names import composed
from scenepipe.images.source import Source

CAMERA_FOLDER = re.compile(r"[1-9]\d\d[A-Z_][0-9A-Z_]{4}")  # Such as 100APPLE and 101_PANA.


def all_unlabelled(images: list[str], reason: str) -> Layout:
    layout = Layout(notices=[f"All images count as unlabelled: {reason}."])
    layout.place(images, SplitName.UNLABELLED)
    return layout


def one_place(source: Source, images: list[str], classes: Collection[str]) -> Layout | None:
    """The layout of images that no folder divides, or None if one does.

    Their folder only wraps them, as in most zips, unless it is named after one of `classes`.
    """
    folders = set(map(posixpath.dirname, images))
    if all(SplitName.UNLABELLED in map(set_named, folder.split("/")) for folder in folders):
        return all_unlabelled(images, "their folders say so")
    if len(folders) > 1:
        return None
    [folder] = folders
    name = posixpath.basename(folder) or source.location.resolve().name
    if composed(name) in map(composed, classes):
        layout = Layout()
        layout.place(images, SplitName.TRAIN, one_label(name))
        return layout
    if not folder:
        return all_unlabelled(images, "no class folder, table or file name labels them")
    if SplitName.TRAIN in map(set_named, folder.split("/")[:-1]):
        return None
    reason = f"they lie in one folder, {folder}, which would be only one class. If it is the first"
    return all_unlabelled(images, f"{reason} of your classes, set data.labels to folders")


def question_camera_folders(folders: Layout) -> None:
    classes = sorted(folders.training_classes())
    if all(CAMERA_FOLDER.fullmatch(name) or DATE.fullmatch(name) for name in classes):
        folders.notices.append(
            f"The folders {some(classes, 3)} count as classes. If they only say when the images "
            "were taken, set data.labels to none."
        )
