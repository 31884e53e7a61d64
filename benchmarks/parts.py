"""Single commands and parts of the pipeline."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.data import Data
from benchmarks.harness import Project, Rows, peer, timed
from benchmarks.intel import FIXED
from benchmarks.label_table import match_large_table
from benchmarks.versions import version_figures
from scenepipe import Classifier


def _median(measure: Callable[[], float], runs: int = 5) -> float:
    return median(measure() for _ in range(runs))


def predict(data: Data) -> Rows:
    project = Project(data.work / "predict", data.few(60), **FIXED)
    project.run("dvc", "repro", "export")
    model = project.root / "data/04_model/model.onnx"
    ours, photos = partial(timed, "scenepipe", "predict", model), data.photos("seg_test")
    one = {
        "peer": _median(lambda: peer("plain_predict", photos[0])["seconds"], 3),
        "seconds": _median(lambda: ours(photos[0]).seconds),
    }
    yield "peers", "Predicting one image, from a cold start", one
    many = {"peer": peer("plain_predict", data.intel / "seg_test")["seconds"]}
    yield "peers", "A folder of 3,000", many | ours(data.intel / "seg_test").result()
    start = time.perf_counter()
    Classifier.load(model).predict(photos)
    yield "peers", "The same from Python", many | {"seconds": time.perf_counter() - start}


def versions(data: Data) -> Rows:
    for name, value in version_figures(data.root / "flowers").items():
        if name.startswith("found_"):
            title = name.removeprefix("found_").replace("_", " ").capitalize()
            yield "versions", title, {"found": value}


def label_table(_: Data) -> Rows:
    yield from (("label_table", name, result) for name, result in match_large_table().items())


CASES = predict, versions, label_table
