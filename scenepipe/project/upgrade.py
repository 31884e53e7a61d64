"""Moves a project to the installed release.

Each step gives the same result when it is repeated, and the new record is written last. So an
upgrade that was killed is finished by running it again.
"""

import difflib
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from packaging.version import Version

from scenepipe import __version__
from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import write_bytes
from scenepipe.core.params import read_yaml
from scenepipe.project.editing import Merge, load_keys
from scenepipe.project.git import Git, ignore_source
from scenepipe.project.importing import depend_on_import
from scenepipe.project.release import (
    PACKAGE,
    RECORD,
    Files,
    Record,
    blob_id,
    is_text,
    project_files,
    read_as_git,
)

# The record that a project of release 0.1.0 would have, had that release written one.
FIRST_RECORD = Path(__file__).with_name("first_release.json")
# The README that releases 0.1.0 and 0.2.0 wrote, below its title. Their records do not list it.
OLD_README = "4bd521301c40b916dc7e6dda43344f53244b7d96"
LISTS = (".gitignore", ".dvcignore", ".gitattributes", "requirements.txt")
USERS_OWN = ("corrections.csv", "test_set.txt", "custom.py", "data/labels/.gitignore")
REMOVABLE = ("scenepipe/", "docs/", "stages/", "wheels/")


@dataclass
class Upgrade:
    root: Path
    old: Record
    changes: dict[str, bytes | None] = field(default_factory=dict)  # None removes the file.
    edits: Files = field(default_factory=dict)  # The user's edits that go, each as a diff.
    notes: list[str] = field(default_factory=list)  # What was done.
    tasks: list[str] = field(default_factory=list)  # What only the user can do.

    def current(self, name: str) -> bytes | None:
        path = self.root / name
        return read_as_git(path) if path.is_file() else None

    def was_shipped(self, name: str, data: bytes) -> bool:
        return blob_id(data) == self.old.blobs.get(name)

    def original(self, name: str) -> bytes:
        """The file as the old release shipped it. Empty if a rewritten history has lost that."""
        if name in self.old.originals:
            return self.old.originals[name].encode()
        blob = self.old.blobs.get(name)
        return (blob and Git(self.root).attempt("cat-file", "blob", blob)) or b""

    def update(self, name: str, new: bytes) -> None:
        mine = self.current(name)
        if mine is None:
            self.changes[name] = new
        elif mine == new or self.was_shipped(name, new):
            return
        elif self.was_shipped(name, mine) and name != paths.PARAMS.name:
            self.changes[name] = new
        elif name not in self.old.blobs:
            raise ScenepipeError(f"Release {__version__} needs the name {name}. Rename your file.")
        elif name in LISTS:
            self.changes[name] = _merge_lines(self.original(name), mine, new)
        elif name.endswith(".yaml"):
            merge = Merge(name, restore=name == paths.PARAMS.name)
            self.changes[name] = merge.run(self.original(name), mine, new)
            if merge.restore and merge.added:
                self.notes.append(f"New params: {', '.join(merge.added)}.")
            self.notes += merge.notes
        elif name not in USERS_OWN:
            self.replace(name, mine, new)

    def replace(self, name: str, mine: bytes, new: bytes | None) -> None:
        if not self.was_shipped(name, mine):
            if not is_text(mine):
                return  # A patch cannot hold it.
            self.edits[name] = _diff(name, self.original(name), mine)
        self.changes[name] = new


def upgrade_project(start: Path) -> Upgrade:
    root = _find_root(start)
    git, old = Git(root), _read_record(root)
    section = load_keys(paths.PARAMS.name, (root / paths.PARAMS).read_bytes()).get("data", {})
    if not isinstance(section, dict):
        raise ScenepipeError("params.yaml: data must hold keys such as source. Mend it first.")
    source = Path(str(section.get("source", paths.SAMPLE)))
    files = project_files(source == paths.SAMPLE, old.shared)
    new = Record.of(files, old.shared)
    del files[".dvc/config"]  # The user's, and absent inside a larger DVC repository.

    upgrade = Upgrade(root, old)
    for name, data in files.items():
        upgrade.update(name, data)
    shipped = set(old.blobs)
    if "scenepipe/__init__.py" in shipped:  # Modules added to that copy are edits to it.
        shipped |= {path.relative_to(root).as_posix() for path in root.glob("scenepipe/**/*.py")}
    gone = sorted(name for name in shipped - files.keys() if name.startswith(REMOVABLE))
    for name in gone:
        if (mine := upgrade.current(name)) is not None:
            upgrade.replace(name, mine, None)
    if blob_id((upgrade.current("README.md") or b"").partition(b"\n")[2]) == OLD_README:
        upgrade.changes["README.md"] = None

    if upgrade.changes or old != new:
        if not old.upgrading:
            _require_commit(git, upgrade)
        _write(upgrade, gone)
        ignore_source(root)
        # Also what a killed run wrote. A README is touched only to remove it.
        removed = [] if (root / "README.md").exists() else ["README.md"]
        git.stage(*files, *gone, *removed, _patch_name(old), *depend_on_import(root))
        write_bytes(root / RECORD, new.encode())
        upgrade.changes[RECORD] = new.encode()
        upgrade.notes += _notes(upgrade)
        upgrade.tasks += _stale_uses(git, gone)
    if git.has_commit():
        git.stage(RECORD)
    return upgrade


def _find_root(start: Path) -> Path:
    for folder in (start.resolve(), *start.resolve().parents):
        if (folder / "scenepipe/project/release.py").exists():
            raise ScenepipeError(f"{folder} is a clone of scenepipe. Upgrade it with `git pull`.")
        if (folder / RECORD).exists() or (folder / "stages/featurize.py").exists():
            return folder
    raise ScenepipeError(
        f"{start} is not in a project. Run this in a folder that `scenepipe init` made."
    )


