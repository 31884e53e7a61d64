"""`scenepipe evaluate` beside `scenepipe predict`, on the same images."""

import shutil

from benchmarks.data import Data
from benchmarks.harness import Project, Rows
from benchmarks.intel import FIXED
from benchmarks.page import SECONDS, Layout, cell, speed

MODEL = "data/04_model/model.onnx"


def evaluate(data: Data) -> Rows:
    """Photos that a project has not met are searched for near-duplicates of its training images."""
    source = data.work / "evaluate-source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(data.few(60), source)
    project, photos = Project(data.work / "evaluate", source, **FIXED), data.intel / "seg_test"
    project.run("dvc", "repro", "export")
    predict = {"predict": project.run("scenepipe", "predict", MODEL, photos).seconds}
    new = project.run("scenepipe", "evaluate", MODEL, photos)
    yield "evaluate", "New to the project, so searched for copies", new.result() | predict

    shutil.copytree(photos, source / "seg_test")
    accuracy = project.dvc("repro", "evaluate", "export")["accuracy"]
    own = project.run("scenepipe", "evaluate", MODEL, photos)
    assert f"Accuracy {accuracy:.2%}" in own.output, own.output
    yield "evaluate", "The run's own test set", own.result() | predict


CASES = (evaluate,)
TABLES: dict[str, Layout] = {
    "evaluate": (
        "evaluate",
        "`evaluate` on 3,000 photos",
        [SECONDS, ("`predict`", cell("{predict:.1f}")), ("Share of its speed", speed("predict"))],
    )
}
