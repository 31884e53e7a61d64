"""`scenepipe upgrade` from both earlier releases, and from this one to a made-up later one."""

import json
import re
import shutil
from itertools import count

import pytest

from scenepipe import Classifier, __version__
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import read_yaml
from scenepipe.project import upgrade
from scenepipe.project.git import Git
from scenepipe.project.release import RECORD, project_files
from scenepipe.project.scaffold import create_project
from scenepipe.project.upgrade import upgrade_project
from tests.drawing import write
from tests.project import FINISH, MODEL, PREPARE, RESNET, ROOT, Project, files
from tests.releases import COMMITS, old_project


@pytest.fixture(scope="module", params=COMMITS)
def pristine(tmp_path_factory, shapes, request):
    return old_project(tmp_path_factory.mktemp("old"), shapes, request.param)


@pytest.fixture
def old(pristine, tmp_path):
    return Project(shutil.copytree(pristine.root, tmp_path / "old"))


def append(project, name, text):
    with (project / name).open("a") as file:
        file.write(text)


def replace(project, name, before, after):
    text = (project / name).read_text()
    assert before in text
    (project / name).write_text(text.replace(before, after, 1))


def squash(project):
    """Leave one commit, and no trace of the earlier ones."""
    project.run("git", "add", "--all")
    project.run("git", "commit", "--amend", "--message", "All")
    project.run("git", "reflog", "expire", "--expire=now", "--all")
    project.run("git", "prune")


def test_an_unedited_project_becomes_a_new_one_and_git_undoes_it(old, shapes, tmp_path):
    before = files(old.root)
    write(old.root, "scenepipe/__pycache__/stale.pyc", b"")
    assert not upgrade_project(old / "docs").tasks
    assert not (old / "scenepipe").exists()
    assert not (old / "docs").exists()

    create_project(tmp_path / "new", shapes)
    unchanged = {name: before[name] for name in (".dvc/.gitignore", "data/01_raw/.gitkeep")}
    assert files(old.root) == files(tmp_path / "new") | unchanged
    assert not upgrade_project(old.root).changes
    old.run("git", "reset", "--hard")
    assert files(old.root) == before


def test_own_values_comments_stages_and_files_are_kept(old):
    old.set(train__learning_rate=1e-06, model__name=["a", "b"], train__augment__flip=False)
    replace(old, "params.yaml", "  epochs: 10 ", "  # More is no better.\n  epochs: 4 ")
    append(old, "params.yaml", "count:\n  limit: 3\n")
    stage = "  count:\n    cmd: python stages/count.py  # for the weekly mail\n    outs: [n.txt]\n"
    replace(old, "dvc.yaml", "\nplots:\n  - Loss", f"{stage}\nplots:\n  - Loss")
    append(old, "hub_weights.yaml", "resnet18.a1_in1k: abc123\n")
    append(old, ".gitignore", "/mine.log\n")
    append(old, ".dvc/config", "    remote = store\n")
    append(old, "corrections.csv", "train/disc/disc0.jpg,square\n")
    append(old, "README.md", "Mine.\n")
    replace(old, "requirements.txt", "\ntimm==", "\nzarr==3.0\ntimm==0.")
    write(old.root, "stages/count.py", b"print(1)\n")
    write(old.root, MODEL, b"trained")
    squash(old)
    kept = ("stages/count.py", ".dvc/config", "corrections.csv", "README.md", MODEL)
    before = old.bytes(*kept)

    assert not upgrade_project(old.root).tasks
    assert old.bytes(*kept) == before
    params, text = read_yaml(old / "params.yaml"), (old / "params.yaml").read_text()
    assert (params["train"]["epochs"], params["train"]["learning_rate"]) == ("4", "1e-06")
    assert (params["model"]["name"], params["train"]["augment"]["flip"]) == (["a", "b"], "false")
    assert params["count"] == {"limit": "3"}
    assert "  # More is no better.\n  epochs: 4 " in text
    assert all(note in text for note in re.findall("#.*", (ROOT / "params.yaml").read_text()))
    graph = read_yaml(old / "dvc.yaml")
    assert graph["stages"].pop("count") == {"cmd": "python stages/count.py", "outs": ["n.txt"]}
    write(old.root, "new.yaml", project_files(sample=False)["dvc.yaml"])
    assert graph == read_yaml(old / "new.yaml")
    assert (old / "dvc.yaml").read_text().count("# for the weekly mail") == 1
    assert read_yaml(old / "hub_weights.yaml")["resnet18.a1_in1k"] == "abc123"
    assert (old / ".gitignore").read_text() == (ROOT / ".gitignore").read_text() + "/mine.log\n"
    pins = re.findall(r"(?m)^(?:timm|zarr)==\d", (old / "requirements.txt").read_text())
    assert pins == ["zarr==3", "timm==0"]


def test_edits_to_the_old_code_become_a_patch_and_stale_imports_are_named(old, pristine, tmp_path):
    edited = ("scenepipe/__init__.py", "stages/train.py", "scenepipe/mine.py")
    for name in edited:
        append(old, name, "# mine")
    moved = min(old.root.glob("scenepipe/reporting/[a-z]*.py")).stem
    write(old.root, "stages/count.py", f"from scenepipe.reporting.{moved} import a\n".encode())
    old.commit()
    before = old.bytes(*edited)

    said = old.run("scenepipe", "upgrade", fails=True)
    (patch,) = old.root.glob("*.patch")
    assert all(name in said for name in (*edited, patch.name))
    assert f"stages/count.py imports scenepipe.reporting.{moved}" in said
    assert not (old / "scenepipe").exists()
    unedited = Project(shutil.copytree(pristine.root, tmp_path / "unedited"))
    unedited.run("git", "apply", patch)
    assert unedited.bytes(*edited) == before


