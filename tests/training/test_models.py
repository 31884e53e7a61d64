"""Every kind of model goes through the same stages, and gives the same answers everywhere."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

from scenepipe import Classifier
from tests.project import DINO, FINISH, MODEL, PREPARE, RESNET, ROOT, Project

pytestmark = pytest.mark.slow

KINDS = {
    "default": {"model__image_size": 112, "model__precision": "auto", "model__features": "auto"},
    "simple_cnn": {
        **{"model__name": "simple_cnn", "model__image_size": 32, "model__precision": "auto"},
        **{"train__batch_size": 4, "train__epochs": 20},
    },
    "fine-tuned": {
        **{"model__name": RESNET, "model__frozen": False, "model__precision": "auto"},
        **{"train__epochs": 15, "train__learning_rate": 0.003},
    },
    "average": {
        **{"model__name": [RESNET, DINO], "model__frozen": False, "model__image_size": 42},
        **{"model__features": "light", "train__epochs": 3, "train__blocks": 1},
    },
    "ensemble": {
        "model__name": [DINO, RESNET],
        "model__image_size": 64,
        "model__mirror": True,
        "model__features": "medium",
    },
}


@pytest.fixture(scope="module", params=KINDS)
def trained(request, tmp_path_factory, shapes):
    project = Project(tmp_path_factory.mktemp("kind") / "project", shapes, **KINDS[request.param])
    return project.stages(*PREPARE, *FINISH)


def test_it_learns(trained):
    assert 1 <= trained.card["best_epoch"] <= len(trained.table("reports/history.csv"))
    assert trained.metrics["test"]["accuracy"] > 0.9
    assert "auto" not in json.dumps(trained.card["train"]) + str(trained.card["precision"])
    assert str(trained.root.parent) not in json.dumps(trained.card)
    assert not (trained / "data/.resume").exists()


def test_stage_cli_api_and_the_documented_script_agree(trained, shapes):
    staged = trained.table("data/05_model_output/predictions.csv")
    paths = [shapes / row["file_path"] for row in staged]
    expected = [row["predicted"] for row in staged]
    assert len(set(expected)) == 3

    classifier = Classifier.load(trained / MODEL)
    together = classifier.predict(paths)
    assert together == [classifier.predict(path) for path in paths]
    assert [prediction.predicted for prediction in together] == expected
    for prediction, row in zip(together, staged, strict=True):
        recorded = {name: float(row[name]) for name in classifier.classes}
        assert prediction.probabilities == pytest.approx(recorded, abs=2e-6)

    trained.run("scenepipe", "predict", MODEL, shapes / "unlabelled", "--output", "cli.json")
    assert [row["predicted"] for row in json.loads((trained / "cli.json").read_text())] == expected

    script = ROOT / "examples/in_onnxruntime.py"
    for given in (paths, paths[:1]):
        lines = trained.run(sys.executable, script, MODEL, *given, ORT_DISABLE_TELEMETRY="1")
        assert [line.split()[-1] for line in lines.splitlines()] == expected[: len(given)]


def test_probabilities_do_not_depend_on_the_batch(trained, shapes):
    classifier = Classifier.load(trained / MODEL)
    batch = np.stack([classifier.pixels(path) for path in sorted(shapes.glob("test/*/*"))])
    alone = np.concatenate([classifier.probabilities(pixels[None]) for pixels in batch])
    assert np.array_equal(classifier.probabilities(batch), alone)
    assert alone.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_explain_draws_a_map_and_the_audit_needs_features(trained, shapes):
    trained.run("scenepipe", "explain", MODEL, shapes / "test/disc/disc0.jpg")
    with Image.open(trained / "disc0-heatmap.png") as image:
        assert image.size in ((640, 580), (480, 740))
    if not trained.card["frozen"]:
        assert trained.table("data/06_reporting/label_issues.csv") == []
        assert "needs the features of a frozen backbone" in trained.alone("audit")
