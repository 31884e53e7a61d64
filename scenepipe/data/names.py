"""Matching paths as people type them to the files that exist."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import cached_property

from scenepipe.core.errors import some
from scenepipe.core.sheets import unescape

Folder = tuple[str, ...]  # The names on the way to a folder, folded.
MAX_TAIL = 8  # How many of a path's last folders are compared.


class Reach(Enum):
    """How far a typed path's folders may differ from the file's."""

    SAME_FOLDERS = auto()  # One path only has more folders in front.
    SAME_LAST_FOLDER = auto()
    ANY_FOLDER = auto()


def composed(text: str) -> str:
    """One spelling for accents: macOS stores `ê` as two characters, and people type one."""
    return unicodedata.normalize("NFC", text)


def _folded(path: str) -> str:
    return path.lower() if path.isascii() else composed(path).casefold()


def _folder(path: str) -> Folder:
    return tuple(name for name in _folded(path).split("/") if name not in ("", ".", ".."))


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def stem(name: str) -> str:
    return name.rpartition(".")[0] or name


class PathMatcher:
    """Slashes, letter case, the extension and leading folders may differ while one file fits."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._places: dict[tuple[str, str, Reach], list[frozenset[str]]] = {}
        self._spelt: dict[tuple[Folder, ...], frozenset[str]] = {}
        self._namesakes: dict[str, dict[str, list[str]]] = {}

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def match(self, typed: str, base: str = "") -> str:
        """The file that `typed` means, relative to `base`. Raises LookupError with the cause."""
        found = self.candidates(typed, base)
        if len(found) == 1:
            return found[0]
        raise LookupError(f"{typed} could be {some(found, 3)}" if found else f"no file {typed}")

    def candidates(
        self, typed: str, base: str = "", reach: Reach = Reach.SAME_FOLDERS
    ) -> list[str]:
        if base + typed in self._paths:
            return [base + typed]
        if base + (path := unescape(typed).replace("\\", "/")) in self._paths:
            return [base + path]
        if "./" in path and (plain := posixpath.normpath(base + path)) in self._paths:
            return [plain]
        folder, _, name = path.rpartition("/")
        if (name := _folded(name)) in self._by_name:
            for folders in self._where(folder, base, reach):
                if found := self._called(name, folders):
                    return found
        return []

    def _called(self, name: str, folders: frozenset[str]) -> list[str]:
        paths = self._by_name[name]
        if isinstance(paths, str):
            return [paths] if parent(paths) in folders else []
        if name not in self._namesakes:
            self._namesakes[name] = defaultdict(list)
            for path in paths:
                self._namesakes[name][parent(path)].append(path)
        by_folder = self._namesakes[name]
        fewer, more = sorted((by_folder, folders), key=len)
        return sorted(path for folder in fewer if folder in more for path in by_folder[folder])

    def _where(self, folder: str, base: str, reach: Reach) -> list[frozenset[str]]:
        """Where to look for a name: in the very folder first, then in those that fit."""
        key = folder, base, reach
        if key not in self._places:
            typed, start = _folder(folder), _folder(base)
            very = (start + typed,) if start + typed in self._spellings else ()
            choices = very, self._fitting(typed, start, reach)
            self._places[key] = [self._as_spelt(folders) for folders in choices if folders]
        return self._places[key]

    def _as_spelt(self, folders: tuple[Folder, ...]) -> frozenset[str]:
        if folders not in self._spelt:
            self._spelt[folders] = frozenset().union(*(self._spellings[each] for each in folders))
        return self._spelt[folders]

    def _fitting(self, typed: Folder, base: Folder, reach: Reach) -> tuple[Folder, ...]:
        """Only folders that share the longest ending count, so `sea/7.jpg` stays in `sea`."""
        tail = next(tail for tail in _tails(typed) if not tail or tail in self._ending_in)
        if tail == typed[-MAX_TAIL:] or reach is Reach.ANY_FOLDER:
            return self._ending_in.get(tail, ())
        if reach is Reach.SAME_LAST_FOLDER and tail:
            return self._ending_in[tail]
        inside = dict.fromkeys([tail, *(base + end for end in _tails(tail))])
        return tuple(each for each in inside if each in self._spellings and tail in _tails(each))

    @cached_property
    def _by_name(self) -> dict[str, str | list[str]]:
        """The files of each name and stem. Most names have one file, which needs no list."""
        index: dict[str, str | list[str]] = {}
        for path in self._paths:
            name = _folded(path.rpartition("/")[2])
            for key in {name, stem(name)}:
                known = index.setdefault(key, path)
                if isinstance(known, list):
                    known.append(path)
                elif known != path:
                    index[key] = [known, path]
        return index

    @cached_property
    def _spellings(self) -> dict[Folder, list[str]]:
        folders: dict[Folder, list[str]] = {}
        for spelling in set(map(parent, self._paths)):
            folders.setdefault(_folder(spelling), []).append(spelling)
        return folders

    @cached_property
    def _ending_in(self) -> dict[Folder, tuple[Folder, ...]]:
        folders = defaultdict(list)
        for folder in self._spellings:
            for tail in _tails(folder):
                folders[tail].append(folder)
        return {tail: tuple(found) for tail, found in folders.items()}


def _tails(folder: Folder) -> list[Folder]:
    """The endings of a folder's path, from the longest to the empty one."""
    last = folder[-MAX_TAIL:]
    return [last[start:] for start in range(len(last) + 1)]
