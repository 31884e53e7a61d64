"""Copies classified images into a folder for each class. Nothing is moved or overwritten."""

import hashlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import partial_file
from scenepipe.data.names import composed
from scenepipe.inference.prediction import Prediction

UNSURE, UNFAMILIAR, NO_LABEL = "unsure", "unfamiliar", "no label"
# By Windows's rules on every system, since the folder may be on a stick or a share. A dot in front
# would hide the name, or lead out of the folder.
FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^[. ]|[. ]\Z')
DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|\Z)", re.IGNORECASE)
MAX_STEM_BYTES, MAX_SUFFIX_BYTES = 200, 20  # File systems allow 255 for a name.


def safe_name(name: str, limit: int = MAX_STEM_BYTES) -> str:
    short = FORBIDDEN.sub("_", name).encode()[:limit].decode(errors="ignore")
    safe = FORBIDDEN.sub("_", short)  # The cut may have left a dot at the end.
    return f"_{safe}" if not safe or DEVICE.match(safe) else safe


def folder_names(classes: Sequence[str]) -> dict[str, str]:
    """No two are equal, even where letter case and the spelling of accents are ignored."""
    taken, names = {UNSURE, UNFAMILIAR, NO_LABEL}, {}
    for name in sorted(classes, key=lambda name: safe_name(name) != name):
        safe = safe_name(name)
        choices = (f"{safe} ({number})" if number > 1 else safe for number in count(1))
        names[name] = next(each for each in choices if composed(each).casefold() not in taken)
        taken.add(composed(names[name]).casefold())
    return names


class Sorter:
    def __init__(self, root: Path, classes: Sequence[str], min_confidence: float | None) -> None:
        self._root, self._min_confidence = root, min_confidence or 0
        self._names = folder_names(classes)
        self._sorted: Counter[str] = Counter()
        self._copies = self._already_there = 0
        self.folders = [
            root / name for name in (*self._names.values(), UNSURE, UNFAMILIAR, NO_LABEL)
        ]
        # The user named the root, so that alone may be a link.
        for folder in (root.resolve(), *self.folders):
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                raise ScenepipeError(
                    f"--sort-into needs {folder} as a folder, but it is a file or a link. Move it, "
                    "or choose another place."
                )

    def place(self, prediction: Prediction, name: str, data: bytes, original: Path | None) -> None:
        """The copies get the dates and permissions of `original`."""
        for folder in self._folders_for(prediction):
            self._sorted[folder] += 1
            (self._root / folder).mkdir(parents=True, exist_ok=True)
            for choice in _file_names(name, data):
                target = self._root / folder / choice
                if _created(target, data, original):
                    self._copies += 1
                    break
                if _holds(target, data):
                    self._already_there += 1
                    break

    def _folders_for(self, prediction: Prediction) -> list[str]:
        if prediction.unfamiliar:
            return [UNFAMILIAR]
        if prediction.confidence < self._min_confidence:
            return [UNSURE]
        return [self._names[label] for label in prediction.labels] or [NO_LABEL]

    def summary(self) -> str:
        counts = some(f"{name} {size:,}" for name, size in self._sorted.most_common())
        lines = [f"Sorted into {self._root}: {counts or 'nothing'}."]
        if self._already_there:
            lines.append(f"New copies: {self._copies:,}. Already there: {self._already_there:,}.")
        renamed = [
            f"{name} is in {folder}"
            for name, folder in self._names.items()
            if folder != name and folder in self._sorted
        ]
        if renamed:
            lines.append(f"Some classes cannot be a folder's name: {some(renamed)}.")
        return " ".join(lines)


def _file_names(name: str, data: bytes) -> Iterator[str]:
    """Later choices come from the content, so that another run finds its copy at once."""
    stem, suffix = os.path.splitext(name)
    stem, suffix = safe_name(stem), suffix and f".{safe_name(suffix[1:], MAX_SUFFIX_BYTES)}"
    yield stem + suffix
    stem += f"-{hashlib.sha256(data).hexdigest()[:8]}"
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in count(2))


def _created(target: Path, data: bytes, original: Path | None) -> bool:
    """The copy gets its name only once it is whole, and never a name that is taken."""
    if os.path.lexists(target):
        return False
    with partial_file(target) as partial:
        partial.write_bytes(data)
        if original:
            with suppress(OSError):  # Some file systems have no permissions.
                shutil.copystat(original, partial)
        with suppress(OSError):  # Unlike a rename, a link cannot replace what another run wrote.
            os.link(partial, target)
            partial.unlink()
            return True
        if os.path.lexists(target):
            partial.unlink()
            return False
        partial.rename(target)  # The file system has no links.
        return True


def _holds(target: Path, data: bytes) -> bool:
    plain = target.is_file() and not target.is_symlink()
    return plain and target.stat().st_size == len(data) and target.read_bytes() == data
