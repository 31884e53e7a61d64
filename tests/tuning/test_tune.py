"""Searches in real projects. The trials are given, so that no test depends on a clock."""

import os
import re
import signal
import sys
from dataclasses import replace

import pytest

import scenepipe
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import read_yaml
from scenepipe.project.tuning.candidates import Planner
from scenepipe.project.tuning.runners import DvcRunner
from scenepipe.project.tuning.search import tune
from tests.project import MODEL, Project

pytestmark = pytest.mark.slow

WEAK = {"model.name": "simple_cnn", "model.image_size": 24, "train.epochs": 1}
ENDLESS = 10**6


@pytest.fixture
def plan(monkeypatch):
    """Each step is the changes that make the next trial, or a function that gives them."""
    steps = []

    def next_step(planner, ranked, left):
        if not steps:
            return None
        step = steps.pop(0)
        return replace(planner.start, **(step() if callable(step) else step))

    monkeypatch.setattr(Planner, "next", next_step)
    return steps


def test_a_search_keeps_the_winner_and_the_users_work_and_goes_on(tmp_path, shapes, plan, capsys):
    project = Project(tmp_path / "project", shapes, **WEAK)
    (project / "notes.txt").write_text("staged")
    project.run("git", "add", "notes.txt")
    (project / "notes.txt").write_text("edited since")
    branch = project.run("git", "symbolic-ref", "HEAD")

    plan += [{"epochs": 25}, {"names": ["no_such_model"]}]
    assert tune(DvcRunner(project.root), 60, resume=True)
    output = capsys.readouterr().out
    assert "It failed: model.name no_such_model is neither" in output
    assert re.search(r"\* tune-\w+-2 won", output)
    assert re.findall(r"test accuracy is ([\d.]+%)", output, re.I) == [
        f"{project.metrics['test']['accuracy']:.2%}"
    ]
    [model] = project.bytes(MODEL)

    def press_ctrl_c_while_it_trains():
        """The stage sends the signal to this process, as a terminal would."""
        script = project / "stages/train.py"
        endless = f"if '{ENDLESS}' in open('params.yaml').read()"
        send = f"os.kill({os.getpid()}, {int(signal.SIGINT)})"
        kept = script.read_text()
        script.write_text(f"import os\n{endless}: {send}\n{kept}")
        restore = DvcRunner.restore

        def without_the_signal(runner, name):
            script.write_text(kept)
            restore(runner, name)

        patches.setattr(DvcRunner, "restore", without_the_signal)
        return {"epochs": ENDLESS}

    plan.append(press_ctrl_c_while_it_trains)
    with pytest.MonkeyPatch.context() as patches:
        assert not tune(DvcRunner(project.root), 60, resume=True)
    assert "Going on after 2 trials" in capsys.readouterr().out

    assert read_yaml(project / "params.yaml")["train"]["epochs"] == "25"
    assert project.bytes(MODEL) == [model]
    assert project.repro() == []
    assert len(re.findall(r"tune-\w+-\d", project.run("scenepipe", "compare"))) == 2
    assert project.run("git", "symbolic-ref", "HEAD") == branch
    assert project.run("git", "show", ":notes.txt") == "staged"
    assert (project / "notes.txt").read_text() == "edited since"


def test_fit_returns_the_winner_and_not_the_last_trial(shapes, plan, capsys):
    plan.append({"epochs": 1})
    params = WEAK | {"train.epochs": 25, "cross_validate.folds": 0, "device": "cpu"}
    run = scenepipe.fit(shapes, params=params, minutes=60)
    assert re.search(r"\* tune-\w+-1 stays", capsys.readouterr().out)
    assert run.classifier.card["train"]["epochs"] == 25
    assert run.metrics["test"]["accuracy"] > 0.6


def test_a_run_that_cannot_finish_is_stopped(tmp_path, shapes):
    project = Project(tmp_path / "project", shapes, **WEAK | {"train.epochs": ENDLESS})
    params = project.bytes("params.yaml")
    command = sys.executable, "-m", "scenepipe", "tune", "--minutes", 0.15
    assert "0.15 minutes are too few" in project.run(*command, fails=True)
    assert project.bytes("params.yaml") == params
    assert project.run("git", "symbolic-ref", "HEAD").startswith("refs/heads/")


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), float("inf"), "ten"])
def test_minutes_must_be_a_time(shapes, minutes):
    with pytest.raises(ScenepipeError, match="minutes must be over 0"):
        scenepipe.fit(shapes, minutes=minutes)
