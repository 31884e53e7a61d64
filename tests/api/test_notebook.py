"""The example notebook, in a real kernel, from the installed package."""

import sys

import nbformat
import pytest
from nbclient import NotebookClient

from scenepipe.project.release import WHEEL
from tests.project import ROOT

pytestmark = pytest.mark.slow


def test_the_notebook_trains_shows_its_result_and_scores(project, tmp_path, monkeypatch):
    install = ("install", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path / "site")
    project.run(sys.executable, "-m", "pip", *install, WHEEL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    for name in ("TMPDIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell("scenepipe.__file__"))

    NotebookClient(notebook, timeout=None, resources={"metadata": {"path": tmp_path}}).execute()

    _, fitting, _, _, scoring, place = (c.outputs for c in notebook.cells if c.cell_type == "code")
    assert "images/s" in "".join(output.get("text", "") for output in fitting)  # A progress bar.
    assert "<img" in fitting[-1].data["text/html"]
    assert float(scoring[-1].data["text/plain"]) > 0.8
    assert str(tmp_path / "site") in place[0].data["text/plain"]
