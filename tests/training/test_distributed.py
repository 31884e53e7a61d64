import os
import shutil
import subprocess
import sys

import pytest

from tests.drawing import contents
from tests.project import PREPARE, RESNET, WEIGHTS, Project

pytestmark = pytest.mark.slow

LOSS_TOLERANCE = 0.001
# 45 images in batches of 11 end in a batch of one, which leaves a rank empty. Dropout and
# augmentation draw other random numbers on other ranks, so they are off.
SETTINGS = {"train__batch_size": 11, "train__epochs": 3, "train__dropout": 0}
FINE_TUNE = {"model__name": RESNET, "model__frozen": False}
FINE_TUNE |= {f"train__augment__{part}": False for part in ("flip", "crop", "colour", "mixup")}


def inputs(project):
    return {path.name: data for path, data in contents(project / "data/03_model_input").items()}


def assert_same_training(project, alone):
    assert inputs(project) == inputs(alone)
    histories = (p.table("reports/history.csv") for p in (project, alone))
    for row, expected in zip(*histories, strict=True):
        assert (row["train_pictures"], row["validation_pictures"]) == ("45", "12")
        for loss in ("train_loss", "validation_loss"):
            assert float(row[loss]) == pytest.approx(float(expected[loss]), abs=LOSS_TOLERANCE)


@pytest.mark.parametrize("params", [{}, FINE_TUNE])
def test_two_ranks_match_one_process(tmp_path, shapes, params):
    alone = Project(tmp_path / "one", shapes, **SETTINGS, **params).stages(*PREPARE, "train")
    project = Project(tmp_path / "two", shapes, **SETTINGS, **params, distributed__processes=2)
    output = project.run("dvc", "repro", "train", SCENEPIPE_CACHE=str(tmp_path / "empty"))
    assert output.count("Processes: 2.") == 2
    assert_same_training(project, alone)


@pytest.fixture
def hosts():
    """Two network namespaces with a link between them, and no other network."""
    names = [f"scenepipe-{os.getpid()}-{number}" for number in (1, 2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        pytest.skip("needs the right to make network namespaces")
    commands = [
        f"netns add {names[1]}",
        f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}",
    ]
    for number, name in enumerate(names, 1):
        commands += [f"-n {name} address add 10.77.0.{number}/24 dev wire"]
        commands += [f"-n {name} link set {link} up" for link in ("wire", "lo")]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield names
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")
def test_two_hosts_without_a_shared_disk(tmp_path, shapes, hosts):
    alone = Project(tmp_path / "one", shapes, **SETTINGS).stages(*PREPARE, "train")
    cluster = {"distributed__hosts": 2, "distributed__address": "10.77.0.1"}
    projects = [Project(tmp_path / name, shapes, **SETTINGS, **cluster) for name in hosts]
    processes = [
        project.start(
            *("timeout", "300", "ip", "netns", "exec", name, "dvc", "repro", "--force", "train"),
            NODE_RANK=str(rank),
            GLOO_SOCKET_IFNAME="wire",
            SCENEPIPE_CACHE=str(project / "cache"),
        )
        for rank, (name, project) in enumerate(zip(hosts, projects, strict=True))
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert_same_training(projects[0], alone)
    assert projects[0].bytes(WEIGHTS) == projects[1].bytes(WEIGHTS)
