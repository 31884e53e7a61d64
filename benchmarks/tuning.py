"""`scenepipe tune` from a cold start. MINUTES_FACTOR=2.5 gives a CPU without VNNI more time."""

import os
import re
from pathlib import Path

from benchmarks.data import Data
from benchmarks.harness import Project, Result, Rows
from benchmarks.kinds import SUBSETS
from benchmarks.page import ACCURACY, SECONDS, Layout, cell


def _tuned(work: Path, source: Path, minutes: float) -> Result:
    minutes *= float(os.environ.get("MINUTES_FACTOR", "1"))
    project = Project(work / "tuning", source)
    timing = project.run("scenepipe", "tune", "--minutes", minutes)
    print(timing.output)
    [winner] = re.findall(r"(?m)^\* \S+  (.+?)  ", timing.output)
    accuracy = project.read("reports/metrics.json")["test"]["accuracy"]
    return timing.result() | {"minutes": minutes, "winner": winner, "accuracy": accuracy}


def tune_subsets(data: Data) -> Rows:
    for name, title in SUBSETS.items():
        yield "tuning", title, _tuned(data.work, data.subset(name), 10)


def tune_intel(data: Data) -> Rows:
    yield "tuning", "Scenes (Intel)", _tuned(data.work, data.labelled(), 20)


CASES = tune_subsets, tune_intel
TABLES: dict[str, Layout] = {
    "tuning": (
        "tuning",
        "Images",
        [("Minutes", cell("{minutes:g}")), SECONDS, ("Winner", cell("{winner}")), ACCURACY],
    )
}
