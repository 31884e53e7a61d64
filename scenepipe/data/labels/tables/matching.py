"""Matches the cells of a table's column to images."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

from scenepipe.core.records import SplitName
from scenepipe.data.labels.split_names import set_of_path, wrapper_of
from scenepipe.data.names import PathMatcher, Reach, stem
from scenepipe.images.decoding import named_like_an_image

ADDRESS = re.compile(r"\w+://|/data/")  # A URL, or where Label Studio serves its files.
UPLOAD = re.compile(r"(?:.*/)?[0-9a-f]{8}-(.+)")  # Label Studio puts this before an uploaded name.
IMAGES = re.compile(r"(?:^|/)images/[^/]+$", re.IGNORECASE)
MASKS = re.compile(r"(?:^|/)(?:masks|labels|annotations|segmentations?)/[^/]+$", re.IGNORECASE)


def folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


class Images:
    """The images of a source, indexed for any number of tables."""

    def __init__(self, paths: list[str], others: Iterable[str] = ()) -> None:
        self.paths = paths
        self.matcher = PathMatcher(paths)
        self.others = PathMatcher(others)  # A row may name these, but they are no images.
        self._wrapper = wrapper_of(paths)
        self._sets: dict[str, SplitName | None] = {}

    def set_of(self, path: str) -> SplitName | None:
        """The set that an image's or a table's folders mention."""
        folder = folder_of(path)
        if folder not in self._sets:
            is_wrapper = self._wrapper.startswith(folder)
            self._sets[folder] = None if is_wrapper else set_of_path(folder, self._wrapper)
        return self._sets[folder]

    @cached_property
    def padded_widths(self) -> list[int]:
        """How long the names are that hold a number with zeros in front."""
        stems = (stem(path.rpartition("/")[2]) for path in self.paths)
        return sorted({len(name) for name in stems if name.startswith("0") and name.isdigit()})

    @cached_property
    def by_upload_name(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self.paths:
            name = path.rpartition("/")[2].replace(" ", "_")
            index.setdefault(re.sub(r"[^-\w.]", "", name), []).append(path)
        return index


@dataclass(frozen=True)
class Matching:
    """How one table names images."""

    images: Images
    base: str  # The table's folder.
    reach: Reach = Reach.SAME_FOLDERS

    def find(self, typed: str, split_name: SplitName | None = None) -> list[str]:
        """The images that a cell can mean. The row's set decides among those of one name."""
        if self.base + typed in self.images.matcher:
            return [self.base + typed]
        found = self._spelt_otherwise(typed) if typed else []
        if len(found) > 1:
            found = [path for path in found if path.startswith(self.base)] or found
        if len(found) > 1:
            wanted = split_name or SplitName.TRAIN
            found = [path for path in found if self.images.set_of(path) == wanted] or found
        if len(found) == 2 and sum(bool(MASKS.search(path)) for path in found) == 1:
            found = [path for path in found if IMAGES.search(path)] or found
        return [path for path in found if not self._is_in_another_set(path, typed)]

    def _is_in_another_set(self, path: str, typed: str) -> bool:
        """Sets often number their images alike, so a row never reaches into another one."""
        if not (actual := self.images.set_of(path)):
            return False
        meant = set_of_path(typed.replace("\\", "/"))
        if not meant and not path.startswith(self.base):
            meant = self.images.set_of(self.base)
        return meant not in (None, actual)

    def _spelt_otherwise(self, typed: str) -> list[str]:
        if found := self._candidates(typed):
            return found
        if typed.isdigit():  # A spreadsheet drops the zeros in front of a number.
            padded = (typed.zfill(width) for width in self.images.padded_widths)
            return next(filter(None, map(self._candidates, padded)), [])
        if ADDRESS.match(typed):
            typed = unquote(typed.rpartition("?d=")[2].partition("?")[0])
            if found := self._candidates(typed):
                return found
        # Riskier guesses, only for a table of which no row fits as it stands.
        whole_table = self.reach is not Reach.SAME_FOLDERS
        if (whole_table or "upload/" in typed) and (upload := UPLOAD.fullmatch(typed)):
            return self.images.by_upload_name.get(upload[1], [])
        return self._candidates(stem(typed)) if whole_table and named_like_an_image(typed) else []

    def _candidates(self, typed: str) -> list[str]:
        return self.images.matcher.candidates(typed, self.base, self.reach)

    def count(self, cells: Iterable[str]) -> int:
        """How many different cells name an image."""
        return sum(bool(self.find(cell)) for cell in set(cells))


def closest_matching(images: Images, base: str, cells: list[str]) -> tuple[Matching, int]:
    """The strictest way in which any of the cells name images, and how many do."""
    for reach in Reach:
        matching = Matching(images, base, reach)
        if count := matching.count(cells):
            return matching, count
    return Matching(images, base), 0
