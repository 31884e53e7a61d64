"""Fixtures: one model with awkward class names, and the command line that runs it."""

import subprocess
from functools import cache

import pytest

from tests.drawing import encoded, shape, write, write_shapes
from tests.project import FINISH, MODEL, PREPARE, Project

NAMES = ["NA", "None", "001", "1", "a,b", "forêt", "=1+1", "confidence"]
SHAPE_OF = dict(zip(NAMES, ["disc", "square", "triangle"] * 3, strict=False))


@cache
def _trained(root):
    """Once for all the modules that use the fixture."""
    photos = write_shapes(root / "photos", SHAPE_OF, train=6, test=2, unlabelled=2)
    write(photos, "=broken.jpg", b"")
    return Project(root / "project", photos).stages(*PREPARE, *FINISH)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return _trained(tmp_path_factory.getbasetemp() / "awkward_model")


@pytest.fixture
def cli(trained, photos, monkeypatch):
    """Runs in a folder of images, outside any project."""
    for name in ("=a.jpg", "b.jpg", "deep/c.jpg"):
        write(photos, name, encoded(shape("disc", name)))
    monkeypatch.chdir(photos)

    def run(*arguments, status=0, command="predict", model=trained / MODEL):
        line = ["scenepipe", command, model, *arguments]
        done = subprocess.run(line, capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
