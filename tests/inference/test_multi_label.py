"""A model that gives any number of labels, through every way of using it."""

import csv
import io
import json
import sys
from itertools import product

import pytest
from PIL import ImageDraw

from scenepipe import Classifier
from scenepipe.cli.model_commands import Format, explain, predict
from scenepipe.core.paths import PREDICTIONS
from scenepipe.inference.card import FORMAT_VERSION
from tests.drawing import blotches, encoded, write
from tests.project import MODEL, PREPARE, Project
from tests.releases import unpack

pytestmark = pytest.mark.slow

MIXES = {"both": ["disc", "square"], "disc": ["disc"], "none": [], "square": ["square"]}


def tagged(labels, seed):
    image = blotches(seed, (120, 90), 110, 150)
    if "disc" in labels:
        ImageDraw.Draw(image).ellipse((10, 25, 50, 65), (230, 30, 30))
    if "square" in labels:
        ImageDraw.Draw(image).rectangle((70, 25, 110, 65), (30, 50, 230))
    return encoded(image)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    photos, lines = tmp_path_factory.mktemp("photos"), ["file,disc,square"]
    for (mix, labels), number in product(MIXES.items(), range(20)):
        write(photos, f"images/{mix}{number}.jpg", tagged(labels, (mix, number)))
        lines.append(f"{mix}{number}.jpg,{int('disc' in labels)},{int('square' in labels)}")
    for mix, labels in MIXES.items():
        write(photos, f"unlabelled/{mix}.jpg", tagged(labels, mix))
    (photos / "labels.csv").write_text("\n".join(lines))
    project = Project(tmp_path_factory.mktemp("labels") / "project", photos)
    project.unlabelled = photos / "unlabelled"
    return project.stages(*PREPARE, "train", "evaluate", "predict", "export")


@pytest.fixture
def printed(trained, capsys):
    def run(format, **options):
        capsys.readouterr()
        predict(trained / MODEL, [trained.unlabelled], Format(format), **options)
        return capsys.readouterr().out

    return run


def test_the_api_the_stage_and_the_command_give_the_same_labels(trained, printed):
    expected = list(MIXES.values())
    answers = Classifier(trained / MODEL).predict(sorted(trained.unlabelled.iterdir()))
    assert [answer.labels for answer in answers] == expected
    assert [answer.predicted for answer in answers] == ["disc, square", "disc", "", "square"]
    assert json.loads(printed("json")) == [answer.record() for answer in answers]
    for answer in answers:
        sure = [p if name in answer.labels else 1 - p for name, p in answer.probabilities.items()]
        assert answer.confidence == pytest.approx(min(sure))

    for table in (*trained.bytes(PREDICTIONS.path), printed("csv").encode()):
        assert [list(row.answer) for row in PREDICTIONS.parse(table)] == expected
        assert table.startswith(b"file_path,predicted,confidence,disc,square,unfamiliar\n")


def test_top_gives_the_likeliest_labels_beside_the_answer(printed):
    rows = list(csv.DictReader(io.StringIO(printed("csv", top=1, min_confidence=1))))
    assert list(rows[0])[3:] == ["review", "label_1", "probability_1", "unfamiliar"]
    assert (rows[1]["label_1"], rows[3]["label_1"]) == ("disc", "square")
    assert "(none)" in printed("table").splitlines()[3]


@pytest.mark.parametrize("mix", ["square", "none"])
def test_explain_takes_the_likeliest_label(trained, tmp_path, capsys, mix):
    image = trained.unlabelled / f"{mix}.jpg"
    [(likeliest, _)] = Classifier(trained / MODEL).predict(image).top(1)
    capsys.readouterr()
    explain(trained / MODEL, image, tmp_path / "map.png")
    assert capsys.readouterr().out.startswith(f"{likeliest} (")


def test_the_first_release_refuses_it_plainly(trained, tmp_path):
    command = sys.executable, "-m", "scenepipe", "predict", trained / MODEL, trained.unlabelled
    output = Project(unpack(tmp_path)).run(*command, fails=True)
    assert f"format version {FORMAT_VERSION}" in output
    assert "Upgrade" in output
