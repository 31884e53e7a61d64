"""Labels and splits from the folders that the images lie in."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.split_names import split_named, splits_among
from scenepipe.data.manifest import Manifest, QuestionError, choice, exclusion
from scenepipe.data.names import composed, parent
from scenepipe.data.params import FOLDERS, Reading

CONTAINER = re.compile(r"images?|imgs?|photos|pictures|data(?:set)?|raw", re.IGNORECASE)
HOLDS_THE_DATA = re.compile(r"images|imgs|data(?:set)?", re.IGNORECASE)
ILLUSTRATIONS = re.compile(r"docs|assets|examples|figures", re.IGNORECASE)
# Such as 2024-05, and a camera's 100APPLE.
DATE_OR_CAMERA = re.compile(r"(?:19|20)\d\d(?:[-_. ]?\d\d){0,2}|[1-9]\d\d[A-Z_][0-9A-Z_]{4}")
NUMBERED = re.compile(r".\d|\d.")  # As visit2 and 2024 are, but not the classes 0 and 1.
MIN_PARENTS = 1.5  # The folders above that a name must occur in, on average, to be a rival class.
LAYOUTS = """Accepted, as a folder or a zip, also inside a wrapper folder:
  CLASS/image.jpg             one folder for each class
  train/CLASS/image.jpg       with optional val/ and test/ folders of the same form
  a table and the images      CSV, TSV, text or JSON, with a column that names the images
  CLASS_1.jpg                 the class at the start of each name
  unlabelled/image.jpg        beside any of these"""


@dataclass
class Tree:
    path: str  # With a slash at the end, unless it is the top.
    name: str
    images: list[str]  # At any depth.

    @cached_property
    def folders(self) -> dict[str, Tree]:
        below = defaultdict(list)
        for path in self.images:
            name, slash, _ = path[len(self.path) :].partition("/")
            if slash:
                below[name].append(path)
        return {name: Tree(f"{self.path}{name}/", name, own) for name, own in below.items()}


def read_folders(
    paths: list[str], empty: list[str], max_loose: float, known: Collection[str] = ()
) -> Manifest:
    """A few loose images beside the folders, such as a cover, become strays.

    With the `known` classes of a model to score, no training set is needed.
    """
    try:
        return _read(paths, empty, max_loose * len(paths), set(map(composed, known)))
    except ScenepipeError as error:
        counts = sorted(Counter(map(parent, paths)).items())
        found = some((f"{printable(name)}/ ({n:,} images)" for name, n in counts), 12, "\n  ")
        raise ScenepipeError(
            f"The layout of data.source is unclear: {error}.\nFound:\n  {found}\n{LAYOUTS}\n"
            "If no image has a label yet, set data.labels to none."
        ) from None


def _read(paths: list[str], empty: list[str], max_loose: float, known: set[str]) -> Manifest:
    manifest = Manifest()
    splits = _splits(_unwrap(Tree("", "", paths), manifest, known), manifest, max_loose, known)
    classes: set[str] = set()
    for split, tree in sorted(splits.items(), key=lambda each: each[0] != SplitName.TRAIN):
        tree = _unwrap(tree, manifest, known, classes)
        if split == SplitName.TRAIN:
            classes = set(map(composed, tree.folders))
            # `cats/2023` and `cats/2024` look like two classes in a wrapper, but may be one class.
            is_wrapper = known or split_named(tree.name) or CONTAINER.fullmatch(tree.name)
            if tree.name and not is_wrapper and (bare := empty_beside(tree.path[:-1], empty)):
                raise ScenepipeError(
                    f"{some(bare)} holds no images, which leaves only one class: {tree.name}. "
                    f"Add images there, remove it, or point data.source at {tree.path}"
                )
        if not tree.folders:
            if split != SplitName.TEST:
                raise ScenepipeError(f"there are no class folders in {tree.path or 'it'}")
            manifest.splits = dict.fromkeys(tree.images, split) | manifest.splits
            manifest.notices.append(f"{tree.path} has no class folders.")
        manifest.class_parents += (tree.path,)
        for name, folder in tree.folders.items():
            manifest.labels |= dict.fromkeys(folder.images, one_label(name))
            manifest.splits |= dict.fromkeys(folder.images, split)
    loose = [p for p in paths if p not in manifest.splits and p not in manifest.strays]
    if len(loose) > max_loose:
        raise ScenepipeError(f"some images lie outside any class folder ({some(loose, 3)})")
    manifest.strays.update(loose)
    return manifest


def _unwrap(tree: Tree, manifest: Manifest, known: set[str], classes: Collection[str] = ()) -> Tree:
    """Set the unlabelled folders aside, and step into folders that only wrap the rest."""
    while True:
        for name in [each for each in tree.folders if split_named(each) == SplitName.UNLABELLED]:
            manifest.splits |= dict.fromkeys(tree.folders.pop(name).images, SplitName.UNLABELLED)
        if len(tree.folders) != 1:
            return tree
        [(name, only)] = tree.folders.items()
        wraps = only.folders or name == tree.name or (classes and CONTAINER.fullmatch(name))
        if composed(name) in classes or composed(name) in known or not wraps:
            return tree
        tree = only


def _splits(
    root: Tree, manifest: Manifest, max_loose: float, known: set[str]
) -> dict[SplitName, Tree]:
    named = splits_among(root.folders)
    others = [name for name in root.folders if name not in named]
    if len(set(named.values())) < len(named):
        raise ScenepipeError(f"two of {some(named)} name the same split. Rename or exclude one")
    # A split holds class folders. A `train` that holds none is a class, like `bus` beside it.
    if not any(_has_classes(root.folders[name]) for name in named):
        if len(named) > 1 and not others:
            raise ScenepipeError(f"{some(named)} hold no class folders")
        tests = {split: name for name, split in named.items() if split == SplitName.TEST}
        return {SplitName.TRAIN: root} | {at: root.folders.pop(name) for at, name in tests.items()}
    if SplitName.TRAIN not in named.values() and not known:
        raise ScenepipeError(f"there is no train folder beside {some(named)}")
    strays = manifest.strays = {path for name in others for path in root.folders[name].images}
    # Beside a lone `train`, large folders could be classes, like `bus` and `car`.
    if len(named) == 1 and len(strays) > max_loose:
        raise ScenepipeError(
            f"{some(others)} lie beside {some(named)}. List them in data.exclude, or move them "
            "into a split or into a folder called unlabelled"
        )
    if strays:
        left_out = f"{some(others)} ({len(strays):,} images)"
        manifest.notices.append(f"Left out, as they lie beside the splits: {left_out}.")
    return {split: root.folders[name] for name, split in named.items()}


def _has_classes(tree: Tree) -> bool:
    while list(tree.folders) == [tree.name]:
        tree = tree.folders[tree.name]
    return bool(tree.folders)


def empty_beside(folder: str, empty: list[str]) -> list[str]:
    """The neighbours of a folder that could be classes which still lack images."""
    beside = (path for path in empty if parent(path) == parent(folder))
    return [path for path in beside if not split_named(path.rpartition("/")[2])]


def read_levels(manifest: Manifest, level: int) -> None:
    """Take the classes from a deeper `level`, and the split from folders such as `cats/test`."""
    below = {folder: manifest.levels(folder) for folder in set(map(parent, manifest.labels))}
    if any(len(names) < level for names in below.values()):
        raise ScenepipeError(f"data.labels is {FOLDERS}-{level}, but some images lie less deep.")
    splits = {f: split for f in below for name in below[f][1:] if (split := split_named(name))}
    has_splits = len(manifest.class_parents) == 1 and len(set(splits.values())) > 1
    for path in manifest.labels if level > 1 or has_splits else ():
        manifest.labels[path] = one_label(below[parent(path)][level - 1])
        if has_splits:
            manifest.splits[path] = splits.get(parent(path), SplitName.TRAIN)


def check_classes(manifest: Manifest, reading: Reading) -> None:
    """Stop where other folders could as well be the classes."""
    classes = sorted(manifest.training_classes())
    as_read = choice("labels", FOLDERS, some(classes, 4))
    # A repository's `images` beside its `docs` looks just like two class folders.
    holders = set(filter(HOLDS_THE_DATA.fullmatch, classes))
    if (
        others := set(classes) - holders
        if holders
        else set(filter(ILLUSTRATIONS.fullmatch, classes))
    ):
        places = [manifest.class_parents[0] + name for name in sorted(others)]
        problem = f"The folders {some(classes)} may not all be classes"
        raise QuestionError(problem, [exclusion(reading, places), as_read])

    # In `patient7/benign`, the classes are the names that come again under each folder.
    rows = [manifest.levels(folder) for folder in set(map(parent, manifest.labels))]
    deeper = []
    for level, column in enumerate(list(zip(*rows, strict=False))[1:], 2):
        names = sorted(set(column))
        pairs = {(row[0], name) for row, name in zip(rows, column, strict=True)}
        are_serials = any(map(NUMBERED.search, names))
        are_serials &= len(names) >= len(classes) or not any(map(NUMBERED.search, classes))
        is_settled = are_serials or all(map(split_named, names)) or classes[0] in reading.classes
        if len(pairs) >= MIN_PARENTS * len(names) and names[1:] and not is_settled:
            deeper.append(choice("labels", f"{FOLDERS}-{level}", some(names, 4)))
    if deeper:
        raise QuestionError("Several levels of folders could be the classes", [*deeper, as_read])
    if all(map(DATE_OR_CAMERA.fullmatch, classes)):
        manifest.notices.append(
            f"The folders {some(classes, 3)} count as classes. If they only say when the images "
            "were taken, set data.labels to none."
        )
