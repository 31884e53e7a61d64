"""Models and cards of release 0.1.0 open whole, and give the same answers."""

import pytest

from scenepipe import Classifier
from scenepipe.core.files import read_json
from scenepipe.inference.card import Card
from tests.first_release import FIXTURES
from tests.project import Project

KINDS = ("frozen", "fine_tuned")


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_model_gives_the_same_answers(kind):
    model = FIXTURES / kind / "model.onnx"
    classifier = Classifier.load(model)
    for name, expected in read_json(FIXTURES / kind / "probabilities.json").items():
        image = FIXTURES / "images" / name
        result = classifier.predict(image)
        assert result.predicted == image.stem
        assert result.confidence == pytest.approx(expected[image.stem], abs=1e-5)
        assert result.probabilities == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_command_line_gives_them_too(kind, tmp_path):
    output = tmp_path / "answers.json"
    command = ("scenepipe", "predict", FIXTURES / kind / "model.onnx", FIXTURES / "images")
    Project(tmp_path).run(*command, "--output", output)
    expected = read_json(FIXTURES / kind / "probabilities.json")
    for row, (name, probabilities) in zip(read_json(output), expected.items(), strict=True):
        assert row["file_path"].endswith(name)
        assert row["predicted"] == name.partition(".")[0]
        assert row["probabilities"] == pytest.approx(probabilities, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_card_opens_whole(kind):
    stored = read_json(FIXTURES / kind / "model.json")
    card, shown = Card.from_json(stored), Classifier.load(FIXTURES / kind / "model.onnx").card
    assert card.kind == stored["train"]["kind"]
    for key in stored.keys() - {"format_version"}:
        assert getattr(card, key) == shown[key] == stored[key], key
