"""A real project in a scratch folder, driven as a user would drive it."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path

from scenepipe.core.files import TEXT, read_json
from scenepipe.project.editing import set_params
from scenepipe.project.pipeline import STAGES
from scenepipe.project.scaffold import create_project
from tests.drawing import contents

ROOT = Path(__file__).parent.parent
DINO = "vit_small_patch14_dinov2.lvd142m"
RESNET = "test_resnet.r160_in1k"
PREPARE = ("build_annotations", "split", "featurize")
FINISH = ("cross_validate", "train", "evaluate", "predict", "export", "audit", "report")
WEIGHTS, MODEL = "data/04_model/weights.safetensors", "data/04_model/model.onnx"


def files(folder):
    """The content of each file by its path, without git's own and DVC's temporary ones."""
    named = {path.relative_to(folder).as_posix(): data for path, data in contents(folder).items()}
    return {name: data for name, data in named.items() if not re.search(r"\.git/|dvc/tmp/", name)}


class Project:
    def __init__(self, root, source=None, **params):
        self.root = root
        if not root.exists():
            create_project(root, source)
            params = {
                "model__image_size": 56,
                "model__precision": "int8",
                "model__features": "last",
                "cross_validate__folds": 0,
                "device": "cpu",
            } | params
        self.set(**params)

    def __truediv__(self, path):
        return self.root / path

    def set(self, **params):
        """`train__epochs=5` sets train.epochs."""
        changes = {name.replace("__", "."): value for name, value in params.items()}
        if changes:
            set_params(self.root / "params.yaml", changes)

    def start(self, *command, **environment):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.root,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *command, fails=False, **environment):
        with self.start(*command, **environment) as process:
            output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        assert not re.search("Traceback|nanobind: leaked", output), output
        return output

    def alone(self, stage, **options):
        return self.run(sys.executable, "-m", f"stages.{stage}", **options)

    def stages(self, *names):
        """Run stages in this process, which saves importing torch for each."""
        for name in names:
            STAGES[name](self.root)
        return self

    def repro(self, *arguments):
        """The stages that really ran."""
        return re.findall(r"Running stage '(\w+)'", self.run("dvc", "repro", *arguments))

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", "Change")

    def table(self, path):
        with (self / path).open(**TEXT | {"encoding": "utf-8-sig"}) as file:
            return list(csv.DictReader(file))

    def bytes(self, *paths):
        return [(self / path).read_bytes() for path in paths]

    @property
    def metrics(self):
        return read_json(self / "reports/metrics.json")

    @property
    def card(self):
        return read_json(self / "data/04_model/model.json")

    def placed(self):
        """Run build_annotations, and give each image's set and class."""
        self.stages("build_annotations")
        tables = (f"data/02_intermediate/{name}.csv" for name in ("train", "test", "unlabelled"))
        rows = [row for table in tables for row in self.table(table)]
        return {row["file_path"]: (row["supplied_split"], row["class_name"]) for row in rows}

    def split(self):
        self.stages("build_annotations", "split")
        return {row["file_path"]: row for row in self.table("data/03_model_input/split.csv")}
