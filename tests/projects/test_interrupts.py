"""Ctrl-C and a lack of memory end a program with one line."""

import subprocess
import sys

import pytest

from tests.project import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
STAGES = sorted(f"stages.{path.stem}" for path in ROOT.glob("stages/[a-z]*.py"))
# Presses Ctrl-C as a module starts to load, and then fails as a compiled library would.
INTERRUPTER = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finder:
    def find_spec(self, name, *rest):
        if name == os.environ["INTERRUPT_AT"]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise ImportError("initialization failed") from error

sys.meta_path.insert(0, Finder())
"""
PROGRAM = """
import pathlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from scenepipe.core.errors import plain_errors
from scenepipe.core.files import replacing
from scenepipe.core.interrupts import exit_on_interrupt

exit_on_interrupt()
with plain_errors(), replacing(pathlib.Path("file")):
    {}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stderr

    return run


@pytest.mark.parametrize(
    ("command", "module"),
    [
        *(([sys.executable, "-m", stage], "scenepipe.core.errors") for stage in STAGES),
        ([sys.executable, "-m", "scenepipe", "--help"], "typer"),
        (["scenepipe", "--help"], "typer"),
        (["scenepipe", "predict", "model.onnx", "a.jpg"], "numpy"),
    ],
)
def test_ctrl_c_during_imports(run, tmp_path, monkeypatch, command, module):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTER)
    monkeypatch.setenv("INTERRUPT_AT", module)
    assert run(*command) == (130, "Interrupted.\n")


def test_ctrl_c_during_work_cleans_up(run, tmp_path):
    script = PROGRAM.format("signal.raise_signal(signal.SIGINT)")
    assert run(sys.executable, "-c", script) == (130, "Interrupted.\n")
    assert list(tmp_path.iterdir()) == []


def test_importing_a_stage_leaves_ctrl_c_alone(run):
    script = "import signal; before = signal.getsignal(2); import stages\n"
    script += "assert signal.getsignal(2) is before"
    assert run(sys.executable, "-c", script) == (0, "")


def test_a_lack_of_memory_gets_a_plain_message(run):
    status, message = run(sys.executable, "-c", PROGRAM.format("bytearray(1 << 60)"))
    assert status == 1
    assert message.startswith("Error: There is not enough memory.")
    assert message.count("\n") == 1
