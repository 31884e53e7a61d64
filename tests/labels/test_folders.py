"""Folders and file names as public data sets have them."""

import sys

import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.labels.folders import read_folders
from tests.drawing import write, zipped
from tests.labels.listed import manifest_of, places

SKIPPED = "data/02_intermediate/skipped.csv"
A, B, NONE = ("train", "a"), ("train", "b"), ("unlabelled", "")
TEST, VALIDATION = ("test", "a"), ("validation", "a")
LAYOUTS = [
    {"Final_Training/Images/a": A, "Final_Training/Images/b": B, "Final_Test/Images/a": TEST},
    {"Final_Training/Images/a": A, "Final_Training/Images/b": B, "Final_Test/Images": NONE},
    {"cars_train/a": A, "cars_train/b": B, "cars_test/a": TEST},
    {"train2017/a": A, "train2017/b": B, "val2017/a": VALIDATION, "test2018": NONE},
    {"training/a": A, "training/b": B, "validation/a": VALIDATION, "evaluation/a": TEST},
    {"train/a": A, "train/b": B, "eval/a": VALIDATION, "test/a": TEST},
    {"entrenamiento/a": A, "entrenamiento/b": B, "prueba/a": TEST},
    {"train_station/x": ("train", "train_station"), "test_tube/x": ("train", "test_tube")},
    {"test1": ("train", "test1"), "test2": ("train", "test2")},
]


@pytest.mark.parametrize("folders", LAYOUTS)
def test_names_of_splits(folders):
    manifest = read_folders([f"{folder}/1.jpg" for folder in folders], [], 0)
    assert places(manifest) == {f"{name}/1.jpg": at for name, at in folders.items() if at != NONE}


def test_a_stray_folder_beside_the_sets_is_named_and_left_out(project, photos, capsys):
    for folder in ("train/a", "train/b", "test/a", "samples"):
        write(photos, f"{folder}/1.jpg")
    assert project.placed() == {"train/a/1.jpg": A, "train/b/1.jpg": B, "test/a/1.jpg": TEST}
    assert "beside the splits: samples (1 images)" in capsys.readouterr().out


@pytest.mark.parametrize("as_zip", [False, True])
def test_an_empty_class_does_not_turn_the_other_one_s_folders_into_classes(project, photos, as_zip):
    write(photos, "cats/2023/1.jpg")
    write(photos, "cats/2024/1.jpg")
    (photos / "dogs").mkdir()
    if as_zip:
        project.set(data__source=str(zipped(photos, photos.with_suffix(".zip"))))
    with pytest.raises(ScenepipeError, match="dogs holds no images, which leaves only one class"):
        project.placed()


def test_years_as_classes_are_questioned_where_no_empty_folder_shows():
    manifest = manifest_of(["cats/2023/1.jpg", "cats/2024/1.jpg"], {})
    assert "only say when the images were taken" in manifest.notices[0]


def test_an_empty_folder_beside_a_plain_wrapper_changes_nothing():
    manifest = read_folders(["images/a/1.jpg", "images/b/1.jpg"], ["models"], 0)
    assert manifest.training_classes() == {"a", "b"}


def test_splits_inside_the_class_folders():
    expected = {"a/train/1.jpg": A, "b/train/1.jpg": B, "a/test/1.jpg": TEST}
    assert places(manifest_of(expected, {})) == expected


def test_deep_nesting():
    deep = "x/" * (sys.getrecursionlimit() + 100)
    paths = [f"{deep}train/{'train/' * 1100}a/{deep}1.jpg", f"{deep}train/{'train/' * 1100}b/1.jpg"]
    assert read_folders([*paths, f"{deep}test/a/1.jpg"], [], 0).training_classes() == {"a", "b"}


def test_notes_annotations_and_videos_count_toward_no_limit(project, photos, capsys):
    for path in ("a/1.jpg", "b/1.jpg"):
        write(photos, path)
    for path in ("a/1.xml", "a/1.jpg.pts", "b/notes.txt", "b/clip.MP4", "c/clip.mov", "LICENSE"):
        write(photos, path, b"<annotation/>")
    project.set(data__max_skipped=0)
    assert project.placed() == {"a/1.jpg": A, "b/1.jpg": B}
    assert project.table(SKIPPED) == []
    assert "No class comes from c" in capsys.readouterr().out
    write(photos, "a/2.cr2", b"a photo that cannot be read")
    with pytest.raises(ScenepipeError, match=r"data\.max_skipped"):
        project.placed()


def test_a_dangling_link_is_skipped(project, photos):
    for number in range(20):
        write(photos, f"{'ab'[number % 2]}/{number}.jpg")
    (photos / "a/link.jpg").symlink_to("gone.jpg")
    assert len(project.placed()) == 20
    assert [row["file_path"] for row in project.table(SKIPPED)] == ["a/link.jpg"]


@pytest.mark.parametrize("name", ["{}.{}.jpg", "{}_{}.jpg", "{}{}.jpg", "{} ({}).jpg"])
def test_classes_in_file_names(project, photos, capsys, name):
    classes = ("cat", "great_dane")
    expected = {f"train/{name.format(c, n)}": ("train", c) for c in classes for n in range(3)}
    expected["test1/1.jpg"] = NONE
    for path in expected:
        write(photos, path)
    assert project.placed() == expected
    assert "Labels come from the file names" in capsys.readouterr().out


def test_the_names_that_cameras_give_are_classes_only_on_request(project, photos):
    for number in range(6):
        write(photos, f"{('IMG', 'DSC')[number % 2]}_{number}.jpg")
    assert set(project.placed().values()) == {NONE}
    project.set(data__labels="names")
    assert set(project.placed().values()) == {("train", "IMG"), ("train", "DSC")}


def test_classes_are_numbered_in_natural_order(project, photos):
    for name in ("1", "10", "2"):
        write(photos, f"{name}/1.jpg")
    project.placed()
    rows = project.table("data/02_intermediate/train.csv")
    assert {r["class_name"]: r["class_index"] for r in rows} == {"1": "0", "2": "1", "10": "2"}
