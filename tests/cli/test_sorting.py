"""`predict --sort-into` copies, and never moves, overwrites or leaves its folder."""

import os
import shutil
import subprocess
import sys
import unicodedata
from pathlib import PureWindowsPath

import pytest
import typer
from hypothesis import example, given
from hypothesis import strategies as st

from scenepipe import Prediction, ScenepipeError
from scenepipe.cli.model_commands import predict
from scenepipe.cli.sorting import Sorter, folder_names
from tests.drawing import contents, write, zipped
from tests.releases import FIXTURES

MODEL, IMAGES = FIXTURES / "frozen/model.onnx", FIXTURES / "images"
DISC, TRIANGLE = ((IMAGES / name).read_bytes() for name in ("disc.jpg", "triangle.jpg"))


def tree(folder):
    return {path.relative_to(folder).as_posix(): data for path, data in contents(folder).items()}


def answer(*labels, confidence=1, unfamiliar=False):
    return Prediction("", confidence, {}, labels=list(labels), unfamiliar=unfamiliar)


def test_equal_names_from_folders_and_zips_are_all_kept_and_a_rerun_adds_nothing(
    photos, tmp_path, capsys
):
    write(photos, "a/x.jpg", DISC)
    write(photos, "b/x.jpg", DISC + b"other")
    write(photos, "c/x.jpg", TRIANGLE)
    os.utime(photos / "a/x.jpg", (1e9, 1e9))
    inputs = [photos / "a", zipped(photos / "b", tmp_path / "b.zip"), photos / "c/x.jpg"]
    before, sorted_ = contents(photos), tmp_path / "sorted"
    predict(MODEL, inputs, sort_into=sorted_)
    first = tree(sorted_)
    assert (first["disc/x.jpg"], first["triangle/x.jpg"]) == (DISC, TRIANGLE)
    assert sorted(first.values()) == sorted(before.values())
    assert (sorted_ / "disc/x.jpg").stat().st_mtime == 1e9
    assert len(capsys.readouterr().out.splitlines()) == 4

    predict(MODEL, inputs[::-1], sort_into=sorted_)
    assert (tree(sorted_), contents(photos)) == (first, before)
    assert "Already there: 3" in capsys.readouterr().err


@pytest.mark.parametrize("inside", ["sorted", "."])
def test_copies_inside_the_input_are_not_taken_for_new_images(photos, inside, capsys):
    shutil.copytree(IMAGES, photos, dirs_exist_ok=True)
    for _ in range(2):
        predict(MODEL, [photos], sort_into=photos / inside)
        assert len(capsys.readouterr().out.splitlines()) == 4
        assert len(contents(photos)) == 6


def test_a_cut_image_without_an_ending_is_an_error_and_a_note_is_not(photos, capsys):
    write(photos, "whole", DISC)
    write(photos, "notes", b"BMI of each patient")
    predict(MODEL, [photos])
    write(photos, "1.2.826.0.1", DISC[:900])
    with pytest.raises(typer.Exit):
        predict(MODEL, [photos])
    assert "Error: " + (photos / "1.2.826.0.1").as_posix() in capsys.readouterr().err


def test_unsure_images_can_be_sorted_again(tmp_path):
    predict(MODEL, [IMAGES], sort_into=tmp_path, min_confidence=1)
    assert os.listdir(tmp_path) == ["unsure"]
    predict(MODEL, [tmp_path / "unsure"], sort_into=tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["disc", "square", "triangle", "unsure"]


def test_each_label_gets_a_copy_and_doubtful_images_stay_apart(tmp_path):
    sorter = Sorter(tmp_path, ["..", "Unsure", "a/b", "cat"], min_confidence=0.8)
    answers = {
        "1": answer("a/b", "cat"),
        "2": answer(),
        "3": answer("cat", confidence=0.7),
        "4": answer("cat", confidence=0.7, unfamiliar=True),
        "5": answer("Unsure", ".."),
    }
    for name, prediction in answers.items():
        sorter.place(prediction, name, b"image", None)
    expected = {"a_b/1", "cat/1", "no label/2", "unsure/3", "unfamiliar/4", "Unsure (2)/5", "__/5"}
    assert set(tree(tmp_path)) == expected
    assert "a/b is in a_b" in sorter.summary()


@given(st.lists(st.text(min_size=1) | st.text("./\\ aA", min_size=1), unique=True, max_size=8))
@example(["..", ".", "/etc", "CON", "nul.txt", "C:", "a/b", "a_b", "A_B", "UNSURE", "é" * 300])
@example(["\u00ea", "e\u0302", "x" * 199 + ".y"])
def test_every_class_gets_a_plain_folder_of_its_own(classes):
    names = list(folder_names(classes).values())
    folded = {unicodedata.normalize("NFC", name).casefold() for name in names}
    assert len(folded - {"unsure", "unfamiliar", "no label"}) == len(classes)
    for name in names:
        assert PureWindowsPath("root", name).parts == ("root", name)
        assert name == name.strip(". ")
        assert name.upper().partition(".")[0] not in ("CON", "NUL")
        assert len(name.encode()) <= 255


def test_a_class_whose_name_is_plain_keeps_it():
    assert folder_names(["a/b", "a_b"]) == {"a/b": "a_b (2)", "a_b": "a_b"}


def test_no_link_or_file_is_written_through(tmp_path):
    sorted_, outside = tmp_path / "sorted", tmp_path / "outside"
    (sorted_ / "disc").mkdir(parents=True)
    outside.mkdir()
    (sorted_ / "disc/disc.jpg").symlink_to(outside / "new.jpg")
    predict(MODEL, [IMAGES / "disc.jpg"], sort_into=sorted_)
    assert list(contents(sorted_).values()) == [DISC]

    (sorted_ / "square").symlink_to(outside)
    for place in (sorted_, IMAGES / "disc.jpg"):
        with pytest.raises(ScenepipeError, match="a file or a link"):
            predict(MODEL, [IMAGES], sort_into=place)
    assert not os.listdir(outside)


KILLED_WHILE_WRITING = """
import pathlib, resource, signal, sys
from scenepipe import Prediction
from scenepipe.cli.sorting import Sorter

signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Going past the limit then kills.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sorter = Sorter(pathlib.Path(sys.argv[1]), ["cat"], None)
sorter.place(Prediction("cat", 1, {}, labels=["cat"]), "a.jpg", bytes(100_000), None)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It has no limit on a file's size.")
def test_a_killed_run_leaves_no_cut_image_and_the_next_one_finishes(tmp_path):
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED_WHILE_WRITING, tmp_path])
    assert killed.returncode < 0
    assert not (tmp_path / "cat/a.jpg").exists()
    Sorter(tmp_path, ["cat"], None).place(answer("cat"), "a.jpg", bytes(100_000), None)
    assert tree(tmp_path) == {"cat/a.jpg": bytes(100_000)}


def test_a_file_system_without_links_is_sorted_into_as_well(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    for data in (b"first", b"second", b"first"):
        Sorter(tmp_path, ["cat"], None).place(answer("cat"), "a.jpg", data, None)
    assert sorted(tree(tmp_path).values()) == [b"first", b"second"]
