"""`scenepipe upgrade` from release 0.1.0, and from this release to a made-up later one."""

import re
import shutil
import sys

import pytest

from scenepipe import __version__
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import read_yaml
from scenepipe.project.release import RECORD, Record, release_files
from scenepipe.project.upgrade import project as upgrading
from scenepipe.project.upgrade.plan import UNMERGED
from scenepipe.project.upgrade.project import FIRST_RECORD, upgrade_project
from tests.drawing import write
from tests.first_release import old_project
from tests.project import ROOT, Project

pytestmark = pytest.mark.slow

NOTES = "".join(f"line_{number} = {number}\n" for number in range(20))


@pytest.fixture(scope="module")
def pristine(tmp_path_factory, shapes):
    return old_project(tmp_path_factory.mktemp("first"), shapes)


@pytest.fixture
def old(pristine, tmp_path):
    return Project(shutil.copytree(pristine.root, tmp_path / "old"))


def files(project):
    paths = [path for path in project.root.rglob("*") if path.is_file()]
    named = {path.relative_to(project.root).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in named.items() if not name.startswith(".git/")}


def append(project, name, text):
    with (project / name).open("a") as file:
        file.write(text)


def replace(project, name, before, after):
    text = (project / name).read_text()
    assert before in text
    (project / name).write_text(text.replace(before, after))


def squash(project):
    """Leave one commit, and no trace of the earlier ones."""
    shutil.rmtree(project / ".git")
    project.run("git", "init")
    project.run("git", "config", "user.name", "Ada")
    project.run("git", "config", "user.email", "ada@example.org")
    project.commit()


def test_the_record_of_the_first_release_is_what_its_init_wrote(pristine):
    names = set(pristine.run("git", "ls-files").split()) - {"README.md"}
    shipped = {name: (pristine.root.parent / "release" / name).read_bytes() for name in names}
    stored = Record.model_validate_json(FIRST_RECORD.read_bytes())
    assert stored == Record.of(shipped, release="0.1.0")


@pytest.mark.parametrize("history", ["whole", "squashed"])
def test_an_unedited_project_becomes_a_new_one_and_git_undoes_it(old, shapes, tmp_path, history):
    if history == "squashed":
        squash(old)
    before = files(old)
    write(old.root, "scenepipe/data/__pycache__/source.cpython-311.pyc", b"stale")
    plan = upgrade_project(old / "docs")
    assert not plan.tasks
    assert not (old / "scenepipe/data").exists()

    Project(tmp_path).run("scenepipe", "init", "new", "--data", shapes)
    after, new = files(old), files(Project(tmp_path / "new"))
    for name in ("README.md", "corrections.csv"):
        assert after.pop(name) == before[name]
        del new[name]
    assert after == new

    assert not upgrade_project(old.root).changes
    old.run("git", "reset", "--hard")
    assert files(old) == before


@pytest.mark.parametrize("history", ["whole", "squashed"])
def test_own_values_comments_stages_and_files_are_kept(old, history):
    old.set(train__learning_rate=1e-06, model__name=["a", "b"], train__augment__flip=False)
    replace(
        old, "params.yaml", "  epochs: 10 ", "  # Ada found that more is no better.\n  epochs: 4 "
    )
    stage = "  count:\n    cmd: python stages/count.py  # for the weekly mail\n    outs: [n.txt]\n"
    replace(old, "dvc.yaml", "\nplots:\n  - Loss", f"{stage}\nplots:\n  - Loss")
    append(old, "hub_weights.yaml", "resnet18.a1_in1k: abc123\n")
    append(old, ".gitignore", "!/mine/\n")
    append(old, "requirements.txt", "zarr==3.0\n")
    append(old, ".dvc/config", "    remote = store\n")
    write(old.root, "stages/count.py", b"print(1)\n")
    (old / "docs/training.md").unlink()
    squash(old) if history == "squashed" else old.commit()
    write(old.root, "scenepipe/data/untracked.txt", b"mine")
    kept = ("stages/count.py", "scenepipe/data/untracked.txt", ".dvc/config")
    before = old.bytes(*kept)

    assert not upgrade_project(old.root).tasks
    assert old.bytes(*kept) == before
    assert not (old / "docs/training.md").exists()
    params, text = read_yaml(old / "params.yaml"), (old / "params.yaml").read_text()
    assert (params["train"]["epochs"], params["train"]["learning_rate"]) == ("4", "1e-06")
    assert (params["model"]["name"], params["train"]["augment"]["flip"]) == (["a", "b"], "false")
    assert "  # Ada found that more is no better.\n  epochs: 4 " in text
    assert all(note in text for note in re.findall("#.*", (ROOT / "params.yaml").read_text()))
    graph = read_yaml(old / "dvc.yaml")
    assert graph["stages"].pop("count") == {"cmd": "python stages/count.py", "outs": ["n.txt"]}
    assert graph == read_yaml(ROOT / "dvc.yaml")
    assert (old / "dvc.yaml").read_text().count("# for the weekly mail") == 1
    assert read_yaml(old / "hub_weights.yaml")["resnet18.a1_in1k"] == "abc123"
    for name, line in ((".gitignore", "!/mine/"), ("requirements.txt", "zarr==3.0")):
        lines = (old / name).read_text().splitlines()
        assert sorted(lines) == sorted([*(ROOT / name).read_text().splitlines(), line])


def test_an_edit_whose_original_is_lost_is_reported_and_left_alone(old):
    edited = ("stages/train.py", "scenepipe/errors.py")
    for name in edited:
        append(old, name, "# mine\n")
    write(old.root, "stages/count.py", b"from scenepipe.files import read_table\n")
    squash(old)
    before = old.bytes(*edited)
    said = old.run("scenepipe", "upgrade", fails=True)
    assert old.bytes(*edited) == before
    assert old.bytes(f"stages/train.py{UNMERGED}") == [(ROOT / "stages/train.py").read_bytes()]
    assert "Your stages/train.py could not be merged" in said
    assert "You edited scenepipe/errors.py" in said
    assert "stages/count.py names scenepipe.files" in said


