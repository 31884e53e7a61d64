"""Joins a user's edits of a text file with the release's, line by line."""

from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory

from scenepipe.project.git import Git
from scenepipe.project.release import Files, is_text

# Each line of these stands alone, so a line of the user's may go to the end.
LISTS = {".gitignore", ".dvcignore", ".gitattributes", "requirements.txt"}
SAME_FILE = 0.5  # The share of lines by which git, too, calls a file renamed.


def merge_text(name: str, base: bytes, mine: bytes, new: bytes) -> bytes | None:
    """None where both changed the same lines."""
    versions = {"mine": mine, "base": base, "new": new}
    if not all(map(is_text, versions.values())):
        return None
    with TemporaryDirectory() as folder:
        for label, data in versions.items():
            Path(folder, label).write_bytes(data)
        merged = Git(Path(folder)).attempt("merge-file", "--stdout", *versions)
    if merged is not None:
        return merged
    if mine.startswith(base):
        return new + mine.removeprefix(base)
    if name in LISTS and set(base.splitlines()) <= set(mine.splitlines()):
        shipped = {*base.splitlines(), *new.splitlines()}
        return new + b"".join(line + b"\n" for line in mine.splitlines() if line not in shipped)
    return None


def successor(base: bytes, candidates: Files) -> str | None:
    """The file that `base` has become, if one is enough like it."""
    lines = base.splitlines()
    likeness = {
        name: SequenceMatcher(bytes.isspace, lines, data.splitlines()).ratio()
        for name, data in candidates.items()
        if is_text(data)
    }
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best and likeness[best] >= SAME_FILE else None
