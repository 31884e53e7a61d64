import os
import shutil
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.project.intel import download
from tests.drawing import contents, zipped
from tests.project import ROOT, Project
from tests.projects.test_dvc_sources import first_stage_only


@pytest.fixture(scope="module")
def server(tmp_path_factory, shapes):
    archive = zipped(shapes, tmp_path_factory.mktemp("served") / "intel.zip").read_bytes()
    flipped = archive[:5000] + bytes([archive[5000] ^ 255]) + archive[5001:]
    bodies = {"/zip": archive, "/cut": archive[:9000], "/flipped": flipped, "/login": b"<html>"}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(
                302 if self.path == "/start" else 200 if self.path in bodies else 403
            )
            self.send_header("Location", "/zip")
            self.end_headers()
            self.wfile.write(bodies.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("path", ["/cut", "/flipped", "/login", "/forbidden"])
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(server, tmp_path, path):
    with pytest.raises(ScenepipeError, match=r"save it as .*intel\.zip"):
        download(server + path, tmp_path / "intel.zip")
    assert contents(tmp_path) == {}


def test_an_archive_that_is_there_is_used_and_a_broken_one_is_left_alone(server, tmp_path):
    target = tmp_path / "intel.zip"
    download(f"{server}/start", target)
    download(f"{server}/forbidden", target)
    target.write_bytes(b"half")
    with pytest.raises(ScenepipeError, match="not a whole zip"):
        download(f"{server}/start", target)
    assert target.read_bytes() == b"half"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_intel(server, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(ROOT / "Makefile", project.root)
    venv = os.path.dirname(os.path.dirname(sys.executable))
    make = ("make", "intel", f"VENV={venv}", f"--assume-old={venv}/.installed")
    assert "save it as" in project.run(*make, f"INTEL_URL={server}/login", fails=True)
    assert not (project / "reports").exists()

    project.set(model__name="simple_cnn", model__image_size=16, train__epochs=1)
    project.run(*make, f"INTEL_URL={server}/start")
    assert "data/01_raw/intel-versioned.zip.dvc" in project.run("git", "ls-files")
    assert project.metrics["data"]["kind"] == "real"
    assert project.metrics["test"]["images"] == 21


@pytest.mark.slow
def test_an_edit_to_the_download_outlives_an_experiment(server, tmp_path):
    project = Project(tmp_path / "project")
    original, copy = "data/01_raw/intel.zip", "data/01_raw/intel-versioned.zip"
    download(f"{server}/zip", project / original)
    project.run("dvc", "add", original)  # As release 0.1.0 did.
    fetch = (sys.executable, "-m", "scenepipe.project.intel", f"{server}/zip", original, copy)
    project.run(*fetch)
    first_stage_only(project).run("dvc", "exp", "run", "--name", "before")

    with zipfile.ZipFile(project / original, "a") as archive:
        archive.writestr("notes.txt", "mine")
    edited = project.bytes(original)
    project.run("dvc", "exp", "apply", "before")
    project.run("dvc", "exp", "run")
    assert project.bytes(original) == edited != project.bytes(copy)
    project.run(*fetch)
    assert project.bytes(copy) == edited