@pytest.fixture
def later(tmp_path, monkeypatch):
    """A project of this release with a file of known text, and the next release's files."""
    shipped = release_files() | {"stages/notes.py": NOTES.encode()}
    monkeypatch.setattr("scenepipe.project.scaffold.release_files", lambda: dict(shipped))
    monkeypatch.setattr(upgrading, "release_files", lambda: shipped)
    return Project(tmp_path / "project", train__epochs=3), shipped


def test_edits_merge_again_in_each_later_release_also_in_a_clone(later, tmp_path):
    project, release = later
    replace(project, "stages/notes.py", "line_2 = 2", "line_2 = 'mine'")
    project.commit()
    for number in (10, 15):
        release["stages/notes.py"] = release["stages/notes.py"].replace(b"= %d" % number, b"= None")
        assert upgrade_project(project.root).merged == ["stages/notes.py"]
        expected = release["stages/notes.py"].replace(b"line_2 = 2", b"line_2 = 'mine'")
        assert project.bytes("stages/notes.py") == [expected]
        squash(project)
        project.run("git", "clone", ".", tmp_path / f"clone{number}")
        project = Project(tmp_path / f"clone{number}")


def test_an_edit_follows_a_file_that_moved(later):
    project, release = later
    replace(project, "stages/notes.py", "line_2 = 2", "line_2 = 'mine'")
    project.commit()
    release["scenepipe/core/jottings.py"] = release.pop("stages/notes.py") + b"more = 1\n"
    assert not upgrade_project(project.root).tasks
    assert not (project / "stages/notes.py").exists()
    expected = NOTES.replace("line_2 = 2", "line_2 = 'mine'") + "more = 1\n"
    assert (project / "scenepipe/core/jottings.py").read_text() == expected


@pytest.mark.parametrize("change", ["same line", "moved", "removed", "name taken"])
def test_what_cannot_be_merged_stays_as_it_is(later, change):
    project, release = later
    name = "docs/mine.md" if change == "name taken" else "stages/notes.py"
    mine = NOTES.replace("line_2 = 2", "line_2 = 'mine'").encode()
    write(project.root, name, mine)
    project.commit()
    theirs = NOTES.replace("line_2 = 2", "line_2 = 'theirs'").encode()
    release.pop(name, None)
    if change != "removed":
        release["stages/jottings.py" if change == "moved" else name] = theirs
    (task,) = upgrade_project(project.root).tasks
    assert name in task
    assert ("stages/jottings.py" in task) == (change == "moved")
    assert project.bytes(name) == [mine]


def test_line_ends_from_another_editor_are_no_edit(later):
    project, release = later
    write(project.root, "stages/notes.py", NOTES.replace("\n", "\r\n").encode())
    project.commit()
    release["stages/notes.py"] = b"other = 1\n"
    assert not upgrade_project(project.root).tasks
    assert project.bytes("stages/notes.py") == [b"other = 1\n"]


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("uncommitted", "uncommitted changes in corrections.csv"),
        ("untracked", "git could not bring back"),
        ("no git", "no git commit"),
        ("newer release", "has release 99.0.0"),
        ("newer record", "later release"),
        ("no record", "is missing"),
        ("bad params", "params.yaml is not valid YAML"),
        ("full disk", "No space"),
    ],
)
def test_a_refused_or_failed_upgrade_changes_nothing(later, monkeypatch, trouble, message):
    project, release = later
    release["stages/notes.py"] = release["stages/added.py"] = b"other = 1\n"
    release["params.yaml"] += b"added: 1\n"
    if trouble == "newer release":
        replace(project, RECORD, f'"release": "{__version__}"', '"release": "99.0.0"')
    elif trouble == "newer record":
        replace(project, RECORD, '"format_version": 1', '"format_version": 2')
    elif trouble == "no record":
        (project / RECORD).unlink()
    elif trouble == "bad params":
        append(project, "params.yaml", "a: [\n")
    elif trouble == "untracked":
        append(project, ".gitignore", "notes.py\n")
        project.run("git", "rm", "--cached", "stages/notes.py")
    project.commit()
    if trouble == "uncommitted":
        append(project, "corrections.csv", "a.jpg,exclude\n")
    elif trouble == "no git":
        shutil.rmtree(project / ".git")
    elif trouble == "full disk":
        write_bytes, record = upgrading.write_bytes, (project / RECORD).read_bytes()

        def fail_on_the_new_record(path, data):
            if path.name == RECORD and data != record:
                raise OSError("No space left on device")
            write_bytes(path, data)

        monkeypatch.setattr(upgrading, "write_bytes", fail_on_the_new_record)
    before = files(project)
    with pytest.raises((ScenepipeError, OSError), match=message):
        upgrade_project(project.root)
    assert files(project) == before


def test_it_says_where_and_how_to_run_it(project, tmp_path):
    assert f"already has release {__version__}" in project.run("scenepipe", "upgrade")
    write(project.root, "pyproject.toml", b"[project]\nname = 'mine'\n")
    own_copy = project.run(sys.executable, "-m", "scenepipe", "upgrade", fails=True)
    assert "Use the installed `scenepipe`" in own_copy
    assert "not in a project" in Project(tmp_path).run("scenepipe", "upgrade", fails=True)
    shutil.copy(ROOT / "pyproject.toml", project.root)
    assert "git pull" in project.run("scenepipe", "upgrade", fails=True)
