"""A project of release 0.1.0, with its user's work in it, upgrades and runs."""

import json
import sys

import pytest

from scenepipe import Classifier, __version__
from scenepipe.core.params import read_yaml
from tests.drawing import contents, zipped
from tests.first_release import old_project
from tests.project import MODEL

pytestmark = pytest.mark.slow


def test_an_old_project_upgrades_and_runs(tmp_path, shapes):
    project = old_project(tmp_path, shapes)
    archive = zipped(shapes, project / "data/01_raw/mine.zip")
    project.run("dvc", "add", archive)
    values = {"data__source": "data/01_raw/mine.zip", "model__image_size": 56, "split__seed": 7}
    project.set(**values, model__precision="int8", device="cpu")
    (project / "corrections.csv").write_text(
        "file_path,label\ntrain/disc/disc0.jpg,square\ntrain/disc/disc1.jpg,exclude\n"
    )
    project.commit()
    project.run("dvc", "exp", "run", "-S", "train.epochs=3", "--name", "earlier")
    assert project.card["format_version"] == 1
    assert "git commit" in project.run("scenepipe", "upgrade", fails=True)
    project.commit()
    data, (corrections,) = contents(project / "data"), project.bytes("corrections.csv")

    said = project.run("scenepipe", "upgrade")
    assert f"from release 0.1.0 to {__version__}" in said
    assert "mine.zip was given to `dvc add`" in said
    assert contents(project / "data") == data
    assert project.bytes("corrections.csv") == [corrections]
    params = read_yaml(project / "params.yaml")
    assert (params["split"]["seed"], params["train"]["epochs"]) == ("7", "3")
    assert __version__ in project.run(sys.executable, "-m", "scenepipe", "--version")
    project.commit()

    assert {"featurize", "train", "report"} <= set(project.repro())
    assert Classifier.load(project / MODEL).card["image_size"] == 56
    assert project.card["format_version"] > 1
    placed = {row["file_path"]: row for row in project.table("data/03_model_input/split.csv")}
    assert placed["train/disc/disc0.jpg"]["class_name"] == "square"
    assert placed["train/disc/disc1.jpg"]["split"] == "excluded"

    assert "earlier" in project.run("dvc", "exp", "show", "--all-commits", "--csv")
    verdict = json.loads(project.run("scenepipe", "compare", "earlier", "workspace", "--json"))
    assert verdict["accuracy"][1] == pytest.approx(project.metrics["test"]["accuracy"], abs=1e-6)
