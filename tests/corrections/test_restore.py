"""A project remembers the decisions that corrections.csv has lost."""

import json
import re
import shutil
import sqlite3
import sys
from contextlib import chdir, closing

import pytest
from typer.testing import CliRunner

from scenepipe.cli.review_commands import app
from scenepipe.core.errors import ScenepipeError
from tests.drawing import blotches, encoded, write

HEADER = "file_path,label\n"
BACKUP = ".git/scenepipe/corrections-2.jsonl"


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


def read_back(project):
    rows = (row for row in project.table("corrections.csv") if row["sha256"])
    return [(row["file_path"], row["label"], row["review_marks"]) for row in rows]


def command(project, *arguments):
    with chdir(project.root):
        return CliRunner().invoke(app, ["corrections", *arguments], catch_exceptions=False).output


def test_a_correction_reaches_a_duplicate_under_another_name(project, photos):
    shutil.copy(photos / "cat/0.jpg", photos / "cat/again.jpg")
    correct(project, "cat/0.jpg,dog\n")
    assert corrected(project) == {"cat/0.jpg": "dog", "cat/again.jpg": "dog"}


def test_tie_repairs_the_rows_of_images_that_have_moved_or_gone(project, photos, capsys):
    correct(project, "cat/0.jpg,exclude\ncat/2.jpg,dog\n4,dog\n")
    project.split()
    assert "line 4: the name is not a whole path" in capsys.readouterr().out
    (photos / "cat/0.jpg").unlink()
    (photos / "cat/2.jpg").rename(photos / "cat/renamed.jpg")
    project.stages("build_annotations")
    assert "3 of the rows" in command(project, "tie")
    (project / BACKUP).unlink()
    assert corrected(project) == {"cat/renamed.jpg": "dog", "cat/4.jpg": "dog"}
    assert "line 2: the image is gone" in capsys.readouterr().out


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


def test_the_split_is_the_same_whatever_the_backup_holds(project, photos):
    correct(project, "cat/0.jpg,dog\n")
    project.split()
    write(photos, "cat/0.jpg", encoded(blotches("another")))
    with_history = project.split()
    for name in (BACKUP, ".git/scenepipe/corrections-1.sqlite"):
        write(project.root, name, b"\xffrubbish" * 500)
    assert project.split() == with_history
    shutil.rmtree(project / ".git/scenepipe")
    write(project.root, ".git/scenepipe", b"in the way")
    assert project.split() == with_history


def test_decisions_that_only_the_ledger_of_release_0_2_0_holds_are_restored(project):
    hashes = {path: row["sha256"] for path, row in project.split().items()}
    stored = [
        ("cat/0.jpg", ["dog"]),
        ("cat/0.jpg", None),
        ("cat/2.jpg", {"labels": ["owl"], "marks": 16}),
    ]
    (project / ".git/scenepipe").mkdir()
    with (
        closing(sqlite3.connect(project / ".git/scenepipe/corrections-1.sqlite")) as ledger,
        ledger,
    ):
        ledger.execute("CREATE TABLE decisions (file_path TEXT, sha256 TEXT, labels TEXT)")
        rows = [(json.dumps(path), hashes[path], json.dumps(labels)) for path, labels in stored]
        ledger.executemany("INSERT INTO decisions VALUES (?, ?, ?)", rows)
    correct(project, "cat/0.jpg,dog\n")
    command(project, "restore")
    assert read_back(project) == [("cat/0.jpg", "exclude", None), ("cat/2.jpg", "owl", "changed")]
    correct(project, "")
    command(project, "forget")
    assert command(project) == "No decision is missing.\n"


def test_a_project_without_corrections_notices_nothing(project):
    project.stages("build_annotations")
    output = project.alone("split", PYTHONPROFILEIMPORTTIME="1")
    assert not re.search(r"corrections\.csv|\| +pandas\n", output)
    assert not (project / BACKUP).exists()


@pytest.mark.slow
def test_typed_rows_that_no_stage_has_read_outlive_two_dvc_exp_apply_in_a_sub_folder(project):
    project.stages("build_annotations")
    team = project.root.parent / "team"
    team.mkdir()
    project.root = project.root.rename(team / "vision")
    for name in (".git", ".dvc"):
        (project / name).rename(team / name)
    (project / "dvc.yaml").write_text("stages:\n  one:\n    cmd: echo 1 > one.txt\n")
    correct(project, "cat/2.jpg,dog\n")
    project.commit()
    project.run("dvc", "exp", "run", "--name", "first")
    correct(project, "cat/0.jpg,dog\ncat/2.jpg,exclude\n")
    for _ in range(2):
        project.run("dvc", "exp", "apply", "first")
    assert (project / "corrections.csv").read_text() == HEADER + "cat/2.jpg,dog\n"

    assert "lacks 2" in command(project)
    command(project, "restore")
    assert set(read_back(project)) == {("cat/0.jpg", "dog", None), ("cat/2.jpg", "exclude", None)}
    assert not (project / ".dvc").exists()
    correct(project, "")
    command(project, "forget")
    assert command(project) == "No decision is missing.\n"
