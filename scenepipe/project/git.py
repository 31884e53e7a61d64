"""Runs git in a project."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from scenepipe.core.errors import ScenepipeError


@dataclass(frozen=True)
class Git:
    folder: Path

    def __post_init__(self) -> None:
        if not shutil.which("git"):
            raise ScenepipeError("DVC needs git, which is not installed.")

    def _start(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", *arguments], cwd=self.folder, capture_output=True)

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
        return self.run(command, "-z", *arguments).decode(errors="replace").split("\0")[:-1]
