"""The files beside the images: which are tables, and which may hold labels that are not read."""

import glob
import io
import posixpath
import re
import shlex
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch, translate
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.data.labels.matching import ImageIndex
from scenepipe.data.labels.parsing import sample
from scenepipe.data.labels.split_names import split_mentioned, without_split
from scenepipe.data.labels.table import Table, read_table
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import PathMatcher, stem
from scenepipe.data.params import AUTO, FOLDERS, NAMES, NONE, Reading
from scenepipe.data.user_tables import typed_text
from scenepipe.images.source import Folder, Source, read_file

TABLE = re.compile(r"\.(?:[ct]sv|(?:nd)?jsonl?|txt|tab|li?st|data?|labels)$|^[^.]+$", re.IGNORECASE)
# Prose, code and media, which may mention images but label none.
NOTES = re.compile(
    r"\.(?:md|rst|pdf|docx?|rtf|html?|log|py|ipynb|sh|js|m|r|md5|sha\d+|zip|gz|tar|7z|rar|xmp|aae"
    r"|mp4|m4v|mov|avi|mkv|webm|wmv|mpe?g|mts|3gp|wav|mp3|m4a)$|^(?:readme|licen[cs]e|dicomdir$)",
    re.IGNORECASE,
)
LIKELY_LABELS = re.compile(
    r"\.(?:[ct]sv|jsonl|xlsx?|ods|parquet|mat)$|label|annot|truth", re.IGNORECASE
)
WORD = re.compile(r"[\w.()-]+")
FEW = 20  # More files than this that are each named after an image are sidecars, not tables.
MAX_SEARCHED = 5_000_000  # Bytes of a file in a format that is not read.


def exclusion(reading: Reading, files: Iterable[str], comment: str = "") -> str:
    """The line that also excludes these files."""
    patterns = [f"/{glob.escape(path)}" for path in files]
    return choice("exclude", [*reading.exclude, *patterns], comment)


def fitting(pattern: str, files: Iterable[str]) -> set[str]:
    """A pattern fits a file or a folder at any depth, or from the top if it starts with a slash."""
    start = "" if pattern.startswith("/") else "*/"
    fits = re.compile(translate(f"{start}{pattern.removeprefix('./').rstrip('/')}/*")).match
    return {path for path in files if fits(f"/{path}/")}


def without_excluded(files: list[str], patterns: Iterable[str]) -> list[str]:
    """As in .gitignore, a pattern that starts with `!` keeps files, and the last one wins."""
    excluded: set[str] = set()
    for pattern in patterns:
        if pattern.startswith("!"):
            excluded -= fitting(pattern[1:], excluded)
        else:
            excluded |= fitting(pattern, files)
    return [path for path in files if path not in excluded]


