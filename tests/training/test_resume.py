import os
import signal
import sys

import psutil
import pytest

from tests.project import RESNET, WEIGHTS, Project

TRAIN = (sys.executable, "-m", "stages.train")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs signals and prlimit"),
]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, shapes):
    """Fine-tuning with every augmentation, which has the most state to restore."""
    project = Project(tmp_path_factory.mktemp("resume") / "project", shapes, model__name=RESNET)
    project.set(model__frozen=False, train__epochs=12, train__dropout=0.2)
    project.repro("featurize")
    project.alone("train")
    return project, project.bytes(WEIGHTS)


def interrupt(project, command, fault):
    (project / WEIGHTS).unlink(missing_ok=True)
    with project.start(*command) as process:
        next(line for line in process.stdout if line.startswith("Epoch  2/"))
        fault(process)
        output = process.communicate()[0]
    assert process.returncode
    assert "Traceback" not in output
    assert not (project / WEIGHTS).exists()
    return output


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)


def test_dvc_repro_goes_on_after_kill_9(unbroken):
    project, weights = unbroken
    repro = ("dvc", "repro", "train")
    interrupt(project, repro, kill)
    assert "Resuming after epoch" in project.run(*repro)
    assert project.bytes(WEIGHTS) == weights
    assert [int(row["epoch"]) for row in project.table("reports/history.csv")] == list(range(1, 13))
    assert not (project / "data/.resume").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), "Interrupted"),
        (
            lambda process: psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (9999, 9999)),
            "Free some disk",
        ),
    ],
)
def test_ctrl_c_and_a_full_disk_lose_no_finished_epoch(unbroken, fault, message):
    project, weights = unbroken
    assert message in interrupt(project, TRAIN, fault)
    assert "Resuming after epoch" in project.alone("train")
    assert project.bytes(WEIGHTS) == weights
