"""Runs git in a project, and keeps the images out of it."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import TEXT
from scenepipe.core.params import load_params
from scenepipe.images.params import SourceParams


@dataclass(frozen=True)
class Git:
    folder: Path

    def __post_init__(self) -> None:
        if not shutil.which("git"):
            raise ScenepipeError("DVC needs git, which is not installed.")

    def _start(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True)

    def run(self, *arguments: str) -> bytes:
        done = self._start(*arguments)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()
            raise ScenepipeError(f"git {arguments[0]} failed in {self.folder}: {cause}")
        return done.stdout

    def attempt(self, *arguments: str) -> bytes | None:
        """The output of a command whose failure is an answer too."""
        done = self._start(*arguments)
        return None if done.returncode else done.stdout

    def paths(self, command: str, *arguments: str) -> list[str]:
        """The files that a command lists."""
        return os.fsdecode(self.run(command, "-z", *arguments)).split("\0")[:-1]

    def locate(self, *option: str) -> Path | None:
        """The path that an option of `git rev-parse` gives, or None outside a repository."""
        found = self.attempt("rev-parse", *option)
        return (self.folder / os.fsdecode(found.rstrip(b"\n"))).resolve() if found else None

    def has_commit(self) -> bool:
        return self.attempt("rev-parse", "--verify", "HEAD") is not None

    def ignores(self, path: Path) -> bool:
        return self.attempt("check-ignore", "--quiet", "--no-index", "--", str(path)) is not None

    def stage(self, *names: str) -> None:
        """As they are on disk, whether ignored or deleted."""
        self.run("update-index", "--add", "--remove", "--", *names)


def ignore_pattern(path: Path) -> str:
    """A line of an ignore file for this one path. `?` stands in for signs that it would read."""
    return "/" + re.sub(r"[\\*\[\]\s]", "?", path.as_posix())


def append_lines(path: Path, *lines: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", **TEXT) as file:
        file.writelines(f"{line}\n" for line in ("", *lines))


def ignore_source(root: Path) -> None:
    """`dvc exp run` commits every file of a dependency that git does not ignore."""
    root = root.resolve()
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return
    git = Git(root)
    top, exclude = git.locate("--show-toplevel"), git.locate("--git-path", "info/exclude")
    source = Path(os.path.abspath(root / load_params(root, "data", SourceParams).source))
    if not top or not exclude or not source.is_relative_to(top) or root.is_relative_to(source):
        return
    is_folder = source.is_dir() and not source.is_symlink()
    if git.ignores(source / "any" if is_folder else source):
        return
    # .gitignore reaches colleagues, and git's own list outlasts `git reset` and `dvc exp apply`.
    for file, folder in ((root / ".gitignore", root), (exclude, top)):
        if source.is_relative_to(folder):
            place = ignore_pattern(source.relative_to(folder))
            # DVC must still find the .dvc files inside.
            inside = (f"{place}/**/?*", f"!{place}/**/?*/", f"!{place}/**/*.dvc")
            append_lines(file, "# data.source", *(inside if is_folder else [place]))
    print(f"git now ignores data.source, {source.relative_to(top).as_posix()}.")
