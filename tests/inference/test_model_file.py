"""The exported file: its class names, and what refuses it."""

import json

import numpy as np
import onnx
import pytest

from scenepipe import Classifier, ScenepipeError
from tests import awkward_model
from tests.awkward_model import NAMES
from tests.project import MODEL

pytestmark = pytest.mark.slow

trained, cli = awkward_model.trained, awkward_model.cli


def test_class_names_stay_distinct_and_unchanged(trained):
    assert trained.card["classes"] == sorted(NAMES)
    assert Classifier.load(trained / MODEL).classes == tuple(sorted(NAMES))
    for path, column in {
        "data/02_intermediate/train.csv": "class_name",
        "data/03_model_input/split.csv": "class_name",
        "data/05_model_output/test_predictions.csv": "actual",
        "reports/per_class.csv": "class_name",
        "reports/confusion.csv": "actual",
    }.items():
        assert {row[column] for row in trained.table(path)} == set(NAMES)


def test_tables_for_people_escape_formulas(trained):
    columns = list(trained.table("data/05_model_output/predictions.csv")[0])
    assert columns[-1] == "unfamiliar"
    assert columns[3:-1] == ["001", "1", "'=1+1", "NA", "None", "a,b", "p(confidence)", "forêt"]
    assert trained.table("data/02_intermediate/skipped.csv")[0]["file_path"] == "'=broken.jpg"
    given = {row["given"] for row in trained.table("data/06_reporting/label_issues.csv")}
    assert "'=1+1" in given
    assert trained.metrics["data"] == {"kind": "real", "skipped": 1}


def test_damaged_foreign_and_newer_models_get_a_clear_message(cli, trained, tmp_path):
    data = (trained / MODEL).read_bytes()
    newer = onnx.load_from_string(data)
    card = newer.metadata_props[0]
    card.value = json.dumps(json.loads(card.value) | {"format_version": 99})
    for content, message in (
        (data[: len(data) // 2], "is damaged"),
        (data[:99_999] + bytes([data[99_999] ^ 1]) + data[100_000:], "is damaged"),
        ((trained / "data/04_model/trained.onnx").read_bytes(), "not a scenepipe model"),
        (newer.SerializeToString(), "format version 99.*Upgrade"),
    ):
        (tmp_path / "model.onnx").write_bytes(content)
        with pytest.raises(ScenepipeError, match=message):
            Classifier.load(tmp_path / "model.onnx")
    assert "Upgrade" in cli("b.jpg", model=tmp_path / "model.onnx", status=1).stderr
    assert "Cannot read the model" in cli("b.jpg", model="gone.onnx", status=1).stderr
    onnx.checker.check_model(data, full_check=True)


def test_export_fails_when_the_file_disagrees_with_the_stored_inputs(trained):
    path = trained / "data/03_model_input/validation.npy"
    stored = np.load(path)
    np.save(path, stored[::-1])
    try:
        assert "disagrees with the scored one" in trained.alone("export", fails=True)
    finally:
        np.save(path, stored)
