"""Times commands, and makes scratch projects to run them in."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from scenepipe.project.editing import set_params

Result = dict[str, Any]
Rows = Iterator[tuple[str, str, Result]]  # A table, a row of it, and what was measured.
REPOSITORY = Path(__file__).parent.parent


@dataclass
class Timing:
    seconds: float = 0
    peak_gb: float = 0  # Resident memory, summed over the command and its children.
    stages: dict[str, float] = field(default_factory=dict)  # DVC's work after each one included.
    output: str = ""

    def result(self) -> Result:
        return {"seconds": self.seconds, "peak_gb": self.peak_gb} | (
            {"stages": self.stages} if self.stages else {}
        )


def timed(*command: object, cwd: Path | None = None, **environment: str) -> Timing:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment |= {"PATH": path, "DVC_NO_ANALYTICS": "1", "PYTHONUNBUFFERED": "1"}
    timing, lines, finished = Timing(), [], threading.Event()
    marks = [("dvc", time.perf_counter())]
    process = psutil.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )

    def watch_memory() -> None:
        while not finished.wait(0.2):
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                timing.peak_gb = max(timing.peak_gb, sum(p.memory_info().rss for p in tree) / 1e9)

    threading.Thread(target=watch_memory, daemon=True).start()
    for line in process.stdout:
        lines.append(line)
        if stage := re.match(r"Running stage '(\w+)'", line):
            marks.append((stage[1], time.perf_counter()))
    failed, end = process.wait(), time.perf_counter()
    finished.set()
    timing.seconds, timing.output = end - marks[0][1], "".join(lines)
    if failed:
        sys.exit(f"{command} failed:\n{timing.output[-3000:]}")
    if len(marks) > 1:
        ends = [at for _, at in marks[1:]] + [end]
        timing.stages = {name: until - at for (name, at), until in zip(marks, ends, strict=True)}
    return timing


def peer(name: str, *arguments: object) -> Result:
    """Run a script of peers/. Its last line may be JSON with what it measured itself."""
    timing = timed("python", Path(__file__).parent / "peers" / f"{name}.py", *arguments)
    last = timing.output.rstrip().rpartition("\n")[2]
    return timing.result() | (json.loads(last) if last.startswith("{") else {})


class Project:
    """A new project. Unless it is given one, every cache is empty but the hub's downloads."""

    def __init__(
        self,
        root: Path,
        source: Path,
        cache: Path | None = None,
        **params: Any,
    ) -> None:
        shutil.rmtree(root, ignore_errors=True)
        timed("python", "-m", "scenepipe", "init", root, "--data", source, cwd=REPOSITORY)
        self.root = root
        self.environment = {
            "SCENEPIPE_CACHE": str(cache or root / "data/cache"),
            "DVC_SITE_CACHE_DIR": str(root / "data/cache" / f"dvc-{time.time_ns()}"),
        }
        self.set(**params)

    def set(self, **params: object) -> None:
        """`train__epochs=5` sets train.epochs."""
        changes = {name.replace("__", "."): value for name, value in params.items()}
        set_params(self.root / "params.yaml", changes)

    def run(self, *command: object) -> Timing:
        return timed(*command, cwd=self.root, **self.environment)

    def read(self, path: str) -> Any:
        return json.loads((self.root / path).read_text("utf-8"))

    def table(self, path: str) -> list[dict[str, str]]:
        with (self.root / path).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def commit(self) -> None:
        self.run("git", "commit", "--all", "--allow-empty", "--message", "Change the data")

    def stage(self, name: str) -> float:
        return self.run("python", "-m", f"stages.{name}").seconds

    def dvc(self, *arguments: str) -> Result:
        timing, metrics = self.run("dvc", *arguments), self.read("reports/metrics.json")
        card = self.read("data/04_model/model.json")
        return timing.result() | {
            "accuracy": metrics["test"]["accuracy"],
            "ece": metrics["test"]["ece"],
            "validation": metrics["validation"]["accuracy"],
            "validation_loss": metrics["validation"]["loss"],
            "image_size": card["image_size"],
            "features": card.get("features", "last"),
            "precision": " and ".join(dict.fromkeys(card["precision"])),
        }

    def with_seeds(self, count: int) -> Iterator[Result]:
        for seed in range(count):
            self.set(train__seed=seed)
            yield self.dvc("repro", "evaluate")

    def experiment(self) -> Result:
        return self.dvc("exp", "run", "-S", "train.epochs=5")
