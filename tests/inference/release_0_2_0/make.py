"""Wrote the files beside it. Run it in a new project of release 0.2.0:

    PYTHONPATH=. python FOLDER/make.py

The backbone is timm's test_vit, narrowed and with random weights, so that the files are small.
"""

import importlib
import json
import runpy
import shutil
from functools import partial
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file
from scenepipe.core.editing import set_params

from scenepipe import Classifier, __version__

assert __version__ == "0.2.0"
target = Path(__file__).parent
drawing = runpy.run_path(str(target.parents[1] / "drawing.py"))
images = sorted((target.parents[1] / "fixtures/first_release/images").iterdir())
drawing["write_shapes"](Path("photos"), train=60, test=0, unlabelled=0)
rows = ["file,disc,square,triangle,angular"]
for path in sorted(Path("photos/train").rglob("*.jpg")):
    marks = [path.parent.name == kind for kind in drawing["SHAPES"]] + [path.parent.name != "disc"]
    drawing["write"](Path("tagged"), path.name, path.read_bytes())
    rows.append(",".join([path.name, *(str(int(mark)) for mark in marks)]))
Path("tagged/labels.csv").write_text("\n".join(rows))

torch.manual_seed(0)
timm.create_model = partial(timm.create_model, embed_dim=16, depth=2, global_pool="avg")
save_file(timm.create_model("test_vit", img_size=32).state_dict(), "random.safetensors")
common = {"model.name": "test_vit.r160_in1k", "model.image_size": 32, "train.epochs": 30}
common |= {"model.weights": "random.safetensors", "model.precision": "fp32"}
common |= {"model.features": "last", "cross_validate.folds": 0}
for name, params in {
    "frozen": {"data.source": "photos", "model.frozen": True},
    "multi_label": {"data.source": "tagged", "model.frozen": False, "train.backbone_rate": 1},
}.items():
    set_params(Path("params.yaml"), common | params)
    for stage in ("build_annotations", "split", "featurize", "cross_validate", "train", "export"):
        importlib.import_module(f"stages.{stage}").main()
    (target / name).mkdir(exist_ok=True)
    for file in ("model.onnx", "model.json"):
        shutil.copy(f"data/04_model/{file}", target / name)
    classifier = Classifier.load(target / name / "model.onnx")
    answers = {
        path.name: classifier.predict(path.read_bytes()).record()
        | {"embedding": classifier.embed(path).tolist()}
        for path in images
    }
    (target / name / "answers.json").write_text(json.dumps(answers, indent=2) + "\n")
