"""`scenepipe init`: thin projects, their pin, and projects inside a team's repository."""

import json
import shutil
import sys
import zipfile

import pytest

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import load_params, read_yaml
from scenepipe.data.params import DataParams
from scenepipe.project import release
from scenepipe.project.git import ignore_source
from scenepipe.project.release import RECORD, WHEEL, project_files
from scenepipe.project.scaffold import create_project
from scenepipe.project.upgrade import upgrade_project
from tests.drawing import write, write_shapes
from tests.project import ROOT, Project, files

TEAM = {
    "README.md": b"# Ours\n",
    ".gitignore": b"*.log\n*.json",
    "requirements.txt": b"requests\n",
    "params.yaml": b"# Ours.\nmail:\n  weekly: true\n",
    "dvc.yaml": b"stages:\n  mail:  # Ours.\n    cmd: echo sent\n    params: [mail]\n",
}


def untracked(project):
    return set(project.run("git", "ls-files", "--others", "--exclude-standard").splitlines())


@pytest.fixture
def team(tmp_path):
    for name, data in TEAM.items():
        write(tmp_path / "team", name, data)
    write(tmp_path / "team", ".dvc/config", b"[core]\n    check_update = false\n")
    write(tmp_path / "team", ".dvc/.gitignore", b"/config.local\n/tmp\n/cache\n")
    team = Project(tmp_path / "team")
    team.run("git", "init")
    team.run("git", "config", "user.name", "test")
    team.run("git", "config", "user.email", "test@localhost")
    team.commit()
    return team


@pytest.mark.parametrize("own_data", [False, True])
def test_a_project_is_this_pipeline_without_the_package(tmp_path, photos, own_data):
    project = Project(tmp_path / "project", photos if own_data else None)
    names = project.run("git", "ls-files").split()
    assert sorted(names) == sorted(files(project.root))
    assert len(names) < 30
    assert not [name for name in names if name.startswith(("scenepipe/", "docs/"))]

    expected = read_yaml(ROOT / "dvc.yaml")
    for stage in expected["stages"].values():
        stage["deps"] = [path for path in stage["deps"] if not path.startswith("scenepipe/")]
    if own_data:
        del expected["stages"]["sample"]
    assert read_yaml(project / "dvc.yaml") == expected
    assert (project / "stages/sample.py").exists() != own_data


def test_pip_installs_the_projects_wheel_which_makes_the_same_project(project, tmp_path):
    pin = (project / "requirements.txt").read_text().splitlines()[-1]
    write(tmp_path, "pin.txt", pin.encode())
    install = ("install", "--no-index", "--no-deps", "--no-compile", "--target", tmp_path / "site")
    project.run(sys.executable, "-m", "pip", *install, "-r", tmp_path / "pin.txt")
    assert b"Requires-Dist: dvc" in zipfile.ZipFile(project / WHEEL).read(
        f"scenepipe-{__version__}.dist-info/METADATA"
    )

    (project / WHEEL).rename(tmp_path / "gone.whl")
    command = (sys.executable, tmp_path / "site/bin/scenepipe", "init", "second")
    Project(tmp_path).run(*command, PYTHONPATH=str(tmp_path / "site"))
    assert (tmp_path / "second" / WHEEL).read_bytes() == (tmp_path / "gone.whl").read_bytes()