def test_killed_at_any_step_it_finishes_on_the_next_run(old, tmp_path, monkeypatch):
    for name in ("scenepipe/__init__.py", "stages/train.py", ".gitignore"):
        append(old, name, "# mine\n")
    old.set(train__epochs=4)
    old.commit()
    unbroken = Project(shutil.copytree(old.root, tmp_path / "unbroken"))
    upgrade_project(unbroken.root)
    done = []

    def then_killed(step):
        """Each run gets one step further than the last."""

        def run(*arguments):
            step(*arguments)
            if arguments not in done:
                done.append(arguments)
                if len(done) % 4 == 1 or arguments[0] == old / RECORD or step is stage:
                    raise SystemExit

        return run

    stage = Git.stage
    monkeypatch.setattr(upgrade, "write_bytes", then_killed(upgrade.write_bytes))
    monkeypatch.setattr(Git, "stage", then_killed(stage))
    for kills in count():
        try:
            upgrade_project(old.root)
        except SystemExit:
            continue
        assert kills > 6
        break
    assert files(old.root) == files(unbroken.root)
    assert old.run("git", "status", "--short") == unbroken.run("git", "status", "--short")


def test_a_project_moved_into_a_teams_repository_gets_no_dvc_folder(old, tmp_path):
    for name in (".git", ".dvc"):
        (old / name).rename(tmp_path / name)
    Project(tmp_path).commit()
    upgrade_project(old.root)
    assert not (old / ".dvc").exists()
    assert "old/wheels/" in Project(tmp_path).run("git", "ls-files")


@pytest.mark.slow
def test_an_upgraded_project_trains_with_its_params_and_corrections(old):
    old.set(model__name=RESNET, model__image_size=32, model__precision="fp32", train__epochs=2)
    rows = "train/disc/disc0.jpg,square\ntrain/disc/disc1.jpg,exclude\n"
    (old / "corrections.csv").write_text(f"file_path,label\n{rows}")
    old.commit()
    upgrade_project(old.root)

    old.stages(*PREPARE, *FINISH)
    assert Classifier.load(old / MODEL).card["image_size"] == 32
    placed = {row["file_path"]: row for row in old.table("data/03_model_input/split.csv")}
    assert placed["train/disc/disc0.jpg"]["class_name"] == "square"
    assert placed["train/disc/disc1.jpg"]["split"] == "excluded"


@pytest.fixture
def later(project, monkeypatch):
    """The next release's files."""
    release = project_files(sample=False)
    monkeypatch.setattr(upgrade, "project_files", lambda *kind: dict(release))
    release["params.yaml"] += b"added: 1\n"
    release["stages/train.py"] += b"# later\n"
    return release


def test_a_thin_project_moves_to_a_later_release(project, later):
    (wheel,) = [name for name in later if name.endswith(".whl")]
    later["wheels/later.whl"] = later.pop(wheel)
    later["requirements.txt"] = later["requirements.txt"].replace(
        wheel.encode(), b"wheels/later.whl"
    )
    append(project, "requirements.txt", "zarr==3.0\n")
    append(project, "stages/split.py", "# mine\n")
    project.commit()

    assert "New params: added." in upgrade_project(project.root).notes
    assert [path.name for path in (project / "wheels").iterdir()] == ["later.whl"]
    assert project.bytes("requirements.txt") == [later["requirements.txt"] + b"zarr==3.0\n"]
    assert project.bytes("stages/train.py") == [later["stages/train.py"]]
    assert (project / "stages/split.py").read_text().endswith("# mine\n")
    assert project.run("git", "diff") == ""


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("uncommitted", "uncommitted changes in corrections.csv"),
        ("untracked", "git could not bring back"),
        ("name taken", "needs the name stages/added.py"),
        ("no git", "no git commit"),
        ("newer release", "has release 99.0.0"),
        ("newer record", "later release"),
        ("no record", "is missing"),
        ("bad params", "params.yaml is not valid YAML"),
    ],
)
def test_a_refused_upgrade_changes_nothing(project, later, trouble, message):
    later["stages/added.py"] = b"other = 1\n"
    record = json.loads((project / RECORD).read_text())
    if trouble.startswith("newer"):
        newer = {"release": "99.0.0"} if trouble == "newer release" else {"format_version": 2}
        (project / RECORD).write_text(json.dumps(record | newer))
    elif trouble == "no record":
        (project / RECORD).unlink()
    elif trouble == "bad params":
        append(project, "params.yaml", "a: [\n")
    elif trouble == "name taken":
        write(project.root, "stages/added.py", b"mine = 1\n")
    elif trouble == "untracked":
        append(project, ".gitignore", "train.py\n")
        project.run("git", "rm", "--cached", "stages/train.py")
    project.commit()
    if trouble == "uncommitted":
        append(project, "corrections.csv", "a.jpg,exclude\n")
    elif trouble == "no git":
        shutil.rmtree(project / ".git")
    before = files(project.root)
    with pytest.raises(ScenepipeError, match=message):
        upgrade_project(project.root)
    assert files(project.root) == before


def test_it_says_where_to_run_it(project, tmp_path):
    assert f"already has release {__version__}" in project.run("scenepipe", "upgrade")
    for folder, message in ((tmp_path, "not in a project"), (ROOT, "git pull")):
        with pytest.raises(ScenepipeError, match=message):
            upgrade_project(folder)
