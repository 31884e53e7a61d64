"""Earlier releases, from this repository's history."""

import io
import os
import subprocess
import sys
import zipfile

import pytest

from tests.project import ROOT, Project

COMMITS = {"0.1.0": "374ccde", "0.2.0": "78b2efd"}
FIXTURES = ROOT / "tests/fixtures/first_release"


def unpack(folder, release="0.1.0"):
    commit = COMMITS[release]
    done = subprocess.run(["git", "archive", "--format=zip", commit], cwd=ROOT, capture_output=True)
    if done.returncode:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs a clone whose history has commit {commit}")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)
    return folder


def old_project(folder, source, release):
    """Made by that release's own `init`."""
    code = Project(unpack(folder / "release", release))
    code.run(sys.executable, "-m", "scenepipe", "init", folder / "project", "--data", source)
    return Project(folder / "project")
