import os
import signal
import sys

import psutil
import pytest

from tests.project import PREPARE, RESNET, WEIGHTS, Project

STATE = "data/.resume/state.safetensors"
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
    assert not (project / STATE).parent.exists()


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


def test_other_params_data_or_code_and_a_damaged_state_start_again(tmp_path, shapes):
    project = Project(tmp_path / "project", shapes, train__epochs=40).stages(*PREPARE)
    interrupt(project, TRAIN, kill)
    state = (project / STATE).read_bytes()

    def resumes(data=state):
        (project / STATE).parent.mkdir(exist_ok=True)
        (project / STATE).write_bytes(data)
        with project.start(*TRAIN) as process:
            lines = (line for line in process.stdout if line.startswith(("Resuming", "Epoch")))
            first = next(lines)
            kill(process)
        return first.startswith("Resuming")

    assert not resumes(state[:-100])
    project.set(train__seed=1)
    assert not resumes()
    project.set(train__seed=0, split__seed=1)
    project.stages(*PREPARE)
    assert not resumes()
    project.set(split__seed=0)
    project.stages(*PREPARE)
    assert resumes()
    with (project / "scenepipe/training/augment.py").open("a") as file:
        file.write("# edited\n")
    assert not resumes()
