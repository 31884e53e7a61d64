"""`scenepipe.fit` and `scenepipe.evaluate`."""

import gc
import inspect
import json
import os
import random
import re
import signal
import sys
import tempfile
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch

import scenepipe
import scenepipe.api
from scenepipe import ScenepipeError
from scenepipe.project.pipeline import STAGES
from tests.drawing import SHAPES, blotches, encoded, shape, write
from tests.project import DINO, RESNET, ROOT, Project, files

pytestmark = pytest.mark.slow

SMALL = {
    "model.name": RESNET,
    "model.image_size": np.int64(64),
    "model.precision": "fp32",
    "model.features": "last",
    "cross_validate.folds": 0,
    "train.epochs": 3,
    "device": "cpu",
}
OUTPUTS = [f"data/05_model_output/{name}predictions.csv" for name in ("", "test_", "validation_")]


@pytest.fixture(scope="module", autouse=True)
def _own_temporary_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
        yield


def drawn(folder, count):
    rows = [
        (f"{number % 2}/{kind}{number}.jpg", kind) for number in range(count) for kind in SHAPES
    ]
    for name, kind in rows:
        write(folder, name, encoded(shape(kind, (folder.name[:4], name)), quality=92))
    return pd.DataFrame([(folder / name, kind) for name, kind in rows], columns=["path", "label"])


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    frame = drawn(tmp_path_factory.mktemp("frame"), 24)
    frame.loc[:2, "label"] = None
    return frame


@pytest.fixture(scope="module")
def run(frame):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # No git.
        return scenepipe.fit(frame, params=SMALL)


def test_the_result(run, frame):
    table = run.predictions.merge(frame, on="path", suffixes=("", "_given"))
    assert len(table) == len(run.predictions)
    assert table.label.fillna("").tolist() == table.label_given.fillna("").tolist()
    assert set(table.split[table.label.isna()]) == {"unlabelled"}
    test = table[table.split == "test"]
    assert run.metrics["test"]["accuracy"] == pytest.approx((test.label == test.predicted).mean())
    assert [each.predicted for each in run.classifier.predict(test)] == test.predicted.tolist()
    assert run.report.is_file()
    assert re.search(r"(?s)accuracy.*test.*<img src=\"data:image/png", run._repr_html_())


@pytest.mark.parametrize("kind", ["single-label", "multi-label", "grouped"])
def test_dvc_repro_gives_the_same_bytes(frame, tmp_path, kind):
    if kind == "multi-label":
        red = {"disc": ["disc", "red"], "square": ["square"], "triangle": []}
        frame = frame.assign(label=frame.label.map(red))
    elif kind == "grouped":
        frame = frame.assign(group=frame.index // 3)
    run = scenepipe.fit(frame, tmp_path / "project", SMALL)
    project = Project(tmp_path / "project")
    outputs = project.bytes(*OUTPUTS, "data/04_model/weights.safetensors")
    assert set(project.run("git", "status", "--short").split()) == {"??", "reports/"}

    project.run("dvc", "repro", "evaluate", "predict", SCENEPIPE_CACHE=str(tmp_path / "empty"))
    assert project.bytes(*OUTPUTS, "data/04_model/weights.safetensors") == outputs
    assert project.metrics == run.metrics
    if kind == "multi-label":
        assert ["disc", "red"] in run.predictions.label.tolist()
    elif kind == "grouped":
        assert run.predictions.merge(frame, on="path").groupby("group").split.nunique().max() == 1


def state():
    return {
        "folder": (Path.cwd(), os.listdir()),
        "seeds": (random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()),
        "torch": (torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()),
        "cudnn": (torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32),
        "process": (cv2.getNumThreads(), gc.get_threshold(), gc.get_freeze_count()),
        "streams": (sys.stdout, sys.stderr, signal.getsignal(signal.SIGINT), dict(os.environ)),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
    }


@pytest.fixture
def odd_caller(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    threads, handler = torch.get_num_threads(), signal.signal(2, signal.default_int_handler)
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    cv2.setNumThreads(3)
    with torch.no_grad():
        yield
    torch.set_default_dtype(torch.float32)
    torch.set_num_threads(threads)
    signal.signal(2, handler)


@pytest.mark.usefixtures("odd_caller")
def test_the_caller_neither_changes_the_result_nor_is_changed(run, frame, monkeypatch):
    before, folders = state(), os.listdir(tempfile.gettempdir())
    with monkeypatch.context() as patch:
        patch.setitem(STAGES, "evaluate", lambda root: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            scenepipe.fit(frame, params=SMALL)
    assert state() == before
    assert os.listdir(tempfile.gettempdir()) == folders

    again = scenepipe.fit(frame, params=SMALL)
    assert state() == before
    assert again.predictions.equals(run.predictions)
    assert again.report != run.report


def test_an_interrupt_waits_for_an_import_to_end(tmp_path):
    write(tmp_path, "slow.py", b"import signal; signal.raise_signal(2); loaded = True")
    script = """if True:
        import signal, time
        from scenepipe.core.interrupts import interrupting_between_imports
        signal.signal(2, signal.default_int_handler)
        try:
            with interrupting_between_imports():
                import slow
                for _ in range(6000):
                    time.sleep(0.01)
        except KeyboardInterrupt:
            print(slow.loaded)
    """
    assert Project(tmp_path).run(sys.executable, "-c", script) == "True\n"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"train.epoch": 5}, r"Did you mean train\.epochs"),
        ({"train": {"epochs": 5}}, "is a section"),
        ({"train.epochs": -1}, r"train\.epochs is -1"),
        ({"distributed.processes": 2}, "dvc repro"),
        ({"data.source": "x"}, "first argument"),
    ],
)
def test_wrong_params_stop_it_before_a_project_is_made(frame, tmp_path, params, message):
    with pytest.raises(ScenepipeError, match=message):
        scenepipe.fit(frame, tmp_path / "project", params)
    assert not (tmp_path / "project").exists()


