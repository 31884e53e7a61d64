"""Runs a trial's stages out of sight and within a deadline: as a DVC experiment, or without DVC."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import write_bytes
from scenepipe.project.git import Git
from scenepipe.project.release import template
from scenepipe.project.scaffold import stage_outputs

WORKER = "scenepipe.project.tuning"
PREPARING = "build_annotations", "split"
TRIAL = "featurize", "cross_validate", "train", "evaluate", "predict", "export", "audit", "report"
POLL_SECONDS, SHOWN_LINES = 0.1, 20


class OutOfTime(Exception):
    pass


class Runner(Protocol):
    @property
    def root(self) -> Path: ...

    def prepare(self, deadline: float) -> None:
        """Run the stages up to the split."""

    def run(self, name: str, deadline: float) -> None:
        """Run the others, with the params that are in params.yaml."""

    def restore(self, name: str) -> None:
        """Bring back an earlier trial's outputs. Its params are in params.yaml again."""


@dataclass(frozen=True)
class DvcRunner:
    """The user's own stages after `report`, which may deploy a model, never run."""

    root: Path

    def prepare(self, deadline: float) -> None:
        self._dvc("repro", PREPARING[-1], deadline=deadline)

    def run(self, name: str, deadline: float) -> None:
        with self._keeping_index():
            self._dvc("exp", "run", "--force", "--name", name, TRIAL[-1], deadline=deadline)

    def restore(self, name: str) -> None:
        # From DVC's run cache. `dvc exp apply` would also undo what the user has edited since.
        self._dvc("repro", TRIAL[-1])

    def _dvc(self, *arguments: str, deadline: float | None = None) -> None:
        run_python(self.root, "dvc", *arguments, deadline=deadline)

    @contextmanager
    def _keeping_index(self) -> Iterator[None]:
        """`dvc exp run` unstages everything, and the next experiment would lack the new files."""
        index = Git(self.root).locate("--git-path", "index")
        if index is None or not index.exists():
            raise ScenepipeError("Trials are DVC experiments, which need a git commit. Make one.")
        staged = index.read_bytes()
        try:
            yield
        finally:
            write_bytes(index, staged)


@dataclass(frozen=True)
class PlainRunner:
    root: Path
    store: Path  # For each trial's outputs.

    def prepare(self, deadline: float) -> None:
        run_python(self.root, WORKER, "stages", *PREPARING, deadline=deadline)

    def run(self, name: str, deadline: float) -> None:
        run_python(self.root, WORKER, "stages", *TRIAL, deadline=deadline)
        self._copy_outputs(self.root, self.store / name)

    def restore(self, name: str) -> None:
        self._copy_outputs(self.store / name, self.root)

    def _copy_outputs(self, source: Path, target: Path) -> None:
        for name in stage_outputs(template()["dvc.yaml"], TRIAL):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).unlink(missing_ok=True)
            try:  # A stage replaces its outputs and never edits one, so a link is as safe.
                (target / name).hardlink_to(source / name)
            except OSError:
                shutil.copyfile(source / name, target / name)


def run_python(root: Path, module: str, *arguments: str, deadline: float | None = None) -> str:
    """Returns the output, which is not shown: it has every trial's test score."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            [sys.executable, "-m", module, *arguments],
            cwd=root,
            env={"DVC_NO_ANALYTICS": "1", **os.environ, "PATH": path, "PYTHONUTF8": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            # Ctrl-C must not reach DVC while it has the user's work in a stash.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        try:
            process.wait(None if deadline is None else max(0, deadline - time.monotonic()))
        except psutil.TimeoutExpired:
            raise OutOfTime from None
        finally:
            _stop(process)
        log.seek(0)
        output = log.read().decode(errors="replace").replace("\r", "\n")  # Progress bars.
    if process.returncode:
        raise ScenepipeError(_cause(output))
    return output


def _stop(process: psutil.Popen) -> None:
    """Ends only the stages. DVC sees one fail, and puts the repository back in order itself."""
    while process.poll() is None:
        with suppress(psutil.Error, KeyboardInterrupt):
            for each in (process, *process.children(recursive=True)):
                if any(re.search(rf"(^| )(stages\.\w|{WORKER})", part) for part in each.cmdline()):
                    each.terminate()
            time.sleep(POLL_SECONDS)


def _cause(output: str) -> str:
    """A stage's own message if there is one, and else the end of the output."""
    if found := re.search(r"^Error: (.*?)(^ERROR: failed to reproduce|\Z)", output, re.M | re.S):
        return found[1].strip()
    return "\n".join(output.strip().splitlines()[-SHOWN_LINES:])
