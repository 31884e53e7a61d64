"""The commands and the Python of the README and the guides work, in a fresh project."""

import os
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from scenepipe.core.params import parse_yaml
from scenepipe.project.editing import with_params
from scenepipe.project.pipeline import check_params
from tests.drawing import write_shapes
from tests.project import RESNET, ROOT, Project

GUIDES = ("data", "training", "evaluating", "review", "deploying", "customising")
PAGES = [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in GUIDES)]
# In place of the defaults and of the stated time, which would take many minutes.
SMALL = {"model.name": RESNET, "model.image_size": 32, "model.features": "last"}
SMALL |= {"model.precision": "fp32", "cross_validate.folds": 0, "device": "cpu"}
PRELUDE = f"""
import pathlib, pandas, scenepipe
def frame_of(folder):
    paths = sorted(pathlib.Path.home().glob(f"{{folder}}/*/*.jpg"))
    return pandas.DataFrame({{"path": paths, "label": [path.parent.name for path in paths]}})
frame, other_frame, fit = frame_of("photos"), frame_of("other-site"), scenepipe.fit
scenepipe.fit = lambda data, params={{}}: fit(data, params={SMALL} | params)
"""


def blocks(page):
    return re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text("utf-8"))


def commands(block):
    return [block] if "<<" in block else [line.partition("  #")[0] for line in block.splitlines()]


def run_command(shell, command, servers):
    """Returns the shell, which `init` moves into its project."""
    if command.startswith("make "):  # CI runs these, and this test is part of one.
        assert f"\n{command.split()[1]}:" in (ROOT / "Makefile").read_text()
    elif command.startswith("scenepipe init"):
        creating, _, folder = command.partition(" && cd ")
        root = Path.home() / folder.strip().removeprefix("~/")
        shutil.rmtree(root, ignore_errors=True)
        Project(Path.home()).run("bash", "-c", creating)
        shell = Project(root, **SMALL)
        shutil.copy(Path.home() / "photo.jpg", root)
    elif re.match("scenepipe (review|serve)", command):
        browser = ["--no-browser"] if "review" in command else []
        server = servers.enter_context(shell.start(*shlex.split(command), *browser, "--port", 0))
        servers.callback(server.terminate)
        line = next(line for line in server.stdout if "http://" in line)
        shell.address = re.search(r"http://[\d.:]+", line)[0]
    elif command.startswith("curl"):
        command = command.replace("http://127.0.0.1:8000", shell.address)
        assert '"predicted"' in shell.run("bash", "-c", f"{command} --noproxy '*'")
    else:
        shell.run("bash", "-ec", command.replace("--minutes 10", "--minutes 0.5"))
    return shell


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the manual's commands are for a POSIX shell")
def test_every_command_and_script_runs(tmp_path, shapes, monkeypatch):
    monkeypatch.setenv("HF_HOME", os.fspath(HF_HOME))
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(shapes / "train", tmp_path / "photos")
    shutil.copy(shapes / "test/disc/disc0.jpg", tmp_path / "photo.jpg")
    other = write_shapes(tmp_path / "other", {"Disc": "disc", "Square": "square"}, 3, 0, 0)
    (other / "train").rename(tmp_path / "other-site")

    shell = Project(tmp_path)
    for page in PAGES:
        assert blocks(page), page
        for language, block in blocks(page):
            with ExitStack() as servers:
                if language == "python":
                    shell.run("python", "-c", PRELUDE * ("fit(" in block) + block)
                for command in commands(block) if language == "sh" else ():
                    shell = run_command(shell, command, servers)
    assert shell.card["hooks"] == ["augment"]
    assert len(shell.table("predicted.csv")) == 1 + len(list(shapes.glob("train/*/*")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_params_in_the_text_are_valid(page):
    for line in page.read_text("utf-8").splitlines():
        pairs = re.findall(r"-S (\S+?)=(\[.*?\]|[^\s`,]+)", line)
        changes = {key: parse_yaml(value.encode(), key) for key, value in pairs}
        changes.pop("distributed.processes", None)  # `check_params` is for one process.
        if changes:
            check_params(parse_yaml(with_params((ROOT / "params.yaml").read_bytes(), changes), ""))


@pytest.mark.parametrize("page", [ROOT / "CHANGELOG.md", PAGES[0], *ROOT.glob("docs/*.md")])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