@pytest.mark.parametrize(
    ("url", "pin"),
    [
        ("https://me:secret@example.org/a.git", "scenepipe @ git+https://example.org/a.git@c0ffee"),
        ("https://secret@example.org:8/a?secret", "scenepipe @ git+https://example.org:8/a@c0ffee"),
        ("ssh://git:secret@example.org/a", "scenepipe @ git+ssh://git@example.org/a@c0ffee"),
        ("file:///only/on/this/machine", f"./{WHEEL}"),
    ],
)
def test_an_install_from_git_is_pinned_without_credentials(tmp_path, monkeypatch, url, pin):
    project_files(sample=False)  # The wheel is built once, from the real package.
    origin = {"url": url, "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}}
    write(tmp_path, "scenepipe-1.dist-info/direct_url.json", json.dumps(origin).encode())
    monkeypatch.setattr(release, "PACKAGE", tmp_path / "scenepipe")
    made = project_files(sample=False)
    assert made["requirements.txt"].decode().splitlines()[-1].partition("  #")[0] == pin
    assert (WHEEL in made) == (WHEEL in pin)


@pytest.mark.parametrize(("installed", "told"), [("0.2.0", "has 0.2.0"), (None, "has none")])
def test_a_stage_stops_with_the_pip_command_under_another_release(
    project, tmp_path, installed, told
):
    if installed:
        write(tmp_path, "site/scenepipe/__init__.py", f"__version__ = '{installed}'".encode())
    stage = (sys.executable, "-S", "-m", "stages.train")
    said = project.run(*stage, fails=True, PYTHONPATH=str(tmp_path / "site"))
    assert f"needs scenepipe {__version__}" in said
    assert told in said
    assert "pip install -r requirements.txt" in said


def test_foreign_sections_pass_and_typos_in_ours_do_not(project):
    text = (project / "params.yaml").read_text() + "my_stage:\n  limit: 3\nthreshold: 1\n"
    (project / "params.yaml").write_text(text)
    assert load_params(project.root, "data", DataParams).task == "auto"
    (project / "params.yaml").write_text(text.replace("  max_skipped:", "  max_skiped:"))
    with pytest.raises(ScenepipeError, match=r"Did you mean data\.max_skipped"):
        load_params(project.root, "data", DataParams)


def test_git_sees_work_and_no_data(project):
    code = {"src/net.py", "notebooks/a.ipynb", "bin/deploy", "conf/a.yaml", "reports/mine.csv"}
    data = ["scans/IM0001", "scans/1.2.840.10008.77", "scans/labels.csv", "set/0.parquet"]
    data += ["a.JPG", "data/01_raw/x/any", "data/labels/table.json", "data/mine/any"]
    for name in (*code, *data):
        write(project.root, name, b"")
    assert untracked(project) == code


def test_nothing_in_a_source_inside_the_project_reaches_git_but_dvc_files(project):
    for name in ("a/no-suffix", "labels.json", "a/b/set.dvc"):
        write(project / "my [1] scans", name, b"")
    project.set(data__source="my [1] scans")
    ignore_source(project.root)
    (once,) = project.bytes(".gitignore")
    ignore_source(project.root)
    assert project.bytes(".gitignore") == [once]
    project.run("git", "reset", "--hard")
    assert untracked(project) == {"my [1] scans/a/b/set.dvc"}


def test_a_teams_files_are_added_to_and_nothing_is_committed(team):
    write_shapes(team / "photos", train=2, test=0, unlabelled=0)
    write(team.root, "assets/logo.png", b"")
    create_project(team.root, team / "photos")

    for name in ("README.md", ".gitignore", "requirements.txt", "params.yaml"):
        assert (team / name).read_bytes().startswith(TEAM[name])
    assert read_yaml(team / "params.yaml")["data"]["source"] == "photos"
    assert {"mail", "train"} <= read_yaml(team / "dvc.yaml")["stages"].keys()
    assert "# Ours." in (team / "dvc.yaml").read_text()
    assert untracked(team) == {"assets/logo.png"}
    assert RECORD in team.run("git", "ls-files")
    assert team.run("git", "rev-list", "--count", "HEAD") == "1\n"
    assert not upgrade_project(team.root).changes


@pytest.mark.parametrize(
    ("name", "data", "told"),
    [
        ("params.yaml", b"mail: 1\ntrain: {rate: 1}\n", "train in params.yaml"),
        ("dvc.yaml", b"stages: {train: {cmd: ours}}\n", "train in dvc.yaml"),
        ("stages/train.py", b"", "stages/train.py"),
        ("reports/metrics.json", b"{}", "reports/metrics.json"),
        ("data.dvc", b"outs: [{path: data}]\n", "DVC cannot add"),
    ],
)
def test_a_clash_with_a_teams_files_changes_nothing(team, name, data, told):
    write(team.root, name, data)
    before = files(team.root)
    with pytest.raises(ScenepipeError, match=told):
        create_project(team.root, None)
    assert files(team.root) == before


def test_a_folder_that_the_repository_ignores_gets_its_own(team):
    create_project(team / "scratch.log", None)
    assert {".git", ".dvc"} <= {path.name for path in (team / "scratch.log").iterdir()}


def test_git_without_dvc_gets_a_dvc_folder_in_the_project(team):
    shutil.rmtree(team / ".dvc")
    create_project(team / "vision", None)
    assert [path.name for path in team.root.glob("vision/.[dg][vi][ct]")] == [".dvc"]


@pytest.mark.slow
def test_experiments_run_in_a_sub_folder_and_commit_nothing_of_the_source(team):
    vision = Project(team / "vision", data__source="scans")
    assert not list(vision.root.glob(".[dg][vi][ct]"))
    write_shapes(vision / "scans", train=6, test=2, unlabelled=0)
    write(vision.root, "scans/notes", b"private")
    team.run("git", "commit", "--all", "--message", "Add a project")

    vision.run("dvc", "exp", "run", "--name", "first", "split")
    assert (vision / "data/03_model_input/split.csv").exists()
    committed = team.run("git", "log", "--all", "--name-only")
    assert "vision/dvc.lock" in committed
    assert "scans" not in committed
