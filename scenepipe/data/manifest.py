"""The manifest: each image's labels, split and group, whichever reader found them."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache

from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import ImageRecord, Labels, Skipped, SplitName, TaskName, natural_order
from scenepipe.data.names import composed
from scenepipe.data.params import Reading


@dataclass
class Manifest:
    """A column for each fact, by path. An image is missing from a column that says nothing."""

    labels: dict[str, Labels] = field(default_factory=dict)  # Empty if it shows none of them.
    splits: dict[str, SplitName] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    task: TaskName = TaskName.SINGLE
    notices: list[str] = field(default_factory=list)
    strays: set[str] = field(default_factory=set)  # Images outside any class folder.
    missing: list[Skipped] = field(default_factory=list)  # Named by a table, but not there.
    class_parents: tuple[str, ...] = ()  # The folders whose sub-folders are classes.
    duplicates_share_labels: bool = False  # An image in two class folders has both labels.

    def split_of(self, path: str) -> SplitName:
        if path not in self.labels:
            return SplitName.UNLABELLED
        return self.splits.get(path, SplitName.TRAIN)

    def labels_in(self, split: SplitName) -> dict[str, Labels]:
        return {path: own for path, own in self.labels.items() if self.split_of(path) == split}

    def training_classes(self) -> set[str]:
        return set().union(*set(self.labels_in(SplitName.TRAIN).values()))

    def levels(self, folder: str) -> list[str]:
        """The names in a folder's path, from the class folder on if it lies in one."""
        starts = (len(each) for each in self.class_parents if f"{folder}/".startswith(each))
        return folder[max(starts, default=0) :].split("/")

    def use_validation_as_test(self) -> bool:
        """Where there is a validation set but no test set, make that the test set."""
        if set(map(self.split_of, self.labels)) != {SplitName.TRAIN, SplitName.VALIDATION}:
            return False
        self.splits |= dict.fromkeys(self.labels_in(SplitName.VALIDATION), SplitName.TEST)
        return True

    def apply(self, images: list[ImageRecord], classes: Iterable[str]) -> list[ImageRecord]:
        """A label that differs from one of `classes` only in how accents are stored is that."""
        spellings = {composed(name): name for name in classes}

        @cache
        def tidy(labels: tuple[str, ...]) -> Labels:
            names = {spellings.get(composed(name), name) for name in labels}
            return Labels(tuple(sorted(names, key=natural_order)))

        shared: dict[str, set[str]] = defaultdict(set)
        if self.duplicates_share_labels:
            for image in images:
                shared[image.copy_id].update(self.labels.get(image.file_path, ()))

        def labels_of(image: ImageRecord) -> Labels:
            own = self.labels.get(image.file_path, ())
            return tidy(own and (*own, *shared.get(image.copy_id, ())))

        return [
            replace(
                image,
                labels=labels_of(image),
                supplied_split=self.split_of(image.file_path),
                group=self.groups.get(image.file_path, ""),
            )
            for image in images
        ]


def choice(param: str, value: str | list[str], comment: str = "") -> str:
    """A line for params.yaml. The value is quoted where YAML would read it otherwise."""
    is_plain = isinstance(value, str) and re.fullmatch(r"\w[\w ,./()-]*", value)
    line = f"data.{param}: {value if is_plain else json.dumps(value, ensure_ascii=False)}"
    return f"{line}   # {comment}" if comment else line


def exclusion(reading: Reading, files: Iterable[str], comment: str = "") -> str:
    """The line that also excludes these files."""
    patterns = [f"/{glob.escape(path)}" for path in files]
    return choice("exclude", [*reading.exclude, *patterns], comment)


class QuestionError(ScenepipeError):
    """The stop for evidence that is not plain. Each of the `choices` must settle it."""

    def __init__(self, problem: str, choices: Iterable[str]) -> None:
        lines = some(choices, 30, "\n  ")
        super().__init__(f"{printable(problem)}. Set one of these in params.yaml:\n  {lines}")
