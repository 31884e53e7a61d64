"""The `scenepipe` command, outside any project."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest

from scenepipe import __version__
from tests import awkward_model
from tests.awkward_model import NAMES
from tests.drawing import contents, write, zipped
from tests.project import MODEL

pytestmark = pytest.mark.slow

trained, cli = awkward_model.trained, awkward_model.cli


def test_files_folders_and_zips_as_csv_and_json(cli, photos):
    archive = zipped(photos / "deep", photos / "more.zip")
    rows = list(csv.DictReader(io.StringIO(cli("=a.jpg", "deep", archive.name).stdout)))
    assert [row["file_path"] for row in rows] == ["'=a.jpg", "deep/c.jpg", "more.zip/c.jpg"]
    assert rows[1] | {"file_path": ""} == rows[2] | {"file_path": ""}

    [record] = json.loads(cli("=a.jpg", "--format", "json").stdout)
    assert list(record)[:4] == ["file_path", "predicted", "confidence", "probabilities"]
    assert (record["labels"], record["unfamiliar"]) == ([record["predicted"]], False)
    assert record["file_path"] == "=a.jpg"
    assert list(record["probabilities"]) == sorted(NAMES)
    assert record["confidence"] == pytest.approx(float(rows[0]["confidence"]), abs=1e-6)


def test_top_output_and_review(cli, photos):
    assert cli("b.jpg", "--top", "2", "--min-confidence", "1", "--output", "out.csv").stdout == ""
    [row] = csv.DictReader(io.StringIO((photos / "out.csv").read_text("utf-8")))
    assert list(row)[3:] == ["review", "predicted_2", "confidence_2", "unfamiliar"]
    assert row["review"] == "true"
    cli("b.jpg", "--top", "2", "--min-confidence", "0", "--output", "out.json")
    [record] = json.loads((photos / "out.json").read_text())
    assert (len(record["probabilities"]), record["review"]) == (2, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_table_that_names_cannot_steer(cli, trained, photos):
    write(photos, "\x1b[2J.jpg")
    ours, theirs = os.openpty()
    command = ["scenepipe", "predict", trained / MODEL, ".", "--min-confidence", "1"]
    subprocess.run(command, stdout=theirs, check=True)
    lines = os.read(ours, 9999).decode().splitlines()
    assert lines[0].split() == ["file_path", "predicted", "confidence"]
    assert lines[1].startswith("./\\x1b[2J.jpg")
    assert "%  REVIEW" in lines[1]


def test_an_unreadable_image_is_reported_and_the_rest_go_on(cli, photos):
    write(photos, "notes.txt", b"notes")
    assert "Skipped ./notes.txt" in cli(".").stderr
    write(photos, "a.jpg", b"not one")
    done = cli(".", "gone.jpg", "--format", "json", status=1)
    assert len(json.loads(done.stdout)) == 3
    assert "./a.jpg: not an image" in done.stderr
    assert "gone.jpg: cannot be read" in done.stderr


def test_heavy_libraries_stay_out(cli, trained, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")

    def imported(done):
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    heavy = {"torch", "timm", "dvc", "onnx", "matplotlib", "pandas", "scipy", "cv2"}
    assert not imported(cli("b.jpg", "--sort-into", "sorted")) & heavy
    for option, text in (("--help", "predict"), ("--version", __version__)):
        done = subprocess.run(["scenepipe", option], capture_output=True, text=True, check=True)
        assert text in done.stdout
        assert "numpy" not in imported(done)


def test_init_refuses_to_overwrite_and_checks_the_data_first(photos, tmp_path):
    write(photos, "mine.jpg")
    before = contents(tmp_path)
    for arguments, message in (
        ([photos], "not empty"),
        ([tmp_path / "new", "--data", tmp_path / "gone"], "does not exist"),
        ([photos / "new", "--data", photos], "inside the data"),
    ):
        done = subprocess.run(["scenepipe", "init", *arguments], capture_output=True, text=True)
        assert done.returncode == 1
        assert message in done.stderr
    assert contents(tmp_path) == before