class OtherFiles:
    """Those of a source that are no images, and the tables that a project keeps outside it."""

    def __init__(self, source: Source, images: list[str], reading: Reading) -> None:
        self._source, self._reading = source, reading
        others = sorted(set(source.files).difference(images))
        self.index = ImageIndex(images, others, source.location.absolute().as_posix())
        if reading.labels.startswith(self.index.location):
            labels = reading.labels.removeprefix(self.index.location)
            reading = self._reading = replace(reading, labels=labels)
        self._outside = _outside_tables(reading, others)
        others = without_excluded([*others, *self._outside], reading.exclude)
        declared = self._declared(others)
        others = [p for p in others if p in declared or not NOTES.search(posixpath.basename(p))]
        self.sidecars = _sidecars(others, images)

        self.tables: list[Table] = []
        self.unread: dict[str, str] = {}  # Those that name the images, with why they are not read.
        self.unmatched: dict[str, str] = {}  # Those that only look as if they held labels.
        for path in sorted(set(others).difference(self.sidecars)):
            self._add(path, path in declared)
        self.declared = [table for table in self.tables if table.path in declared]

    def read(self, path: str) -> bytes:
        return read_file(self._outside[path]) if path in self._outside else self._source.read(path)

    def _declared(self, others: list[str]) -> list[str]:
        """The file or pattern in data.labels. `train.csv` brings `val.csv` and `test.csv`."""
        typed = self._reading.labels
        if typed in (AUTO, FOLDERS, NAMES, NONE):
            return []
        place = ((self._reading.root or Path()) / typed).resolve()
        named = [path for path, file in self._outside.items() if file.resolve() == place]
        named = named or PathMatcher(others).candidates(typed)
        named = named or [path for path in others if fnmatch(path, typed)]
        if not named:
            tables = some(path for path in others if TABLE.search(posixpath.basename(path)))
            raise ScenepipeError(
                f"data.labels is {typed}, but data.source has no such file. Give auto, folders, "
                f"names, none, or a table's path: {tables or 'it has no table'}."
            )
        parts = {without_split(path) for path in named if _is_of_a_split(path)}
        return named + [p for p in others if without_split(p) in parts and _is_of_a_split(p)]

    def _add(self, path: str, is_declared: bool) -> None:
        name, data = posixpath.basename(path), b""
        is_meant = is_declared or name.lower() == "labels.csv"
        reason = f"{path} is in a format that is not read."
        if name.endswith(".parquet"):
            reason += " If it holds the images, give it or its folder as data.source."
        try:
            data = self.read(path)
            if is_meant or TABLE.search(name):
                base = "" if path in self._outside else path.removesuffix(name)
                text = typed_text(data, path)
                table = read_table(path, text, self.index, base, self._reading, is_declared)
                if table and (table.plain_labels or is_meant or not table.is_nested):
                    self.tables.append(table)
                    return
                reason = (
                    f"No column of {path} names the images, such as {self.index.paths[0]}. "
                    f"It starts with {text[:80]!r}."
                )
        except ScenepipeError as error:
            if is_meant or isinstance(error, QuestionError):
                raise
            reason = str(error)
        if is_declared:
            raise ScenepipeError(printable(reason))
        # A list of numbers, as CUB's train_test_split.txt is, may name the images indirectly.
        if "split" in name.lower() or self._names_the_images(data):
            self.unread[path] = reason
        elif LIKELY_LABELS.search(name) or split_mentioned(name) or path in self._outside:
            self.unmatched[path] = reason

    def _names_the_images(self, data: bytes) -> bool:
        """Whatever the format: XML, a workbook, a pickle, or text in another encoding."""
        with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(data)) as workbook:
            members = [name for name in workbook.namelist() if name.endswith(".xml")][:50]
            data = b" ".join(workbook.open(name).read(MAX_SEARCHED // 5) for name in members)
        words = set(WORD.findall(data[:MAX_SEARCHED].replace(b"\0", b"").decode(errors="replace")))
        names = [WORD.findall(f"_ {posixpath.basename(p)}")[-1] for p in sample(self.index.paths)]
        # A bare number or word could be anything, but an id such as ISIC_0024 is a name.
        ids = [stem(name) if re.search(r"[^\W\d]_?\d", stem(name)) else "" for name in names]
        found = sum(name in words or id_ in words for name, id_ in zip(names, ids, strict=True))
        return found >= max(3, 0.1 * len(names))


def _is_of_a_split(path: str) -> bool:
    return any(map(split_mentioned, stem(path).split("/")))


def _sidecars(others: list[str], images: list[str]) -> dict[str, str]:
    """The files that are each named after an image, such as `1.xml`, with that image."""
    if len(others) <= min(FEW, len(images) / 2):
        return {}
    by_stem = {stem(posixpath.basename(path)): path for path in images}
    beside = {stem(path): path for path in images}
    found = {}
    for path in others:
        name = stem(posixpath.basename(path))
        if image := beside.get(stem(path)) or by_stem.get(name) or by_stem.get(stem(name)):
            found[path] = image
    return found


def _outside_tables(reading: Reading, inside: list[str]) -> dict[str, Path]:
    """In a project they lie in data/labels, because only there does DVC see an edit."""
    root, typed = reading.root, reading.labels
    is_elsewhere = typed not in (AUTO, FOLDERS, NAMES, NONE, *inside)
    place = (root or Path()) / typed
    if not root:
        return {typed: place} if is_elsewhere and place.is_file() else {}
    tables, own = _tables_in(root), _tables_in(paths.original_root(root))
    if own.keys() - tables.keys():
        raise ScenepipeError(
            f"This experiment runs in a copy of the project that lacks {some(own)}. "
            f"Add `--copy-paths {paths.LABELS.as_posix()}` to `dvc exp run`."
        )
    linked = {file.resolve() for file in tables.values()}
    if is_elsewhere and place.is_file() and place.resolve() not in linked:
        link = shlex.join(["ln", "-sf", str(place.resolve()), f"{paths.LABELS.as_posix()}/"])
        raise ScenepipeError(
            f"data.labels is {typed}, where DVC would not see edits to it. Link or copy it into "
            f"the project:\n  {link}"
        )
    return tables


def _tables_in(root: Path) -> dict[str, Path]:
    folder = root / paths.LABELS
    names = Folder(folder).files if folder.is_dir() else []
    return {f"{paths.LABELS.as_posix()}/{name}": folder / name for name in names}