def _read_record(root: Path) -> Record:
    path, package = root / RECORD, root / "scenepipe/__init__.py"
    if not path.exists():
        if package.exists() and b'"0.1.0"' in package.read_bytes():
            return Record.model_validate_json(FIRST_RECORD.read_bytes())
        raise ScenepipeError(f"{path} is missing. Bring it back with git: it names the release.")
    record = Record.read(root)
    if Version(record.release) > Version(__version__):
        raise ScenepipeError(
            f"This project has release {record.release}, and the installed scenepipe is the older "
            f"{__version__}. Install a later one; to go back, revert the upgrade with git."
        )
    for name in record.blobs:
        if Path(name).anchor or ".." in Path(name).parts:
            raise ScenepipeError(f"{path} lists {name}, outside the project. Restore it with git.")
    return record


def _require_commit(git: Git, upgrade: Upgrade) -> None:
    if not git.has_commit():
        raise ScenepipeError(
            f"{upgrade.root} has no git commit to go back to. "
            "Run `git init`, `git add --all` and `git commit` first."
        )
    if changed := [entry[3:] for entry in git.paths("status", "-uno", "--no-renames")]:
        raise ScenepipeError(
            f"There are uncommitted changes in {some(changed)}. Run `git commit --all` first, so "
            "that git can undo the upgrade and nothing else."
        )
    present = {name for name in upgrade.changes if (upgrade.root / name).exists()}
    if untracked := sorted(present - set(git.paths("ls-files"))):
        raise ScenepipeError(
            f"The upgrade changes {some(untracked)}, which git could not bring back. "
            "Commit with `git add --force` first."
        )


def _patch_name(old: Record) -> str:
    return f"edits-to-{old.release}.patch"


def _write(upgrade: Upgrade, gone: list[str]) -> None:
    root, patch = upgrade.root, _patch_name(upgrade.old)
    write_bytes(root / RECORD, upgrade.old.model_copy(update={"upgrading": True}).encode())
    if upgrade.edits:
        kept = upgrade.current(patch) or b""
        write_bytes(
            root / patch, kept + b"".join(d for d in upgrade.edits.values() if d not in kept)
        )
    for name, data in upgrade.changes.items():
        if data is None:
            (root / name).unlink()
        else:
            write_bytes(root / name, data)
    folders = {root / folder for name in gone for folder in Path(name).parents[:-1]}
    for folder in sorted(folders, reverse=True):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        with suppress(OSError):  # It holds something else.
            folder.rmdir()


def _merge_lines(base: bytes, mine: bytes, new: bytes) -> bytes:
    """The release's lines, with the user's own above and below them as before."""
    shipped, lines = {*base.splitlines(), *new.splitlines()} - {b""}, mine.splitlines()
    above = list(takewhile(lambda line: line not in shipped, lines))
    below = [line for line in lines[len(above) :] if line and line not in shipped]
    # pip refuses two versions of one library, and the user's pin counts.
    pinned = {line.partition(b"==")[0] for line in above + below if b"==" in line}
    ours = [line for line in new.splitlines() if line.partition(b"==")[0] not in pinned]
    return b"".join(line + b"\n" for line in above + ours + below)


def _diff(name: str, base: bytes, mine: bytes) -> bytes:
    versions = base.splitlines(keepends=True), mine.splitlines(keepends=True)
    names = f"a/{name}".encode() if base else b"/dev/null", f"b/{name}".encode()
    lines = difflib.diff_bytes(difflib.unified_diff, *versions, *names)
    unended = b"\n\\ No newline at end of file\n"
    return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _notes(upgrade: Upgrade) -> list[str]:
    notes, patch = [], _patch_name(upgrade.old)
    if edited := re.findall(rb"(?m)^\+\+\+ b/(.*)", upgrade.current(patch) or b""):
        notes.append(
            f"Your edits to {some((name.decode() for name in edited), 50)} no longer take effect. "
            f"They are kept in {patch}. A loss, an augmentation or a network now goes in custom.py."
        )
    if "/?*/" in upgrade.old.originals.get(".gitignore", ""):
        notes.append("git no longer ignores every new folder. See `git status` before `git add`.")
    for pointer in sorted((upgrade.root / paths.RAW).glob("*.dvc")):
        if "deps" not in (read_yaml(pointer) or {}):  # An import names its original there.
            notes.append(
                f"{(paths.RAW / pointer.stem).as_posix()} was given to `dvc add`, so `dvc exp "
                "apply` undoes any edit to it. Keep the original outside the project."
            )
    return notes


def _stale_uses(git: Git, gone: list[str]) -> list[str]:
    """The user's own stages and scripts may name code that has moved."""
    moved = [name for name in gone if name.endswith(".py") and not (PACKAGE.parent / name).exists()]
    modules = {name.removesuffix(".py").replace("/", ".") for name in moved}
    tasks = []
    for name in git.paths("ls-files", "--cached", "--others", "--exclude-standard", "*.py"):
        if (git.folder / name).is_file():
            text = (git.folder / name).read_text("utf-8", errors="replace")
            if used := sorted(modules.intersection(re.findall(r"\bscenepipe[\w.]+", text))):
                tasks.append(f"{name} imports {some(used, 3)}, which this release has moved.")
    graph = (git.folder / "dvc.yaml").read_text("utf-8")
    if used := re.findall(r"(?<![\w/])scenepipe/[\w/.]*", graph):
        tasks.append(f"dvc.yaml names {some(used, 3)}. Depend on requirements.txt instead.")
    return tasks
