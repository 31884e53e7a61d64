"""The source's images as build_annotations would list them now. Nothing is written."""

import copy
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scenepipe.core import paths
from scenepipe.core.cache import Cache
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import group_ids
from scenepipe.core.records import ImageRecord, Skipped, SplitName, TaskName
from scenepipe.core.sheets import unescape
from scenepipe.data.annotations import annotate, survey
from scenepipe.data.corrections.rows import ways_to_split
from scenepipe.data.params import DataParams
from scenepipe.images.decoding import named_like_an_image
from scenepipe.images.intensity import Decoding, training_decoding
from scenepipe.images.params import project_bands
from scenepipe.images.source import Source

Mask = NDArray[np.bool_]  # With an entry for each image of a collection.
RESERVE = 6  # One in this many unlabelled images is kept for drawing at random.
PREVIEW_FROM, PREVIEW_FILES = 6000, 2000


@dataclass(frozen=True)
class Collection:
    source: Source
    images: list[ImageRecord]  # In the order of their hashes, so any stretch is a random sample.
    task: TaskName
    skipped: list[Skipped]
    decoding: Decoding
    whole: bool  # False for a preview of a large source.

    @cached_property
    def ids(self) -> list[str]:
        """An id means the same file after a restart, and none once that file has changed."""
        return [_digest(image.sha256 + image.file_path).hex()[:20] for image in self.images]

    @cached_property
    def row_of_id(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids)}

    @cached_property
    def row_of_path(self) -> dict[str, int]:
        return {image.file_path: row for row, image in enumerate(self.images)}

    def _supplied_as(self, name: SplitName) -> Mask:
        return np.array([image.supplied_split == name for image in self.images])

    @cached_property
    def unlabelled(self) -> Mask:
        return self._supplied_as(SplitName.UNLABELLED)

    @cached_property
    def supplied_tests(self) -> Mask:
        return self._supplied_as(SplitName.TEST)

    @cached_property
    def groups(self) -> list[int]:
        return group_ids(self.images)

    @cached_property
    def near_duplicates(self) -> list[list[int]]:
        """The sets of duplicates and near-duplicates."""
        found = defaultdict(list)
        for row, image in enumerate(self.images):
            found[image.family or image.sha256].append(row)
        return [rows for rows in found.values() if len(rows) > 1]

    @cached_property
    def reserved(self) -> Mask:
        """The images whose suggestion is never shown, so that their labels can be a test.

        A hash decides, for a whole group at once. So this holds across restarts and releases,
        and as the source grows, with nothing to store.
        """
        keys: dict[int, str] = {}
        for image, group in zip(self.images, self.groups, strict=True):
            key = image.group or image.family or image.sha256[:16]
            keys[group] = min(key, keys.get(group, key))
        hashes = np.array([int.from_bytes(_digest(keys[group])[:4]) for group in self.groups])
        return self.unlabelled & (hashes % RESERVE == 0)


def read_collection(
    root: Path, source: Source, params: DataParams, cache: Cache, whole: bool = True
) -> Collection:
    bands = project_bands(root)
    found = survey(root, source, params, cache)
    images = sorted(annotate(source, found, cache), key=lambda p: (p.sha256, p.file_path))
    decoding = training_decoding([p for p in images if p.supplied_split != SplitName.TEST], bands)
    return Collection(source, images, found.manifest.task, found.skipped, decoding, whole)


def read_preview(root: Path, source: Source, params: DataParams, cache: Cache) -> Collection | None:
    """A sample of a large source, to label while the rest is checked."""
    if len(source.files) < PREVIEW_FROM:
        return None
    wanted = {*sorted(source.files, key=_digest)[:PREVIEW_FILES], *_corrected_paths(root)}
    part = copy.copy(source)
    part.files = [path for path in source.files if path in wanted or not named_like_an_image(path)]
    try:
        preview = read_collection(root, part, params, cache, whole=False)
    except ScenepipeError:  # A sample may lack a class. Any real fault shows in the whole source.
        return None
    return preview if preview.unlabelled.any() else None


def _corrected_paths(root: Path) -> set[str]:
    file = root / paths.CORRECTIONS
    lines = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
    return {unescape(cell) for line in lines for _, cells in ways_to_split(line) for cell in cells}


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()
