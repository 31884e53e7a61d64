"""Runs a stage as a program."""

import gc
import os
from collections.abc import Callable
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, plain_errors, some


def set_up_process() -> None:
    """Call it before torch is imported, which reads these variables. None changes a result."""
    # Imports and tables make many lasting objects, which the collector need not search so often.
    gc.set_threshold(200_000)
    # torch's threads wait for each other by spinning 300,000 times, which on a busy machine starves
    # the thread that they wait for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Each training step gets fresh memory for its large tensors, and huge pages make that cheap.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def run_stage(stage: Callable[[Path], None]) -> None:
    """DVC starts a stage in the folder of its dvc.yaml, which is the project's root."""
    with plain_errors():
        _require_label_tables(Path())
        stage(Path())


def _require_label_tables(root: Path) -> None:
    """A queued or --temp experiment runs in a copy of the project, without what git ignores.

    Every stage checks: DVC skips build_annotations there if it once ran without the tables.
    """
    names = (path.name for path in (paths.original_root(root) / paths.LABELS).glob("[!.]*"))
    if missing := sorted(name for name in names if not os.path.lexists(root / paths.LABELS / name)):
        raise ScenepipeError(
            f"This experiment runs in a copy of the project that lacks {some(missing)}. "
            f"Add `--copy-paths {paths.LABELS.as_posix()}` to `dvc exp run`."
        )
