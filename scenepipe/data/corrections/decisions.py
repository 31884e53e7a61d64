"""Decisions to label, relabel or exclude images, and the images that each one reaches."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Flag

from scenepipe.core.groups import anonymous_path
from scenepipe.core.records import File, ImageRecord, Labels, SplitName, TaskName, class_list
from scenepipe.data.names import PathMatcher


class Mark(Flag):
    """How the review page came to a decision. The backup stores the numbers."""

    RANDOM = 1  # Drawn at random, and first labelled without a suggestion.
    CHOSEN = 2  # The model or the user chose the image, or its suggestion was shown.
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

    def agrees(self, other: Decision | None) -> bool:
        return other is not None and (self.labels, self.marks) == (other.labels, other.marks)


Corrections = Mapping[str, Decision]  # By the path of each image.
Changes = Mapping[str, Decision | None]  # None removes an image's rows.


def is_unlabelled(image: ImageRecord) -> bool:
    return image.supplied_split == SplitName.UNLABELLED


class ImageIndex:
    """The source's images by path, by typed name and by content."""

    def __init__(self, images: list[ImageRecord], task: TaskName = TaskName.SINGLE) -> None:
        self.by_path = {image.file_path: image for image in images}
        self.classes, self.multi_label = class_list(images), task == TaskName.MULTI
        self._labelled = PathMatcher(each.file_path for each in images if not is_unlabelled(each))
        self._unlabelled = PathMatcher(each.file_path for each in images if is_unlabelled(each))
        self._by_content = defaultdict(list)
        alike = defaultdict(list)
        for image in sorted(images, key=operator.attrgetter("file_path")):
            self._by_content[image.sha256].append(image)
            # Labelled and unlabelled duplicates are decided apart.
            alike[image.copy_id or image.sha256, is_unlabelled(image)].append(image)
        self._duplicates = {
            image.file_path: same for same in alike.values() if len(same) > 1 for image in same
        }

    def named(self, typed: str) -> ImageRecord:
        """Raises LookupError with the cause. Unlabelled namesakes make no name ambiguous."""
        if typed in self.by_path:
            return self.by_path[typed]
        matcher = self._labelled if self._labelled.candidates(typed) else self._unlabelled
        return self.by_path[matcher.match(typed)]

    def public_name(self, image: ImageRecord) -> str:
        """For a row that goes to git. Identical files that it cannot tell apart get a number."""
        name = anonymous_path(image)
        namesakes = [
            each for each in self._by_content[image.sha256] if anonymous_path(each) == name
        ]
        position = namesakes.index(image)
        return f"{name}#{position + 1}" if position else name

    def with_content(self, sha256: str, name: str) -> ImageRecord | None:
        """Of the files with this content, the one whose path ends most like `name`."""
        found = self._by_content.get(sha256, [])
        if len(found) < 2:
            return found[0] if found else None
        parts = name.split("/")[::-1]

        def likeness(image: ImageRecord) -> tuple[bool, list[bool]]:
            same_parts = map(operator.eq, image.file_path.split("/")[::-1], parts, strict=False)
            return name in (image.file_path, self.public_name(image)), list(same_parts)

        return max(found, key=likeness)

    def duplicates(self, paths: Iterable[str]) -> list[list[ImageRecord]]:
        """The sets of duplicates that hold any of these images."""
        sets = filter(None, map(self._duplicates.get, paths))
        return list({images[0].file_path: images for images in sets}.values())


def with_duplicates(own: Corrections, index: ImageIndex) -> dict[str, Decision]:
    """A decision also holds for its image's duplicates, unless they have one of their own."""
    reached = dict(own)
    for images in index.duplicates(own):
        decided = [(each, own[each.file_path]) for each in images if each.file_path in own]
        labelling = {made.labels: made for _, made in decided if made.labels is not None}
        agreed = next(iter(labelling.values())) if len(labelling) == 1 else None
        # A duplicate in another class stays: people settle a conflict by excluding the wrong one.
        excluding = {image.labels: made for image, made in decided if made.labels is None}
        for image in images:
            if shared := agreed or excluding.get(image.labels):
                copied = replace(shared, file_path=image.file_path, sha256=image.sha256)
                reached.setdefault(image.file_path, copied)
    return reached