def test_an_existing_project_keeps_its_settings_or_is_refused(frame, shapes, tmp_path):
    project = Project(tmp_path / "project", shapes, split__seed=7)
    before = files(project.root)
    with pytest.raises(ScenepipeError, match="Choose another folder"):
        scenepipe.fit(frame, project.root, SMALL)
    with pytest.raises(ScenepipeError, match="no table"):
        scenepipe.fit(shapes, project.root, {"data.label_column": "absent"})
    assert files(project.root) == before

    (project / "corrections.csv").write_text("file_path,label\ntest/disc/disc0.jpg,square\n")
    table = scenepipe.fit(shapes, project.root, SMALL).predictions.set_index("path")
    assert table.label[str(shapes / "test/disc/disc0.jpg")] == "square"
    assert "  seed: 7 " in (project / "params.yaml").read_text()

    write(project.root, "stages/train.py", b"print('mine')")
    with pytest.raises(ScenepipeError, match=r"edits in stages/train\.py"):
        scenepipe.fit(shapes, project.root)


def test_a_new_projects_custom_py_is_used_and_shows_its_own_traceback(frame, tmp_path):
    write(tmp_path, "project/custom.py", b"def loss(logits, targets):\n    return 1 / 0\n")
    with pytest.raises(ScenepipeError, match=r'custom\.py", line 2, in loss'):
        scenepipe.fit(frame, tmp_path / "project", SMALL)

    write(tmp_path, "project/custom.py", b"from mine import loss\n")
    write(tmp_path, "project/mine.py", b"def loss(logits, targets):\n    return 1 / 0\n")
    with pytest.raises(ScenepipeError, match=r'mine\.py", line 2, in loss'):
        scenepipe.fit(frame, tmp_path / "project", SMALL)
    assert "mine" not in sys.modules


def test_evaluate_gives_the_commands_json_and_leaves_out_training_images(
    run, frame, tmp_path, capsys
):
    new = drawn(tmp_path / "new", 4)
    training = frame[~frame.path.isin(run.predictions.path)]
    scores = scenepipe.evaluate(run.classifier, pd.concat([new, training]))
    assert (scores["images"], scores["seen_in_training"]) == (len(new), len(training))
    with pytest.raises(ScenepipeError, match="no image left"):
        scenepipe.evaluate(run.classifier, training)

    new.to_csv(tmp_path / "new/labels.csv", index=False)
    command = ("scenepipe", "evaluate", run.classifier.path, "new", "--json")
    with Project(tmp_path).start(*command) as process:
        printed = process.communicate()[0]
    assert json.loads(printed[printed.index("{") :]) == scenepipe.evaluate(
        run.classifier.path, tmp_path / "new"
    )

    alone = scenepipe.Classifier(run.classifier.path.read_bytes())
    renamed = training.rename(columns={"label": "kind"})
    assert scenepipe.evaluate(alone, renamed, label_column="kind")["seen_in_training"] is None
    assert "Could not check for training images" in capsys.readouterr().out


def test_the_anomaly_recipe_finds_what_is_unlike_the_good_images(frame, tmp_path):
    """The model was trained on other images, as in the recipe."""
    run = scenepipe.fit(frame, params=SMALL | {"model.name": DINO, "model.image_size": 56})
    for number in range(120):
        image = blotches(number, (120, 90), 110, 150)
        write(tmp_path, f"{'good' if number < 100 else 'new'}/{number}.jpg", encoded(image))
    for number in range(10):
        write(tmp_path, f"new/defect{number}.jpg", encoded(shape("triangle", number)))
    recipe = ROOT / "examples/anomaly_detection.py", run.classifier.path, "good", "new"
    flagged = Project(tmp_path).run(sys.executable, *recipe).splitlines()
    assert sum("defect" in line for line in flagged) == 10
    assert len(flagged) <= 14


def test_a_table_outside_the_source_is_found_from_the_working_folder(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("mine.csv", index=False)
    run = scenepipe.fit(frame.path[0].parents[1], params=SMALL | {"data.labels": "mine.csv"})
    assert set(run.predictions.label.dropna()) == set(SHAPES)


def test_a_notebook_can_show_the_signatures():
    assert "predictions" in inspect.signature(scenepipe.api.Run).parameters
    assert "minutes" in inspect.signature(scenepipe.fit).parameters


def test_the_names_load_neither_torch_nor_pandas_and_only_turn_off_telemetry(tmp_path):
    script = """if True:
        import os, sys
        os.environ.clear()
        from scenepipe import *
        print({"torch", "pandas"} & set(sys.modules), *os.environ)
    """
    assert Project(tmp_path).run(sys.executable, "-c", script) == "set() ORT_DISABLE_TELEMETRY\n"
