"""A project remembers its decisions: which image each meant, and which the file has lost."""

import re
import shutil
import sys

import pytest
import yaml

from scenepipe.core.errors import ScenepipeError
from tests.drawing import blotches, encoded, write

pytestmark = pytest.mark.slow

HEADER = "file_path,label\n"
LEDGER = ".git/scenepipe/corrections-1.sqlite"


@pytest.fixture
def project(project, photos):
    for number in range(16):
        write(photos, f"{('cat', 'dog')[number % 2]}/{number}.jpg")
    return project


def correct(project, rows):
    (project / "corrections.csv").write_text(HEADER + rows)


def corrected(project):
    return {
        path: "exclude" if row["split"] == "excluded" else row["class_name"]
        for path, row in project.split().items()
        if row["corrected_in"]
    }


def command(project, *arguments, **options):
    return project.run(sys.executable, "-m", "scenepipe", "corrections", *arguments, **options)


def test_a_correction_reaches_a_copy_under_another_name(project, photos):
    shutil.copy(photos / "cat/0.jpg", photos / "cat/again.jpg")
    correct(project, "cat/0.jpg,dog\n")
    assert corrected(project) == {"cat/0.jpg": "dog", "cat/again.jpg": "dog"}


@pytest.mark.parametrize("successor", ["cat/0.jpg", "cat/0.JPG", "dog/cat/0.jpg"])
def test_a_name_that_comes_to_mean_another_image_stops_the_stage(project, photos, successor):
    correct(project, "cat/0.jpg,exclude\n")
    assert corrected(project) == {"cat/0.jpg": "exclude"}
    (photos / "cat/0.jpg").unlink()
    write(photos, successor, encoded(blotches("another")))
    with pytest.raises(ScenepipeError, match=r"line 2: cat/0\.jpg is no longer the image"):
        project.split()
    command(project, "forget")
    assert corrected(project) == {successor: "exclude"}


def test_tie_writes_what_each_row_first_meant_so_that_a_clone_agrees(project, photos, capsys):
    correct(project, "0,exclude\ncat/2.jpg,dog\n")
    project.split()
    assert "line 2: the name is not a whole path" in capsys.readouterr().out
    (photos / "cat/0.jpg").unlink()
    write(photos, "dog/0.jpg")
    (photos / "cat/2.jpg").rename(photos / "cat/renamed.jpg")
    project.stages("build_annotations")
    assert "2 of the rows" in command(project, "tie")
    assert corrected(project) == {"cat/renamed.jpg": "dog"}
    assert "line 2: the image is gone" in capsys.readouterr().out
    (project / LEDGER).unlink()
    assert corrected(project) == {"cat/renamed.jpg": "dog"}


def test_lost_and_reverted_decisions_are_named_and_restored(project, capsys):
    committed = "cat/0.jpg,dog\ncat/2.jpg,dog\n"
    for rows in (committed, "cat/0.jpg,exclude\ncat/2.jpg,dog\ndog/1.jpg,cat\n"):
        correct(project, rows)
        wanted = corrected(project)
    assert "lacks" not in capsys.readouterr().out  # To change one's mind is no loss.

    correct(project, committed + "dog/3.jpg,exclude\n")
    (project / "corrections.csv").chmod(0o600)
    assert corrected(project) == {"cat/0.jpg": "dog", "cat/2.jpg": "dog", "dog/3.jpg": "exclude"}
    named = "lacks 2 of the decisions that it once had:\n  cat/0.jpg: exclude\n  dog/1.jpg: cat\n"
    assert named in capsys.readouterr().out
    assert named in command(project)
    command(project, "restore")
    assert corrected(project) == wanted | {"dog/3.jpg": "exclude"}
    assert "lacks" not in capsys.readouterr().out
    assert sys.platform == "win32" or (project / "corrections.csv").stat().st_mode & 0o777 == 0o600


def test_rows_that_were_removed_or_changed_back_on_purpose_can_be_forgotten(project, capsys):
    for rows in ("0,dog\n2,dog\n", "0,exclude\n2,exclude\n", "0,dog\n"):
        correct(project, rows)
        project.split()
    assert "Forgot cat/2.jpg: exclude" in command(project, "forget")
    capsys.readouterr()
    assert corrected(project) == {"cat/0.jpg": "dog"}
    assert "lacks" not in capsys.readouterr().out


def test_the_good_rows_of_a_bad_file_are_kept_even_if_the_file_is_deleted(project):
    correct(project, "cat/0.jpg,dog\ncat/2.jpg,dgo\n")
    with pytest.raises(ScenepipeError, match="line 3: dgo"):
        project.split()
    (project / "corrections.csv").unlink()
    command(project, "restore")
    assert corrected(project) == {"cat/0.jpg": "dog"}


def test_a_damaged_ledger_changes_no_result(project, capsys):
    correct(project, "cat/0.jpg,dog\n")
    write(project.root, LEDGER, b"rubbish" * 500)
    assert corrected(project) == {"cat/0.jpg": "dog"}
    assert "cannot be kept" in capsys.readouterr().out
    assert "delete the file" in command(project, "restore", fails=True)


def test_a_project_without_corrections_notices_nothing(project):
    project.stages("build_annotations")
    output = project.alone("split", PYTHONPROFILEIMPORTTIME="1")
    assert not re.search(r"corrections\.csv|\| +pandas\n", output)
    assert not (project / LEDGER).exists()


@pytest.mark.parametrize(
    "reading",
    [("dvc", "repro"), ("dvc", "exp", "run", "--temp")],
    ids=["in place", "in a copy"],
)
def test_decisions_outlive_two_dvc_exp_apply_and_git_clean(project, reading):
    stages = yaml.safe_load((project / "dvc.yaml").read_text())["stages"]
    first_two = {name: stages[name] for name in ("build_annotations", "split")}
    (project / "dvc.yaml").write_text(yaml.safe_dump({"stages": first_two}))
    project.commit()
    project.run("dvc", "exp", "run", "--name", "first")
    correct(project, "cat/0.jpg,dog\ndog/1.jpg,exclude\n")
    project.run(*reading)
    for _ in range(2):
        project.run("dvc", "exp", "apply", "first")
    project.run("git", "clean", "-fd")
    assert (project / "corrections.csv").read_text() == HEADER

    assert "cat/0.jpg: dog\n  dog/1.jpg: exclude" in project.run("dvc", "repro")
    assert "corrections_read" not in project.run("git", "log", "--all", "--name-only")
    project.run("git", "clean", "-fdx")
    project.stages("build_annotations")
    command(project, "restore")
    assert corrected(project) == {"cat/0.jpg": "dog", "dog/1.jpg": "exclude"}
