"""Labels from the images' own names, such as cat.12.jpg."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.split_names import split_mentioned, splits_by_folder, words
from scenepipe.data.manifest import Manifest
from scenepipe.data.names import parent, stem

# Text without digits, then a number: cat.12, great_pyrenees_7, cloudy3, cat (1), rust_2_b.
NUMBERED = re.compile(r"(\D*[^\W\d_])[-_. (]*\d+(?:[-_. )].*)?")
# What cameras and programs call any image.
NO_CLASS = re.compile(
    r"img|mg|dsc[a-z]?|pxl|dji|gopr|vid|p|images?|photo|pic|picture|frame|scan|file"
    r"|screen ?shot|capture|download|untitled|whatsapp image"
)
MIN_IMAGES = 3  # For each class, on average.


def read_names(paths: list[str], max_loose: float) -> Manifest:
    splits = splits_by_folder(paths)
    counts = _training_names(paths, splits)
    if counts.pop("", 0) > max_loose * counts.total():
        nameless = some((path for path in paths if not _class_in(path)), 3)
        raise ScenepipeError(
            "data.labels is names, but these do not start with a class and a number, as "
            f"cat.12.jpg does: {nameless}. Rename them, or set data.labels to auto."
        )
    labels = {path: one_label(name) for path in paths if (name := _class_in(path)) in counts}
    notice = "Labels come from the file names: the class is the text before the number."
    return Manifest(labels, splits, notices=[notice])


def names_show_classes(paths: list[str], max_loose: float, known: Collection[str]) -> bool:
    """True where no folder could be a class, and a few names recur that no camera gives."""
    if known and set(known).issuperset(map(_class_in, paths)):
        return True
    splits = splits_by_folder(paths)
    if len({splits.get(path, SplitName.TRAIN) for path in paths}) < len(set(map(parent, paths))):
        return False
    counts = _training_names(paths, splits)
    return (
        counts.pop("", 0) <= max_loose * counts.total()
        and 2 <= len(counts) <= counts.total() / MIN_IMAGES
        and not any(NO_CLASS.fullmatch(" ".join(words(name))) for name in counts)
        and not all(map(split_mentioned, counts))
    )


def _training_names(paths: list[str], splits: dict[str, SplitName]) -> Counter[str]:
    return Counter(_class_in(path) for path in paths if splits.get(path) in (None, SplitName.TRAIN))


def _class_in(path: str) -> str:
    match = NUMBERED.fullmatch(stem(posixpath.basename(path)))
    return match[1] if match else ""
