"""Versions a user's images without giving DVC the original."""

import subprocess
import sys
from pathlib import Path

from scenepipe.core.errors import ScenepipeError


def run_dvc(project: Path, *arguments: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", "dvc", *arguments], cwd=project).returncode:
        raise ScenepipeError(f"`dvc {arguments[0]}` failed, for the reason that it gives above.")


def import_copy(project: Path, original: Path, copy: Path) -> None:
    """After `dvc add`, `dvc exp apply` would overwrite the original. An import only reads it."""
    if (project / f"{copy}.dvc").exists():
        run_dvc(project, "update", f"{copy}.dvc")
    else:
        run_dvc(project, "import-url", original, copy)
