"""The examples in the docs of release 0.1.0 still run. They are read from that commit."""

import re
import shlex
import shutil
import sys
import time
from contextlib import chdir
from pathlib import Path

import pytest

from scenepipe.core.files import read_json
from scenepipe.core.params import load_params, read_yaml
from scenepipe.models.distributed import DistributedParams
from scenepipe.models.params import ModelParams
from tests.drawing import encoded, shape, write, zipped
from tests.first_release import FIXTURES, unpack
from tests.project import MODEL, Project

pytestmark = pytest.mark.slow

# Setting up is left to .ci/run and test_make.py, and several hosts to test_distributed.py.
ELSEWHERE = ("make", "pip", "pytest", "python", "source", ".venv", "NODE_RANK", "cd")


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("manual"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True) for line in lines if not line.startswith(ELSEWHERE)]


def write_images(folder):
    for path in ("photo.jpg", "a.jpg", "b.jpg", "holiday/one.jpg"):
        write(folder, path, encoded(shape("disc", path)))
    shape("square", "b").save(folder / "b.heic")
    zipped(folder / "holiday", folder / "more.zip")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, manual, shapes):
    """A project made by the manual's own `init` line."""
    folder = tmp_path_factory.mktemp("home")
    (init,) = [line for line in commands(manual / "docs/using-a-model.md") if "init" in line]
    Project(folder).run(*[shapes if word == "~/photos" else word for word in init])
    project = Project(folder / "my-classifier", model__image_size=56, model__precision="int8")
    write_images(project.root)
    project.repro()
    project.commit()
    return project


@pytest.mark.parametrize("made_by", ["0.1.0", "this release"])
def test_using_a_model(made_by, manual, trained, tmp_path):
    old = made_by == "0.1.0"
    shutil.copy(FIXTURES / "frozen/model.onnx" if old else trained / MODEL, tmp_path)
    write_images(tmp_path)
    here, page = Project(tmp_path), manual / "docs/using-a-model.md"
    printed = [here.run(*line) for line in commands(page) if "model.onnx" in line]
    assert len(printed) == 3
    assert "file_path,predicted,confidence," in printed[0]
    assert printed[0].count(".jpg,disc,") == 3
    (row,) = here.table("labels.csv")
    assert row["predicted"] == "disc"
    assert (row["review"].lower() == "true") == (float(row["confidence"]) < 0.9)
    assert (tmp_path / "photo-heatmap.png").exists()

    api, runtime_alone = blocks(page, "python")
    assert re.search(r"^disc [01]\.\d+ \{", here.run(sys.executable, "-c", api), re.M)
    answers = here.run(sys.executable, "-c", runtime_alone, "model.onnx", "a.jpg", "b.jpg")
    assert "a.jpg disc\nb.jpg disc\n" in answers


def wait_for_queue(project):
    for _ in range(300):
        status = project.run("dvc", "queue", "status")
        if not re.search("Queued|Running", status):
            break
        time.sleep(2)
    assert status.count("Success") == 2, status


def test_the_readme_and_the_experiments(manual, trained, tmp_path):
    stand_ins = {"/path/to/a/folder": tmp_path / "remote", "ANOTHER": "HEAD"}
    lines = commands(manual / "README.md") + commands(manual / "docs/experiments.md")
    assert len(lines) == 22
    for line in lines:
        printed = trained.run(*[stand_ins.get(word, word) for word in line])
        if "--temp" in line:
            name = re.search(r"Ran experiment\(s\): (\S+)", printed)[1]
            stand_ins |= {"NAME": name, "NAME-OF-ONE-EXPERIMENT": name}
        if line == ["dvc", "queue", "start"]:
            wait_for_queue(trained)
    assert len(trained.table("reports/history.csv")) == 5
    assert trained.card["train"]["seed"] == 1
    assert read_json(trained / "reports/metrics.json")["test"]["accuracy"] > 0.5
    assert any((tmp_path / "remote").iterdir())


def test_the_settings_for_other_models_and_hosts_are_accepted(manual, project):
    """Their training is in test_training.py, on backbones that take less time."""
    training = manual / "docs/training.md"
    lines = re.findall(r"`(dvc exp run -S .*?)`", training.read_text("utf-8"))
    lines = [
        *map(shlex.split, lines),
        *commands(training),
        *commands(manual / "docs/benchmarks.md"),
    ]
    lines = [line for line in lines if "-S" in line]
    assert len(lines) == 6
    for line in lines:
        project.run("git", "checkout", "params.yaml")
        project.run(*line, "sample")  # Only this quick stage runs.
        assert project.run("git", "diff", "params.yaml")
        with chdir(project.root):
            load_params(Path(), "model", ModelParams)
            load_params(Path(), "distributed", DistributedParams)

    (project / "hosts.yaml").write_text(*blocks(training, "yaml"))
    hosts = read_yaml(project / "hosts.yaml")["distributed"]
    assert DistributedParams.model_validate(hosts).hosts == 2


def test_the_corrections(manual, project, photos):
    for number in (12, 40, 77, *range(5)):
        for name in ("sea", "glacier", "mountain"):
            write(photos, f"train/{name}/{number}.jpg")
    (project / "corrections.csv").write_text(*blocks(manual / "docs/report.md", "csv"))
    placed = project.split()
    assert placed["train/sea/12.jpg"]["class_name"] == "glacier"
    assert placed["train/sea/40.jpg"]["split"] == "excluded"
    assert placed["train/sea/77.jpg"]["class_name"] == "mountain"
