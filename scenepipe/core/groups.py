"""The one definition of a group: images that must stay together.

They share a declared group, or are duplicates or near-duplicates, directly or through others.
Splits, folds, out-of-fold scores, thresholds and intervals all count groups by `group_ids`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from scenepipe.core.records import ImageRecord

NO_KEY = ("", None)


def group_ids(images: Sequence[ImageRecord]) -> list[int]:
    """A number for each image, shared by the members of a group."""
    return linked_ids([(image.copy_id, image.family, image.group) for image in images])


def grouped[P: ImageRecord](images: Sequence[P]) -> list[list[P]]:
    """The members of each group."""
    members = defaultdict(list)
    for image, group in zip(images, group_ids(images), strict=True):
        members[group].append(image)
    return list(members.values())


def strata(image: ImageRecord) -> tuple[str, ...]:
    """The classes by which an image is stratified. Having no label counts as one."""
    return image.labels or ("",)


def standard_error(values: Sequence[float], images: Sequence[ImageRecord]) -> float:
    """Of the mean of a value for each image, where only whole groups are independent."""
    mean = sum(values) / len(values)
    sums: defaultdict[int, float] = defaultdict(float)
    for value, group in zip(values, group_ids(images), strict=True):
        sums[group] += value - mean
    if len(sums) < 2:
        return math.inf
    return math.hypot(*sums.values()) * math.sqrt(len(sums) / (len(sums) - 1)) / len(values)


def with_group_keys[P: ImageRecord](images: Sequence[P]) -> list[P]:
    """Each `group` becomes its members' lowest content hash, which names no patient.

    `group_ids` then gives the same groups for any subset, even without an image that links two.
    """
    ids = group_ids(images)
    keys: dict[int, str] = {}
    for image, group in zip(images, ids, strict=True):
        keys[group] = min(keys.get(group, image.sha256), image.sha256)
    return [
        replace(image, group=keys[group][:16]) for image, group in zip(images, ids, strict=True)
    ]


def anonymous_path(image: ImageRecord) -> str:
    """For reports and files in git. An image with a declared group goes by its sha256's start.

    Any part of its path may identify someone: with sites as the groups, it still names patients.
    """
    return f"image-{image.sha256[:12]}" if image.group else image.file_path


def linked_ids(keys: Sequence[Iterable[object]]) -> list[int]:
    """Joins the rows that have the same key in any column. An empty key joins nothing."""
    first: dict[tuple[int, object], int] = {}
    links = [
        (earlier, index)
        for index, row in enumerate(keys)
        for column, key in enumerate(row)
        if key not in NO_KEY and (earlier := first.setdefault((column, key), index)) != index
    ]
    return cluster_ids(len(keys), links)


def distinct[P: ImageRecord](images: Iterable[P]) -> list[P]:
    """One image from each set of duplicates. Content decides which, so names play no part."""
    kept: dict[str, P] = {}
    for image in images:
        key = image.copy_id or image.sha256
        if key not in kept or image.sha256 < kept[key].sha256:
            kept[key] = image
    return list(kept.values())


Link = tuple[int, int]


class Clusters:
    """Things numbered from 0. A cluster's id is the lowest number in it."""

    def __init__(self, ids: Iterable[int]) -> None:
        self._parent = list(ids)

    def root(self, index: int) -> int:
        parent = self._parent
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    def ids(self) -> list[int]:
        return [self.root(index) for index in range(len(self._parent))]

    def join(self, first: int, second: int) -> bool:
        """Whether the two were apart."""
        low, high = sorted((self.root(first), self.root(second)))
        self._parent[high] = low
        return low != high

    def join_confirmed(
        self, links: Sequence[Link], confirm: Callable[[list[int]], Iterable[bool]]
    ) -> list[Link]:
        """Join by the links that hold, and return those used. `confirm` takes their positions.

        Confirming is slow, so each batch has only the links that are needed if all of them hold.
        A cluster's links come together, so what `confirm` has just read is still at hand.
        """
        used: list[Link] = []
        waiting = list(range(len(links)))
        while waiting := [p for p in waiting if self.root(links[p][0]) != self.root(links[p][1])]:
            hoped = Clusters(self._parent)
            batch: list[int] = []
            spare: list[int] = []
            for position in waiting:
                (batch if hoped.join(*links[position]) else spare).append(position)
            batch.sort(key=lambda position: hoped.root(links[position][0]))
            for position, holds in zip(batch, confirm(batch), strict=True):
                if holds:
                    self.join(*links[position])
                    used.append(links[position])
            waiting = spare
        return used


def cluster_ids(count: int, links: Iterable[Link]) -> list[int]:
    """For each of `count` things, the lowest index among those that it is linked to."""
    clusters = Clusters(range(count))
    for link in links:
        clusters.join(*link)
    return clusters.ids()
