"""Models and cards of releases 0.1.0 and 0.2.0 open whole, and give the same answers."""

from pathlib import Path

import pytest

from scenepipe import Classifier
from scenepipe.cli.model_commands import predict
from scenepipe.core.files import read_json
from scenepipe.inference.card import Card

FIRST_RELEASE = Path(__file__).parents[1] / "fixtures/first_release"
IMAGES = FIRST_RELEASE / "images"
FIRST = [FIRST_RELEASE / kind for kind in ("frozen", "fine_tuned")]
SECOND = [Path(__file__).parent / "release_0_2_0" / kind for kind in ("frozen", "multi_label")]


def predicted(folder, output):
    """By the command line, and by the name of each image."""
    predict(folder / "model.onnx", [IMAGES], output=output)
    return {Path(row["file_path"]).name: row for row in read_json(output)}


@pytest.mark.parametrize("folder", FIRST)
def test_a_model_of_the_first_release_gives_the_same_answers(folder, tmp_path):
    rows = predicted(folder, tmp_path / "answers.json")
    for name, expected in read_json(folder / "probabilities.json").items():
        assert rows[name]["predicted"] == Path(name).stem
        assert rows[name]["confidence"] == pytest.approx(expected[Path(name).stem], abs=1e-5)
        assert rows[name]["probabilities"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("folder", SECOND)
def test_a_model_of_the_second_release_gives_the_same_answers(folder, tmp_path):
    rows = predicted(folder, tmp_path / "answers.json")
    classifier = Classifier(folder / "model.onnx")
    for name, expected in read_json(folder / "answers.json").items():
        found = rows[name] | {"file_path": None, "embedding": classifier.embed(IMAGES / name)}
        for key, value in expected.items():
            assert found[key] == pytest.approx(value, abs=1e-4), key


@pytest.mark.parametrize("folder", FIRST + SECOND)
def test_a_released_card_opens_whole(folder):
    stored = read_json(folder / "model.json")
    card, shown = Card.from_json(stored), Classifier.load(folder / "model.onnx").card
    assert card.kind == (stored.get("kind") or stored["train"]["kind"])
    for key in stored:
        assert getattr(card, key) == shown[key] == stored[key], key
