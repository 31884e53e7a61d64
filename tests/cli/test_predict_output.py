"""`--output` replaces nothing that a user would miss."""

import sys

import pytest

from scenepipe import ScenepipeError
from scenepipe.cli.output import text_output
from scenepipe.core.outputs import output_file
from tests import awkward_model
from tests.drawing import contents, encoded, shape, write

trained, cli = awkward_model.trained, awkward_model.cli


@pytest.mark.slow
def test_no_output_overwrites_an_image(cli, photos):
    write(photos, "other.png", encoded(shape("disc", 0), "PNG"))
    before = contents(photos)
    assert "would overwrite" in cli("--force", "--output", "b.jpg", "deep", status=1).stderr
    for output in ("b.jpg", "other.png"):
        cli("b.jpg", "--output", output, command="explain", status=1)
    assert contents(photos) == before
    for _ in range(2):  # An earlier heat map may be replaced.
        cli("b.jpg", "--class", "NA", command="explain")


@pytest.mark.slow
def test_only_our_own_untouched_output_is_replaced_unless_forced(cli, photos):
    table = photos / "labels.csv"
    table.write_text("file_path,label\nb.jpg,NA\n")
    assert "--force" in cli("b.jpg", "--output", table, status=1).stderr
    assert table.read_text() == "file_path,label\nb.jpg,NA\n"

    cli("b.jpg", "--output", table, "--force")
    table.chmod(0o600)
    cli(".", "--output", "labels.csv")
    lines = table.read_bytes().splitlines(keepends=True)
    assert len(lines) == 4
    assert lines[0].startswith(b"\xef\xbb\xbffile_path")  # For Excel, since a class has an accent.
    assert sys.platform == "win32" or table.stat().st_mode & 0o777 == 0o600

    table.write_bytes(b"".join(lines[:3]))  # The user has removed a wrong answer.
    assert "edited" in cli(".", "--output", table, status=1).stderr
    assert table.read_bytes() == b"".join(lines[:3])


@pytest.mark.slow
def test_a_mistyped_or_empty_input_leaves_the_old_output(cli, photos):
    cli("b.jpg", "--output", "out.json")
    write(photos, "notes/a.txt", b"notes")
    before = contents(photos)
    for inputs in (["holidy"], ["deep", "holidy"], ["notes"]):
        assert "left as it was" in cli(*inputs, "--output", "out.json", status=1).stderr
    assert contents(photos) == before


def test_two_runs_at_once_leave_one_whole_output_that_is_still_ours(tmp_path):
    path = tmp_path / "out.csv"
    with text_output(path, force=False) as first:
        first.write("first\n")
        first.flush()
        with text_output(path, force=False) as second:
            second.write("second, and longer\n")
        first.write("whole\n")
    assert path.read_text() == "first\nwhole\n"
    for number in range(12):
        with text_output(path, force=False) as file:
            file.write(f"{number}")
    assert contents(tmp_path) == {path: b"11"}


def test_a_table_that_is_saved_during_a_run_stays(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.raises(ScenepipeError, match="--force"), text_output(path, force=False):
        path.write_text("mine")
    assert contents(tmp_path) == {path: b"mine"}


def save(path, content, signature):
    with output_file(path, "wb", signature) as file:
        file.write(signature + content)


def test_an_output_from_elsewhere_is_known_by_its_signature_and_an_edited_one_stays(tmp_path):
    page = tmp_path / "page.html"
    page.write_bytes(b"<ours> from another machine")
    save(page, b"first", b"<ours>")
    save(page, b"second", b"<ours>")
    with pytest.raises(ScenepipeError, match="would overwrite"):
        save(page, b"", b"<another command>")
    page.write_bytes(b"<ours>second, with my notes")
    for taken in (page, tmp_path):
        with pytest.raises(ScenepipeError, match="move it away"):
            save(taken, b"third", b"<ours>")
    assert contents(tmp_path) == {page: b"<ours>second, with my notes"}
