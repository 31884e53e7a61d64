"""Matches the cells of a table to images."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from scenepipe.core.records import SplitName
from scenepipe.data.labels.split_names import split_mentioned, split_of_folder, splits_by_folder
from scenepipe.data.names import PathMatcher, Reach, parent, stem
from scenepipe.images.decoding import named_like_an_image

ADDRESS = re.compile(r"\w+://|/data/")  # A URL, or where Label Studio serves its files.
UPLOAD = re.compile(r"(?:.*/)?[0-9a-f]{8}-(.+)")  # Label Studio puts this before an uploaded name.


class ImageIndex:
    """The images of a source, indexed for any number of tables."""

    def __init__(self, paths: list[str], others: Iterable[str], location: str) -> None:
        self.paths = paths
        self.matcher = PathMatcher(paths)
        self.others = PathMatcher(others)  # Rows may name these: videos, or excluded files.
        self.location = f"{location}/"

    @cached_property
    def splits(self) -> dict[str, SplitName]:
        return splits_by_folder(self.paths)

    @cached_property
    def padded_widths(self) -> list[int]:
        """How long the names are that hold a number with zeros in front."""
        stems = (stem(posixpath.basename(path)) for path in self.paths)
        return sorted({len(name) for name in stems if name.startswith("0") and name.isdigit()})

    @cached_property
    def by_upload_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            name = posixpath.basename(path).replace(" ", "_")
            index.setdefault(re.sub(r"[^-\w.]", "", name), []).append(path)
        return index


@dataclass(frozen=True)
class Matching:
    """How one table names images."""

    index: ImageIndex
    base: str  # The table's folder, with a slash at the end.
    reach: Reach = Reach.SAME_FOLDERS

    def find(self, typed: str) -> list[str]:
        """The images that a cell can mean."""
        matcher = self.index.matcher
        if (path := self.base + typed) in matcher:
            return [path]
        if (path := typed.removeprefix(self.index.location)) != typed:
            return [path] if path in matcher else self._candidates(path)
        found = self._spelt_otherwise(typed) if typed else []
        # Splits often number their images alike, so a row never reaches into another one.
        if splits := self.index.splits:
            meant = split_of_folder(self.base + parent(typed.replace("\\", "/")))
            near = [path for path in found if self.base and path.startswith(self.base)]
            return near or [path for path in found if not meant or splits.get(path, meant) == meant]
        return found

    def narrow(self, found: list[str], row: Sequence[str], split: SplitName | None) -> list[str]:
        """Among images of one name, the row's split, label or other cells name the folder."""
        split = split or split_of_folder(self.base) or SplitName.TRAIN
        split = next(filter(None, map(split_mentioned, row)), split)
        fits = [
            (
                path.startswith(self.base),
                self.index.splits.get(path) == split,
                len(set(parent(path).split("/")).intersection(row)),
            )
            for path in found
        ]
        best = max(fits)
        return [path for path, fit in zip(found, fits, strict=True) if fit == best]

    def _spelt_otherwise(self, typed: str) -> list[str]:
        if found := self._candidates(typed):
            return found
        if typed.isdigit():  # A spreadsheet drops the zeros in front of a number.
            padded = (typed.zfill(width) for width in self.index.padded_widths)
            return next(filter(None, map(self._candidates, padded)), [])
        if ADDRESS.match(typed):
            typed = unquote(typed.rpartition("?d=")[2].partition("?")[0])
            if found := self._candidates(typed):
                return found
        # The rest is only for a table of which no row fits as it stands.
        loosely = self.reach is not Reach.SAME_FOLDERS
        if (loosely or "upload/" in typed) and (upload := UPLOAD.fullmatch(typed)):
            return self.index.by_upload_name.get(upload[1], [])
        return self._candidates(stem(typed)) if loosely and named_like_an_image(typed) else []

    def _candidates(self, typed: str) -> list[str]:
        return self.index.matcher.candidates(typed, self.base, self.reach)


def closest_matching(index: ImageIndex, base: str, cells: Sequence[str]) -> tuple[Matching, int]:
    """The strictest way in which any of the cells name images, and how many different ones do."""
    for reach in Reach:
        matching = Matching(index, base, reach)
        if count := sum(bool(matching.find(cell)) for cell in set(cells)):
            return matching, count
    return Matching(index, base), 0
