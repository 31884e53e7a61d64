"""The default model on real photos. INTEL_SUBSET names a zip of 900 + 300 + 60 Intel photos."""

import os
import random
import zipfile

import pytest

from tests.project import FINISH, PREPARE, Project

SUBSET = os.environ.get("INTEL_SUBSET")
DEFAULTS = {"model__image_size": "auto", "model__precision": "auto", "model__features": "auto"}
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SUBSET, reason="INTEL_SUBSET is not set")]


def test_accuracy(tmp_path):
    project = Project(tmp_path / "project", data__source=SUBSET, **DEFAULTS)
    project.stages(*PREPARE, *FINISH)
    print(project.metrics["test"])
    assert project.metrics["test"]["images"] == 300
    assert project.metrics["test"]["accuracy"] >= 0.88
    assert len(project.table("data/05_model_output/predictions.csv")) == 60


@pytest.mark.parametrize("seed", range(3))
def test_the_audit_finds_changed_labels(tmp_path, seed):
    chance, changed = random.Random(seed), set()
    with zipfile.ZipFile(SUBSET) as source, zipfile.ZipFile(tmp_path / "noisy.zip", "w") as noisy:
        names = sorted(n for n in source.namelist() if "seg_train" in n and n.endswith(".jpg"))
        classes, chosen = {name.split("/")[-2] for name in names}, chance.sample(names, 45)
        for name in names:
            label, file_name = name.split("/")[-2:]
            if name in chosen:
                label = chance.choice(sorted(classes - {label}))
                changed.add(f"train/{label}/{file_name}")
            noisy.writestr(f"train/{label}/{file_name}", source.read(name))
        for name in source.namelist():
            if "seg_test" in name:
                noisy.writestr(name, source.read(name))
    project = Project(tmp_path / "project", tmp_path / "noisy.zip", model__image_size=112)
    issues = project.stages(*PREPARE, "audit").table("data/06_reporting/label_issues.csv")
    found = changed & {row["file_path"] for row in issues[:90]}
    print(f"{len(found)} of 45 changed labels are among the 90 most suspect")
    assert len(found) >= 0.9 * 45
