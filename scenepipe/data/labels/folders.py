"""Labels and splits from the folders that the images lie in."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.split_names import split_named, splits_among
from scenepipe.data.manifest import Manifest
from scenepipe.data.names import composed

CONTAINER = re.compile(r"images?|imgs?|photos|pictures|data(?:set)?|raw", re.IGNORECASE)
# Such as 2024-05, and a camera's 100APPLE.
DATE_OR_CAMERA = re.compile(r"(?:19|20)\d\d(?:[-_. ]?\d\d){0,2}|[1-9]\d\d[A-Z_][0-9A-Z_]{4}")
LAYOUTS = """Accepted, as a folder or a zip, also inside a wrapper folder:
  CLASS/image.jpg             one folder for each class
  train/CLASS/image.jpg       with optional val/ and test/ folders of the same form
  a table and the images      CSV, TSV, text or JSON, with a column that names the images
  CLASS_1.jpg                 the class at the start of each name
  unlabelled/image.jpg        beside any of these"""


@dataclass
class Tree:
    path: str = ""  # With a slash at the end, unless it is the top.
    files: list[str] = field(default_factory=list)
    folders: dict[str, "Tree"] = field(default_factory=dict)

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Tree":
        root = cls()
        for path in paths:
            node = root
            for name in path.split("/")[:-1]:
                if name not in node.folders:
                    node.folders[name] = cls(f"{node.path}{name}/")
                node = node.folders[name]
            node.files.append(path)
        return root

    @property
    def name(self) -> str:
        return self.path.removesuffix("/").rpartition("/")[2]

    def all_files(self) -> list[str]:
        files, waiting = [], [self]
        while waiting:
            tree = waiting.pop()
            files += tree.files
            waiting += reversed(tree.folders.values())
        return files

    def describe(self, depth: int = 3, indent: str = "  ") -> str:
        lines = [f"{indent}{len(self.files):,} loose images"] if self.files else []
        for name, tree in list(self.folders.items())[:6]:
            lines.append(f"{indent}{printable(name)}/ ({len(tree.all_files()):,} images)")
            if tree.folders and depth > 1:
                lines.append(tree.describe(depth - 1, indent + "  "))
        if len(self.folders) > 6:
            lines.append(f"{indent}and {len(self.folders) - 6:,} more folders")
        return "\n".join(lines)


def read_folders(
    paths: list[str], empty_folders: list[str], max_loose: float, known: Collection[str] = ()
) -> Manifest:
    """A few loose images beside the folders, such as a cover, become strays.

    With the `known` classes of a model to score, no training set is needed.
    """
    try:
        return _Walk(paths, empty_folders, max_loose * len(paths), set(map(composed, known))).read()
    except ScenepipeError as error:
        raise ScenepipeError(
            f"The layout of data.source is unclear: {error}.\n"
            f"Found:\n{Tree.of(paths).describe()}\n{LAYOUTS}\n"
            "If no image has a label yet, set data.labels to none."
        ) from None


@dataclass
class _Walk:
    paths: list[str]
    empty_folders: list[str]
    max_loose: float
    known: set[str]
    manifest: Manifest = field(default_factory=Manifest)

    def read(self) -> Manifest:
        manifest = self.manifest
        splits = self._splits(self._unwrap(Tree.of(self.paths)))
        classes: set[str] = set()
        if train := splits.get(SplitName.TRAIN):
            train = splits[SplitName.TRAIN] = self._unwrap(train)
            self._check_wrapper(train)
            classes = set(map(composed, train.folders))
        for split, tree in splits.items():
            self._place(split, tree if tree is train else self._unwrap(tree, classes))
        loose = [p for p in self.paths if p not in manifest.splits and p not in manifest.strays]
        if len(loose) > self.max_loose:
            raise ScenepipeError(f"some images lie outside any class folder ({some(loose, 3)})")
        manifest.strays.update(loose)
        if classes and all(map(DATE_OR_CAMERA.fullmatch, classes)):
            manifest.notices.append(
                f"The folders {some(sorted(classes), 3)} count as classes. If they only say when "
                "the images were taken, set data.labels to none."
            )
        return manifest

    def _unwrap(self, tree: Tree, classes: Collection[str] = ()) -> Tree:
        """Set the unlabelled folders aside, and step into folders that only wrap the rest."""
        while True:
            for name in [
                each for each in tree.folders if split_named(each) == SplitName.UNLABELLED
            ]:
                unlabelled = tree.folders.pop(name).all_files()
                self.manifest.splits |= dict.fromkeys(unlabelled, SplitName.UNLABELLED)
            if len(tree.folders) != 1:
                return tree
            [(name, only)] = tree.folders.items()
            wraps = only.folders or name == tree.name or (classes and CONTAINER.fullmatch(name))
            if composed(name) in classes or composed(name) in self.known or not wraps:
                return tree
            tree = only

    def _splits(self, root: Tree) -> dict[SplitName, Tree]:
        named = splits_among(root.folders)
        others = [tree for name, tree in root.folders.items() if name not in named]
        # A split holds class folders. A `train` that holds none is a class, like `bus` beside it.
        if any(_has_classes(root.folders[name]) for name in named):
            if SplitName.TRAIN not in named.values() and not self.known:
                raise ScenepipeError(f"there is no train folder beside {some(named)}")
            self._leave_out(others, list(named))
            splits = {}
        else:
            if len(named) > 1 and not others:
                raise ScenepipeError(f"{some(named)} hold no class folders")
            named = {name: named[name] for name in named if split_named(name) == SplitName.TEST}
            classes = {name: tree for name, tree in root.folders.items() if name not in named}
            splits = {SplitName.TRAIN: Tree(root.path, folders=classes)}
        if len(set(named.values())) < len(named):
            raise ScenepipeError(f"two of {some(named)} name the same split. Rename or exclude one")
        return splits | {split: root.folders[name] for name, split in named.items()}

    def _leave_out(self, others: list[Tree], splits: list[str]) -> None:
        """Beside a lone `train`, large folders could be classes, like `bus` and `car`."""
        names = some(tree.path.removesuffix("/") for tree in others)
        strays = self.manifest.strays = {path for tree in others for path in tree.all_files()}
        if len(splits) == 1 and len(strays) > self.max_loose:
            raise ScenepipeError(
                f"{names} lie beside {splits[0]}. List them in data.exclude, or move them into a "
                "split or into a folder called unlabelled"
            )
        if strays:
            self.manifest.notices.append(
                f"Left out, as they lie beside the splits: {names} ({len(strays):,} images)."
            )

    def _check_wrapper(self, train: Tree) -> None:
        """`cats/2023` and `cats/2024` look like two classes in a wrapper, but may be one class."""
        name = train.name
        if self.known or not name or split_named(name) or CONTAINER.fullmatch(name):
            return
        if empty := empty_beside(train.path.removesuffix("/"), self.empty_folders):
            raise ScenepipeError(
                f"{some(empty)} holds no images, which leaves only one class: {name}. Add images "
                f"there. If the classes are {some(train.folders, 3)}, remove the empty folder or "
                f"point data.source at {train.path}"
            )

    def _place(self, split: SplitName, tree: Tree) -> None:
        manifest = self.manifest
        if not tree.folders:
            if split != SplitName.TEST:
                raise ScenepipeError(f"there are no class folders in {tree.path or 'it'}")
            manifest.splits |= dict.fromkeys(tree.files, split)
            manifest.notices.append(f"{tree.path} has no class folders.")
        manifest.class_parents += (tree.path,)
        for name, folder in tree.folders.items():
            files = folder.all_files()
            manifest.labels |= dict.fromkeys(files, one_label(name))
            manifest.splits |= dict.fromkeys(files, split)


def empty_beside(folder: str, empty_folders: list[str]) -> list[str]:
    """The neighbours of a folder that could be classes which still lack images."""
    around = folder.rpartition("/")[0]
    places = ((path, *path.rpartition("/")[::2]) for path in empty_folders)
    return [path for path, parent, name in places if parent == around and not split_named(name)]


def _has_classes(tree: Tree) -> bool:
    while list(tree.folders) == [tree.name]:
        tree = tree.folders[tree.name]
    return bool(tree.folders)
