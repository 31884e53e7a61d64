"""Decisions to label, relabel or exclude images, and the images that each one reaches."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag

from scenepipe.core.records import File, ImageRecord, Labels, SplitName, TaskName, class_list
from scenepipe.core.sheets import unescape
from scenepipe.data.names import PathMatcher


class Mark(Flag):
    """How the review page came to a decision. The ledger stores the numbers."""

    RANDOM = 1  # Drawn at random, and first labelled without a suggestion.
    CHOSEN = 2  # The model chose the image, or its suggestion was shown.
    UNLABELLED = 4  # Looked at, and left without a label.
    KEPT = 8  # The label was checked, and stays.
    CHANGED = 16  # The label was checked, and replaced.


NO_MARKS = Mark(0)
ORIGINS = Mark.RANDOM | Mark.CHOSEN  # A label with neither was typed.


@dataclass(frozen=True, slots=True)
class Decision(File):
    labels: Labels | None  # None excludes the image.
    marks: Mark = NO_MARKS

    @property
    def leaves_unlabelled(self) -> bool:
        return self.labels == () and Mark.UNLABELLED in self.marks

    def agrees(self, other: "Decision | None") -> bool:
        return other is not None and (self.labels, self.marks) == (other.labels, other.marks)


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to the labels that an image has."""

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()


KEEP = Edit()
Wish = Labels | Edit | None  # All the labels, a change to them, or None to exclude the image.
Corrections = Mapping[str, Decision]  # By each image that is reached, so also by copies.


def is_unlabelled(image: ImageRecord) -> bool:
    return image.supplied_split == SplitName.UNLABELLED


class Catalogue:
    """The source's images by name and by content, and the classes that it gives them."""

    def __init__(self, images: list[ImageRecord], task: TaskName = TaskName.SINGLE) -> None:
        self.images = {image.file_path: image for image in images}
        self.classes, self.task = class_list(images), task
        self._labelled = PathMatcher(p.file_path for p in images if not is_unlabelled(p))
        self._unlabelled = PathMatcher(p.file_path for p in images if is_unlabelled(p))
        self._by_content = defaultdict(list)
        self._copies = defaultdict(list)
        for image in images:
            self._by_content[image.sha256].append(image)
            self._copies[_copy_key(image)].append(image)

    def named(self, typed: str) -> ImageRecord:
        """Raises LookupError with the cause. Unlabelled namesakes make no name ambiguous."""
        if typed in self.images:
            return self.images[typed]
        matcher = self._labelled if self._labelled.candidates(typed) else self._unlabelled
        return self.images[matcher.match(typed)]

    def knows(self, typed: str) -> bool:
        with suppress(LookupError):
            return bool(self.named(typed))
        return False

    def has_exactly(self, typed: str) -> bool:
        return typed in self.images or unescape(typed) in self.images

    def holding(self, sha256: str, once_at: str) -> ImageRecord | None:
        """Of the files with this content, the one whose path ends most like `once_at`."""
        if (same := self.images.get(once_at)) and same.sha256 == sha256:
            return same
        old_parts = once_at.split("/")[::-1]

        def likeness(image: ImageRecord) -> list[bool]:
            return list(map(operator.eq, image.file_path.split("/")[::-1], old_parts))

        return max(self._by_content.get(sha256, []), key=likeness, default=None)

    def sets_of_copies(self, paths: Iterable[str]) -> list[list[ImageRecord]]:
        """These images and their copies. Labelled and unlabelled ones are decided apart."""
        keys = dict.fromkeys(_copy_key(self.images[path]) for path in paths)
        return [self._copies[key] for key in keys]


def with_copies(decisions: Iterable[Decision], catalogue: Catalogue) -> dict[str, Decision]:
    """A decision also holds for its image's copies, unless they have one of their own."""
    own = {decision.file_path: decision for decision in decisions}
    reached: dict[str, Decision] = {}
    for copies in catalogue.sets_of_copies(own):
        reached |= among_copies(copies, own)
    return reached


def among_copies(copies: list[ImageRecord], own: Corrections) -> dict[str, Decision]:
    reached = {p.file_path: own[p.file_path] for p in copies if p.file_path in own}
    if len(reached) == len(copies):
        return reached
    labelling = {d.labels: d for d in reached.values() if d.labels is not None}
    excluding = {
        image.labels: decision
        for image in copies
        if (decision := reached.get(image.file_path)) and decision.labels is None
    }
    agreed = next(iter(labelling.values())) if len(labelling) == 1 else None
    for image in copies:
        # A copy in another class stays: excluding the misfiled one is how people settle a conflict.
        if decision := agreed or excluding.get(image.labels):
            shared = Decision(image.file_path, image.sha256, decision.labels, decision.marks)
            reached.setdefault(image.file_path, shared)
    return reached


def _copy_key(image: ImageRecord) -> tuple[str, bool]:
    return image.copy_id or image.sha256, is_unlabelled(image)
