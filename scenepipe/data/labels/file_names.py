"""What images' own names say: their class, and which are versions of one image."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.layout import UNLABELLED, Layout, Placement
from scenepipe.data.labels.split_names import set_mentioned, set_of_path, words, wrapper_of
from scenepipe.data.names import stem

# Text without digits, then a number: cat.12, great_pyrenees_7, cloudy3, cat (1), rust_2_b.
NUMBERED = re.compile(r"(\D*[^\W\d_])[-_. (]*\d+(?:[-_. )].*)?")
ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9A-Za-z]{16,}\.\w+")
# What cameras and programs call any image.
NO_CLASS = re.compile(
    r"_?(?:img|mg|dsc[a-z]?|pxl|dji|gopr|vid|p|image|images|photo|pic|image|frame|scan|file"
    r"|screenshot|screen shot|capture|download|untitled|whatsapp image)"
)
MIN_IMAGES = 3  # For each class, on average.


def _class_in(path: str) -> str:
    match = NUMBERED.fullmatch(stem(posixpath.basename(path)))
    return match[1] if match else ""


def _sets(paths: list[str]) -> dict[str, SplitName]:
    wrapper = wrapper_of(paths)
    return {path: set_of_path(path, wrapper) or SplitName.TRAIN for path in paths}


def names_layout(paths: list[str], max_loose: float) -> Layout:
    sets = _sets(paths)
    names = {path: _class_in(path) for path in paths}
    training = [path for path in paths if sets[path] == SplitName.TRAIN]
    nameless = [path for path in training if not names[path]]
    if len(nameless) > max_loose * len(training):
        raise ScenepipeError(
            "data.labels is names, but these do not start with a class and a number, as "
            f"cat.12.jpg does: {some(nameless, 3)}. Rename them, or set data.labels to auto."
        )
    classes = {names[path] for path in training} - {""}
    layout = Layout()
    for path, name in names.items():
        labelled = name in classes and sets[path] != SplitName.UNLABELLED
        layout.placements[path] = Placement(sets[path], one_label(name)) if labelled else UNLABELLED
    if example := next((path for path in training if names[path]), None):
        layout.notices.append(f"Labels come from the file names: {example} is {names[example]}.")
    return layout


def names_show_classes(paths: list[str], max_loose: float, classes: Collection[str]) -> bool:
    """True where no folder could be a class, and a few names recur that no camera gives."""
    sets = _sets(paths)
    if classes and set(classes).issuperset(map(_class_in, paths)):
        return True
    if len(set(sets.values())) < len(set(map(posixpath.dirname, paths))):
        return False
    training = [path for path in paths if sets[path] == SplitName.TRAIN]
    counts = Counter(map(_class_in, training))
    nameless = counts.pop("", 0)
    return (
        nameless <= max_loose * len(training)
        and 2 <= len(counts) <= counts.total() / MIN_IMAGES
        and not any(NO_CLASS.fullmatch(" ".join(words(name))) for name in counts)
        and not all(map(set_mentioned, counts))
    )


def group_versions(layout: Layout) -> None:
    """Roboflow exports each altered version of `a.jpg` as `a_jpg.rf.HASH.jpg`."""
    versions = defaultdict(list)
    for path, place in layout.placements.items():
        match = ".rf." in path and ROBOFLOW.fullmatch(posixpath.basename(path))
        if match and not place.group:
            # Images of two classes can have had one name, such as 1.jpg.
            versions["/".join([*sorted(place.labels), match[1]])].append(path)
    groups = {group: paths for group, paths in versions.items() if len(paths) > 1}
    for group, paths in groups.items():
        for path in paths:
            layout.placements[path] = layout.placements[path]._replace(group=group)
    if groups:
        layout.notices.append(
            f"Versions of one image, known by the name before .rf., form {len(groups):,} groups."
        )
