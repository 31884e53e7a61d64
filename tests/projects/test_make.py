"""The Makefile's set-up, with stand-ins for an old Python and for what pip would install."""

import os
import shutil
import sys

import pytest

from tests.drawing import write
from tests.project import ROOT, Project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.name != "posix" or not shutil.which("make"), reason="needs make and a shell"
    ),
]
OLD_PYTHON = b'#!/bin/sh\n[ "$1" = --version ] && echo "Python 3.9.18" && exit\nexit 1\n'


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # `make test VENV=...` would pass its own on.
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    for name in ("requirements.txt", "requirements-dev.txt", "pyproject.toml"):
        write(tmp_path, name, b"")
    write(tmp_path, "pip.py", b"")  # `python -m pip` finds this first, and installs nothing.
    return Project(tmp_path)


def program(path, text):
    write(path.parent, path.name, text)
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("python", "told"), [("./old", "Python 3.9.18"), ("none", "not installed")]
)
def test_too_old_a_python_is_named_before_anything_is_made(clone, python, told):
    program(clone / "old", OLD_PYTHON)
    said = clone.run("make", "--no-print-directory", "run", f"PYTHON={python}", fails=True)
    assert said.startswith(f"scenepipe needs Python 3.14, and {python} is {told}.")
    assert not (clone / ".venv").exists()


def test_an_environment_that_an_old_python_left_is_replaced(clone):
    for name in ("python", "python3"):
        program(clone / ".venv/bin" / name, OLD_PYTHON)
    write(clone.root, ".venv/pyvenv.cfg", b"")
    write(clone.root, ".venv/.installed", b"")
    assert "pip install -r requirements.txt" in clone.run("make", ".venv/.installed")
    assert clone.run(".venv/bin/python", "--version") == clone.run("python3", "--version")


def test_the_tests_get_ctrl_c_even_in_a_background_job(clone):
    check = "import signal; print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)"
    program(clone / ".venv/bin/pytest", f"#!{sys.executable}\n{check}\n".encode())
    (clone / ".venv/bin/python").symlink_to(sys.executable)
    make = "make --silent --no-print-directory test --assume-old=.venv/.installed-dev"
    assert clone.run("sh", "-c", ".venv/bin/pytest & wait") == "False\n"
    assert clone.run("sh", "-c", f"{make} & wait") == "True\n"
