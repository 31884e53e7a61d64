"""The pipeline under real DVC. Each test starts from the same committed, finished run."""

import json
import re
import shutil
import time

import pytest

from tests.drawing import contents, encoded, shape, write, write_shapes, zipped
from tests.project import FINISH, MODEL, PREPARE, WEIGHTS, Project

pytestmark = pytest.mark.slow

RESULTS = (WEIGHTS, MODEL, "reports/metrics.json", "data/05_model_output/predictions.csv")
EDIT_METRICS = """
    from pathlib import Path
    metrics = Path("reports/metrics.json")
    metrics.write_text(metrics.read_text().replace('"real"', '"edited in the queue"'))
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("dvc")
    project = Project(root / "project", write_shapes(root / "photos"))
    assert sorted(project.repro()) == sorted([*PREPARE, *FINISH])
    project.commit()
    return project


@pytest.fixture
def project(finished):
    photos = finished.root.parent / "photos"
    images = contents(photos)
    start = finished.run("git", "rev-parse", "HEAD").strip()
    yield finished
    shutil.rmtree(photos)
    for path, data in images.items():
        write(photos, path, data)
    finished.run("git", "reset", "--hard", start)
    finished.run("dvc", "checkout", "--force")


def test_a_second_run_does_nothing_and_git_holds_no_image(project):
    assert project.repro() == []
    assert project.run("git", "status", "--porcelain") == ""
    assert re.findall(r"^data/.*", project.run("git", "ls-files"), re.M) == [
        "data/labels/.gitignore"
    ]


def test_epochs_rerun_train_onwards_and_going_back_comes_from_the_run_cache(project):
    before = project.bytes(*RESULTS)
    project.set(train__epochs=3)
    assert project.repro() == [stage for stage in FINISH if stage != "audit"]
    assert len(project.table("reports/history.csv")) == 3

    assert json.loads(project.run("dvc", "metrics", "diff", "--json"))
    project.run("dvc", "plots", "diff")
    assert "workspace" in (project / "dvc_plots/index.html").read_text()

    project.set(train__epochs=10)
    assert project.repro() == []
    assert project.bytes(*RESULTS) == before


def test_plots_carry_curves_counts_and_f1(project):
    plots = json.loads(project.run("dvc", "plots", "show", "--json"))
    assert not plots.get("errors")
    values = {name: spec[0]["content"]["data"]["values"] for name, spec in plots["data"].items()}
    assert len(values["Loss"]) == len(values["Accuracy"]) == 20
    assert sum(int(row["count"]) for row in values["reports/confusion.csv"]) == 21
    assert len(values["reports/per_class.csv"]) == 3
    assert len(values) == 7


def test_a_new_pin_reruns_everything_and_a_port_or_a_foreign_section_nothing(project):
    project.set(distributed__port=29501)
    with (project / "params.yaml").open("a") as file:
        file.write("my_stage:\n  limit: 3\n")
    assert json.loads(project.run("dvc", "status", "--json")) == {}
    with (project / "requirements.txt").open("a") as file:
        file.write("zarr==3.0\n")
    assert set(json.loads(project.run("dvc", "status", "--json"))) == {*PREPARE, *FINISH}


def test_a_changed_image_is_noticed_and_a_new_unlabelled_one_does_not_retrain(project):
    photos = project.root.parent / "photos"
    write(photos, "unlabelled/new.jpg", encoded(shape("disc", "new")))
    assert project.repro("train", "predict") == [*PREPARE, "predict"]
    assert len(project.table("data/05_model_output/predictions.csv")) == 16
    write(photos, "train/disc/disc0.jpg", encoded(shape("disc", "changed")))
    assert project.repro("train") == [*PREPARE, "train"]


def test_a_fresh_clone_gives_the_same_bytes_and_pulls_them(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    project.run("dvc", "push")
    project.run("git", "clone", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "repro", "predict", "export", SCENEPIPE_CACHE=str(tmp_path / "empty"))
    assert clone.bytes(*RESULTS) == project.bytes(*RESULTS)

    project.run("git", "clone", ".", tmp_path / "pulled")
    pulled = Project(tmp_path / "pulled")
    pulled.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    pulled.run("dvc", "pull")
    assert pulled.bytes(*RESULTS) == project.bytes(*RESULTS)
    assert pulled.repro() == []


def test_experiments_run_in_place_in_a_copy_and_queued_and_no_image_is_lost(project):
    """Images lie in each place where DVC could delete them."""
    archive = zipped(project.root.parent / "photos", project / "data/01_raw/mine.zip")
    mine = ["data/01_raw/dropped/a.jpg", "holiday/IM0001", "top.JPG"]
    mine += [f"data/{layer}/mine.jpg" for layer in ("02_intermediate", "04_model", "06_reporting")]
    for path in mine:
        write(project.root, path)
    kept = project.bytes(archive, *mine)
    project.run("dvc", "add", "data/01_raw/mine.zip")
    project.commit()

    run = ("dvc", "exp", "run", "-S", "data.source=data/01_raw/mine.zip", "-S")
    project.run(*run, "train.epochs=5", "--name", "here")
    assert len(project.table("reports/history.csv")) == 5
    project.run(*run, "train.learning_rate=0.000001", "--name", "copied", "--temp")
    # A queued experiment runs the code as it was when it was queued.
    script = project / "stages/evaluate.py"
    original = script.read_text()
    script.write_text(original + EDIT_METRICS)
    project.run(*run, "train.epochs=5", "--name", "queued", "--queue")
    script.write_text(original)
    project.run("dvc", "queue", "start")
    for _ in range(300):
        if re.search("Success|Failed", project.run("dvc", "queue", "status")):
            break
        time.sleep(2)

    shown = project.run("dvc", "exp", "show", "--csv")
    for text in ("here", "copied", "queued", "1e-06", "edited in the queue", "test.accuracy"):
        assert text in shown
    verdict = json.loads(project.run("scenepipe", "compare", "copied", "here", "--json"))
    assert verdict["params"]["train.learning_rate"] == [1e-06, "auto"]
    assert verdict["accuracy"][1] == pytest.approx(project.metrics["test"]["accuracy"], abs=1e-6)
    assert "train.epochs: 10 -> 5" in project.run("scenepipe", "compare", "HEAD", "workspace")
    assert "not an experiment" in project.run("scenepipe", "compare", "HEAD", "nope", fails=True)

    write(project.root, "data/01_raw/dropped/later.jpg")
    project.run("dvc", "exp", "apply", "copied")
    assert project.bytes(archive, *mine) == kept
    assert (project / "data/01_raw/dropped/later.jpg").exists()
    assert not re.search(r"(?i)\.jpg|holiday", project.run("git", "log", "--all", "--name-only"))


def test_a_users_zip_saved_as_the_sample_is_not_overwritten(tmp_path, shapes):
    project = Project(tmp_path / "project")
    mine = zipped(shapes, project / "data/sample.zip").read_bytes()
    assert "is not the synthetic sample" in project.run("dvc", "repro", "sample", fails=True)
    assert (project / "data/sample.zip").read_bytes() == mine
