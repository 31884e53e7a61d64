"""Works out each image's set and class from the folders that it lies in."""

import re
from collections.abc import Collection

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import SplitName, one_label
from scenepipe.data.labels.layout import ACCEPTED, Layout
from scenepipe.data.labels.split_names import set_named, sets_among
from scenepipe.data.labels.tree import Tree
from scenepipe.data.names import composed

CONTAINER = re.compile(r"(?:images?|imgs?|photos|images|data(?:set)?|raw)", re.IGNORECASE)
DATE = re.compile(r"(?:19|20)\d\d(?:[-_. ]?\d\d){0,2}")


def folder_layout(
    paths: list[str], empty_folders: list[str], max_loose: float, classes: Collection[str] = ()
) -> Layout:
    """Place the images. A few loose ones beside the folders, such as a cover, get no place.

    With the `classes` of a model to score, no training set is needed.
    """
    try:
        return _Walk(paths, empty_folders, max_loose, classes).place_all()
    except ScenepipeError as error:
        raise ScenepipeError(
            f"The layout of data.source is unclear: {error}.\n"
            f"Found:\n{Tree.of(paths).describe()}\n{ACCEPTED}"
        ) from None


class _Walk:
    def __init__(
        self, paths: list[str], empty_folders: list[str], max_loose: float, known: Collection[str]
    ) -> None:
        self.known = set(map(composed, known))
        self.paths, self.empty_folders = paths, empty_folders
        self.max_loose = max_loose * len(paths)
        self.layout = Layout()
        self.left_out: set[str] = set()

    def place_all(self) -> Layout:
        sets = self._sets(self._unwrap(Tree.of(self.paths)))
        classes: set[str] = set()
        if train := sets.get(SplitName.TRAIN):
            train = sets[SplitName.TRAIN] = self._unwrap(train)
            self._question_wrapper(train)
            classes = {composed(name) for name in train.folders}
        for split_name, tree in sets.items():
            self._place_set(split_name, tree if tree is train else self._unwrap(tree, classes))
        known = self.layout.placements.keys() | self.left_out
        loose = [path for path in self.paths if path not in known]
        if len(loose) > self.max_loose:
            raise ScenepipeError(f"some images lie outside any class folder ({some(loose, 3)})")
        return self.layout

    def _unwrap(self, tree: Tree, classes: Collection[str] = ()) -> Tree:
        """Set the unlabelled folders aside, and step into folders that only wrap the rest."""
        while True:
            for name in [name for name in tree.folders if set_named(name) == SplitName.UNLABELLED]:
                self.layout.place(tree.folders.pop(name).all_files(), SplitName.UNLABELLED)
            if len(tree.folders) != 1:
                return tree
            [(name, only)] = tree.folders.items()
            wraps = only.folders or name == tree.name or (classes and CONTAINER.fullmatch(name))
            if composed(name) in classes or composed(name) in self.known or not wraps:
                return tree
            tree = only

    def _sets(self, root: Tree) -> dict[SplitName, Tree]:
        roles = sets_among(root.folders)
        # A set holds class folders. A `train` that holds none is a class, like `bus` beside it.
        nested = [name for name in roles if _has_classes(root.folders[name])]
        others = {name: tree for name, tree in root.folders.items() if name not in roles}
        if nested:
            if SplitName.TRAIN not in roles.values() and not self.known:
                raise ScenepipeError(f"there is no train folder beside {some(roles)}")
            self._leave_out(list(others.values()), nested)
            sets = {}
        else:
            if len(roles) > 1 and not others:
                raise ScenepipeError(f"{some(roles)} hold no class folders")
            roles = {
                name: role for name, role in roles.items() if set_named(name) == SplitName.TEST
            }
            classes = {name: tree for name, tree in root.folders.items() if name not in roles}
            sets = {SplitName.TRAIN: Tree(root.path, folders=classes)}
        if len(set(roles.values())) < len(roles):
            raise ScenepipeError(f"two of {some(roles)} name the same set. Rename or remove one")
        return sets | {role: root.folders[name] for name, role in roles.items()}

    def _leave_out(self, strays: list[Tree], sets: list[str]) -> None:
        """Beside a lone `train`, large folders could be classes, like `bus` and `car`."""
        if not strays:
            return
        names = some(tree.path.removesuffix("/") for tree in strays)
        self.left_out = {path for tree in strays for path in tree.all_files()}
        if len(sets) == 1 and len(self.left_out) > self.max_loose:
            raise ScenepipeError(
                f"{names} lie beside the sets {some(sets)}. Move them out of data.source, or into "
                "a set, or into a folder called unlabelled"
            )
        self.layout.notices.append(
            f"Left out, as they lie beside the sets: {names} ({len(self.left_out):,} images)."
        )

    def _question_wrapper(self, train: Tree) -> None:
        """`cats/2023` and `cats/2024` look like two classes in a wrapper, but may be one class."""
        if self.known or not train.name or set_named(train.name) or CONTAINER.fullmatch(train.name):
            return
        parent = train.path.removesuffix("/").removesuffix(train.name)
        beside = [
            path.removeprefix(parent) for path in self.empty_folders if path.startswith(parent)
        ]
        empty = [parent + name for name in beside if "/" not in name and not set_named(name)]
        if empty:
            raise ScenepipeError(
                f"{some(empty)} holds no images, which leaves only one class: {train.name}. Add "
                f"images there. If the classes are {some(train.folders, 3)}, remove the empty "
                f"folder or point data.source at {train.path}"
            )
        # A copy made by DVC or git has no empty folders, so dates are worth a word even then.
        if train.folders and all(map(DATE.fullmatch, train.folders)):
            self.layout.notices.append(
                f"The classes are the folders inside {train.path}, as it is the only folder with "
                f"images. If {train.name} is itself a class, the other classes are missing."
            )

    def _place_set(self, split_name: SplitName, tree: Tree) -> None:
        if not tree.folders and split_name == SplitName.TEST:
            self.layout.place(tree.files, SplitName.UNLABELLED)
            self.layout.notices.append(
                f"{tree.path} has no class folders, so it counts as unlabelled."
            )
        elif not tree.folders:
            raise ScenepipeError(f"there are no class folders in {tree.path or 'it'}")
        self.layout.class_parents += (tree.path,)
        for class_name, folder in tree.folders.items():
            self.layout.place(folder.all_files(), split_name, one_label(class_name))


def _has_classes(tree: Tree) -> bool:
    while list(tree.folders) == [tree.name]:
        tree = tree.folders[tree.name]
    return bool(tree.folders)
