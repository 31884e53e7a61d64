"""The files beside the images: which are tables, and which may hold labels that are not read."""

import io
import posixpath
import re
import shlex
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch, translate
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable, some
from scenepipe.core.records import Labels
from scenepipe.data.labels.cells import NESTED
from scenepipe.data.labels.matching import ImageIndex
from scenepipe.data.labels.parsing import parse, sample
from scenepipe.data.labels.split_names import split_mentioned, without_split
from scenepipe.data.labels.table import Table, read_table
from scenepipe.data.manifest import QuestionError
from scenepipe.data.names import PathMatcher, parent, stem
from scenepipe.data.params import Reading
from scenepipe.data.user_tables import typed_text
from scenepipe.images.source import Folder, Source, read_file

TABLE = re.compile(r"\.(?:[ct]sv|(?:nd)?jsonl?|txt|tab|li?st|data?|labels)$|^[^.]+$", re.IGNORECASE)
# Prose, code and media, which may mention images but label none.
NOTES = re.compile(
    r"\.(?:md|rst|pdf|docx?|rtf|html?|log|py|ipynb|sh|js|m|r|md5|sha\d+|zip|gz|tar|7z|rar|xmp|aae"
    r"|cache|mp4|m4v|mov|avi|mkv|webm|wmv|mpe?g|mts|3gp|wav|mp3|m4a)$"
    r"|^(?:readme|licen[cs]e|dicomdir$)",
    re.IGNORECASE,
)
LIKELY_LABELS = re.compile(
    r"\.(?:[ct]sv|jsonl|xlsx?|ods|parquet|mat)$|label|annot|truth", re.IGNORECASE
)
SPLIT_FILE = re.compile(r"split|^(?:train|val|valid|test|set)_?(?:list|ids?|idx)?\.", re.IGNORECASE)
SUBMISSION = re.compile(r"submi(?:t|ssion)", re.IGNORECASE)  # A contest's example of an answer.
SIDECAR_LABEL = re.compile(rb'<object>\s*<name>([^<]+)<|"label"\s*:\s*"([^"]+)"')  # VOC, LabelMe
WORD = re.compile(r"[\w.()-]+")
FEW = 20  # More files than this that are each named after an image are sidecars, not tables.
MIN_NAMED = 0.1  # The share of the images that a file must name, as a list of test images does.
MAX_SEARCHED = 5_000_000  # Bytes of a file in a format that is not read.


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
        names = {path: posixpath.basename(path) for path in others}
        notes = {p for p, name in names.items() if NOTES.search(name) or SUBMISSION.search(name)}
        others = [path for path in others if path in declared or path not in notes]
        self.sidecars = _sidecars(others, images)

        self.tables: list[Table] = []
        self.unread: dict[str, str] = {}  # Those that name the images, with why they are not read.
        self.unmatched: dict[str, str] = {}  # Those that only look as if they held labels.
        for path in sorted(set(others).difference(self.sidecars)):
            self._add(path, path in declared)
        self.declared = [table for table in self.tables if table.path in declared]

    def read(self, path: str) -> bytes:
        return read_file(self._outside[path]) if path in self._outside else self._source.read(path)

    def sidecars_disagree(self, labels: Mapping[str, Labels]) -> bool:
        """Whether the annotations beside the images of one class name different labels."""
        pairs = {
            (frozenset(SIDECAR_LABEL.findall(self.read(path))), labels.get(image))
            for path, image in sample(list(self.sidecars.items()), 200)
        }
        pairs = set(filter(all, pairs))
        return len(pairs) > len({own for _, own in pairs})

    def _declared(self, others: list[str]) -> list[str]:
        """The file or pattern in data.labels. `train.csv` brings `val.csv` and `test.csv`."""
        typed = self._reading.labels
        if not self._reading.names_a_table:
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
                table = read_table(path, text, self.index, base, self._reading, is_meant)
                if table and (table.plain_labels or is_meant or not _is_nested(table)):
                    self.tables.append(table)
                    return
                if _labels_folders(text, path, self.index.paths):
                    self.unread[path] = f"{path} has a row for each folder."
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
        is_likely = LIKELY_LABELS.search(name) or split_mentioned(name) or path in self._outside
        # Numbers, as in CUB's train_test_split.txt, may name the images through another file.
        by_number = MIN_NAMED if split_mentioned(name) else 0.5 if is_likely else 1
        if SPLIT_FILE.search(name) or _names_images(data, self.index.paths, by_number):
            self.unread[path] = reason
        elif is_likely:
            self.unmatched[path] = reason


def _is_nested(table: Table) -> bool:
    """Whether cells hold records of their own, in which labels could hide."""
    return any(NESTED.match(cell) for cells in table.columns.values() for cell in cells[:100])


def _labels_folders(text: str, path: str, images: list[str]) -> bool:
    """Whether rows name folders, such as patients', and share a value. Classes' names do not."""
    names = {name for folder in set(map(parent, images)) for name in folder.split("/") if name}
    cells = parse(text, path, lambda cells: len(names.intersection(cells)))
    columns = list(map(set, cells.columns.values())) if cells else []
    rows = max((len(names & values) for values in columns), default=0)
    return rows >= max(10, len(names) / 4) and any(1 < len(own) <= rows / 2 for own in columns)


def _names_images(data: bytes, images: list[str], by_number: float) -> bool:
    """Whatever the format: XML, a workbook, a pickle, or text in another encoding."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(data)) as workbook:
        members = [name for name in workbook.namelist() if name.endswith(".xml")][:50]
        data = b" ".join(workbook.open(name).read(MAX_SEARCHED // 5) for name in members)
    words = set(WORD.findall(data[:MAX_SEARCHED].replace(b"\0", b"").decode(errors="replace")))
    names = [WORD.findall(f"_ {posixpath.basename(path)}")[-1] for path in sample(images)]
    # A bare number or word could be anything, but an id such as ISIC_0024 is a name.
    ids = [stem(name) if re.search(r"[^\W\d]_?\d", stem(name)) else "" for name in names]
    found = sum(name in words or id_ in words for name, id_ in zip(names, ids, strict=True))
    # A list of classes has a few images' numbers by chance, so it takes over the share `by_number`.
    numbers = {number.lstrip("0") for name in names for number in re.findall(r"\d+", name)[-1:]}
    numbers &= {word.lstrip("0") for word in words}
    return found >= max(3, MIN_NAMED * len(names)) or len(numbers) > max(3, by_number * len(names))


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
    is_elsewhere = reading.names_a_table and typed not in inside
    place = (root or Path()) / typed
    if not root:
        return {typed: place} if is_elsewhere and place.is_file() else {}
    folder = root / paths.LABELS
    names = Folder(folder).files if folder.is_dir() else []
    tables = {f"{paths.LABELS.as_posix()}/{name}": folder / name for name in names}
    linked = {file.resolve() for file in tables.values()}
    if is_elsewhere and place.is_file() and place.resolve() not in linked:
        link = shlex.join(["ln", "-sf", str(place.resolve()), f"{paths.LABELS.as_posix()}/"])
        raise ScenepipeError(
            f"data.labels is {typed}, where DVC would not see edits to it. Link or copy it into "
            f"the project:\n  {link}"
        )
    return tables
