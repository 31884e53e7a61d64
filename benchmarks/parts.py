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

# For each thing that we write ourselves: a stage that waits for it, what that stage has imported
# anyway, and what the library's version would add.
LIBRARIES = {
    "The quantiser; `quantize_dynamic`": (
        "featurize",
        "import onnx, onnxruntime",
        "from onnxruntime.quantization import quantize_dynamic as run; run('fp32.onnx', 'i.onnx')",
    ),
    "Metrics; `sklearn.metrics`": ("evaluate", "import numpy", "import sklearn.metrics"),
    "Intervals; `scipy.stats`": ("report", "import numpy", "import scipy.stats"),
    "Our own tables; pandas": ("evaluate", "import numpy", "import pandas"),
}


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


def large_photos(data: Data) -> Rows:
    folder = data.twelve_megapixels(200)
    ours = Project(data.work / "annotate", folder).stage("build_annotations")
    plain = peer("plain_decode", folder)["seconds"]
    yield "peers", "Annotating 200 twelve-megapixel JPEGs", {"peer": plain, "seconds": ours}


def simple_cnn(data: Data) -> Rows:
    plain = peer("plain_cnn", data.intel)["images_per_second"]
    project = Project(data.work / "cnn", data.few(2000), model__name="simple_cnn", train__epochs=2)
    project.run("dvc", "repro", "train")
    last = project.table("reports/history.csv")[-1]  # Its seconds include validation.
    seconds = 1000 * float(last["seconds"]) / int(last["train_pictures"])
    yield "peers", "Training the simple CNN on 1,000", {"peer": 1000 / plain, "seconds": seconds}


def versions(data: Data) -> Rows:
    for name, value in version_figures(data.root / "flowers").items():
        if name.startswith("found_"):
            title = name.removeprefix("found_").replace("_", " ").capitalize()
            yield "versions", title, {"found": value}


def label_table(_: Data) -> Rows:
    yield from (("label_table", name, result) for name, result in match_large_table().items())


def libraries(data: Data) -> Rows:
    project = Project(data.work / "libraries", data.few(600), **FIXED)
    times = project.run("dvc", "repro").stages
    project.run("python", "-c", WRITE_GRAPH)
    for title, (stage, ready, added) in LIBRARIES.items():
        script = f"import time; {ready}; start = time.perf_counter(); {added}; "
        output = project.run("python", "-c", script + "print(time.perf_counter() - start)").output
        result = {"command": stage, "seconds": times[stage], "added": float(output.split()[-1])}
        yield "libraries", title, result


WRITE_GRAPH = """
import torch
from scenepipe.models import backbone
from scenepipe.models.onnx import tracing
from scenepipe.models import weights
[found] = weights.find_weights(["vit_small_patch14_dinov2.lvd142m"], "hub_weights.yaml")
example = torch.zeros(1, 112, 112, 3, dtype=torch.uint8)
open("fp32.onnx", "wb").write(tracing.trace(backbone.Backbone(found, 112), example))
"""
CASES = predict, large_photos, simple_cnn, versions, label_table, libraries
