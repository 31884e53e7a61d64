import unicodedata

import pytest

from scenepipe.core.errors import ScenepipeError
from tests.drawing import write, zipped

A, B, NONE = ("train", "a"), ("train", "b"), ("unlabelled", "")
LAYOUTS = {
    "classes": {"a": A, "b": B},
    "sub-folders": {"a/2023/june": A, "a": A, "b/only": B},
    "unlabelled beside classes": {
        "a": A,
        "b": B,
        "Unlabeled": NONE,
        "no_label": NONE,
        "predict/deep": NONE,
    },
    "unlabelled beside a wrapper": {"images/a": A, "images/b": B, "unlabelled": NONE},
    "three sets": {
        **{"Training/a": A, "Training/b": B},
        **{"VALID/a": ("validation", "a"), "test_set/b": ("test", "b")},
    },
    "kaggle doubled": {
        **{"seg_train/seg_train/a": A, "seg_train/seg_train/b": B},
        **{"seg_test/seg_test/a": ("test", "a"), "seg_pred/seg_pred": NONE},
    },
    "kaggle plain": {
        "seg_train/a": A,
        "seg_train/b": B,
        "seg_test/a": ("test", "a"),
        "seg_pred": NONE,
    },
    "val stands in for test": {"train/a": A, "train/b": B, "val/b": ("test", "b")},
    "test without classes": {"train/a": A, "train/b": B, "test": NONE},
    "doubled test without classes": {"train/a": A, "train/b": B, "test/test": NONE},
    "one test class with sub-folders": {"train/a": A, "train/b": B, "test/b/x": ("test", "b")},
    "train alone": {"train/a": A, "train/b": B},
    "a class called train": {"bus": ("train", "bus"), "train": ("train", "train")},
}


def write_folders(root, folders):
    for folder in folders:
        write(root, f"{folder}/1.jpg")


@pytest.mark.parametrize(("wrapper", "as_zip"), [("", False), ("download/v2/", True)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(project, photos, name, wrapper, as_zip):
    write_folders(photos / wrapper, LAYOUTS[name])
    write(photos, "README.md", b"About these photos")
    if as_zip:
        project.set(data__source=str(zipped(photos, photos.with_suffix(".zip"))))
    expected = {f"{wrapper}{folder}/1.jpg": place for folder, place in LAYOUTS[name].items()}
    assert project.placed() == expected


def test_using_val_as_the_test_set_is_said(project, photos, capsys):
    write_folders(photos, LAYOUTS["val stands in for test"])
    project.placed()
    assert "used as the test set and validation is cut from train" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["train/a", "train/b", "extra/a"], "extra lie beside train. List"),
        (["train/a", "train/b", "training/a"], "name the same split"),
        (["val/a", "test/a"], "no train folder"),
        (["train", "test"], "no class folders"),
        ([".", "a", "b"], "outside any class folder"),
        (["train/a", "train/b", "val"], "no class folders in val/"),
    ],
)
def test_an_ambiguous_layout_shows_what_was_found_and_what_is_accepted(
    project, photos, folders, cause
):
    write_folders(photos, folders)
    with pytest.raises(ScenepipeError, match=f"(?s){cause}.*Found:.*images.*Accepted"):
        project.placed()


def test_one_stray_image_is_skipped(project, photos):
    for number in range(30):
        write(photos, f"{'ab'[number % 2]}/{number}.jpg")
    write(photos, "cover.jpg")
    assert len(project.placed()) == 30
    assert project.table("data/02_intermediate/skipped.csv")[0]["file_path"] == "cover.jpg"


def test_a_test_class_that_training_lacks_is_named(project, photos):
    write_folders(photos, ["train/a", "train/b", "train/c", "test/b", "test/c", "test/d"])
    with pytest.raises(ScenepipeError, match=r"no training images: d\."):
        project.placed()


def test_one_class_list_serves_all_sets_however_accents_are_stored(project, photos):
    mac = unicodedata.normalize("NFD", "forêt")
    write_folders(photos, ["train/a", "train/b", "train/forêt", "test/b", f"test/{mac}"])
    project.placed()
    rows = project.table("data/02_intermediate/test.csv")
    assert [(r["class_name"], r["class_index"]) for r in rows] == [("b", "1"), ("forêt", "2")]
    assert list(rows[0])[:4] == ["file_name", "file_path", "class_name", "class_index"]


def test_links_to_files_work_and_links_to_folders_are_refused(project, photos, tmp_path):
    write_folders(photos, "ab")
    write(tmp_path, "elsewhere/2.jpg")
    (photos / "a/link.jpg").symlink_to(tmp_path / "elsewhere/2.jpg")
    assert project.placed()["a/link.jpg"] == A
    (photos / "c").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ScenepipeError, match=r"links to folders \(c\). DVC cannot see"):
        project.placed()


TABLES = {
    "clean": "path,label\nimg/1.jpg,NA\nimg/2.JPG,001\n",
    "bom, semicolons, crlf": "\ufeffpath;label\r\nimg/1.jpg;NA\r\nimg/2.JPG;001\r\n",
    "tabs": "path\tlabel\nimg/1.jpg\tNA\nimg/2.JPG\t001",
    "blank rows": "\npath,label,\n,,\nimg/1.jpg,NA,\n\n img/2.JPG , 001 ,\n",
    "title row": "My photos, 2024\n\npath;label\nimg/1.jpg;NA\nimg/2.JPG;001\n",
    "excel hint": "sep=;\npath;label\nimg/1.jpg;NA\nimg/2.JPG;001\n",
    "other headers": ",id,Class Name,File Name\n0,7,NA,img/1.jpg\n1,8,001,img/2.JPG\n",
    "backslashes": "path,label\nimg\\1.jpg,NA\n.\\img\\2.JPG,001\n",
    "absolute paths": "path,label\nC:\\me\\img\\1.jpg,NA\n/home/me/img/2.jpg,001\n",
    "no extension": "image_id,category\n1,NA\n2,001\n",
    "a repeated row": 'path,label\n"img/1.jpg","NA"\nimg/2.JPG,001\nimg/1.jpg,NA\n',
}


@pytest.mark.parametrize("name", TABLES)
def test_labels_csv_reads_the_same_however_it_was_saved(project, photos, name):
    for path in ("img/1.jpg", "img/2.JPG", "img/3.jpg"):
        write(photos, f"set/{path}")
    write(photos, "set/Labels.csv", TABLES[name].encode())
    assert project.placed() == {
        "set/img/1.jpg": ("train", "NA"),
        "set/img/2.JPG": ("train", "001"),
        "set/img/3.jpg": NONE,
    }


def test_labels_csv_gives_splits_and_groups(project, photos):
    for number in range(5):
        write(photos, f"{number}.jpg")
    table = 'path,label,split,patient\n0,"a,b",train,p\n1,c,,q\n2,c,Val,r\n3,c,TEST,s\n4,,test,\n'
    write(photos, "labels.csv", table.encode())
    places = [("train", "a,b"), ("train", "c"), ("validation", "c"), ("test", "c"), NONE]
    assert list(project.placed().values()) == places
    assert [row["group"] for row in project.table("data/02_intermediate/train.csv")] == list("pqr")


def test_bad_rows_are_reported_together(project, photos):
    for path in ("1.jpg", "2.jpg", "2.png", "3.jpg"):
        write(photos, path)
    rows = ["1.jpg,a,train", "2,a", ",a", "3.jpg,a,,b"]
    write(photos, "labels.csv", "\n".join(["path,label,split", *rows]).encode())
    with pytest.raises(ScenepipeError) as error:
        project.placed()
    causes = ["could be", "is empty", "more cells"]
    _, *lines = str(error.value).splitlines()
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 3):
        assert f"line {number}: " in line
        assert cause in line


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"path,label\ngone.jpg,a\n", "No column of labels.csv names the images, such as 1.jpg"),
        (b'path,label\n1.jpg,"a\n2.jpg,b\n', "a quote is not closed"),
        (b"path,class,category\n1.jpg,a,b\n1.jpg,a,c\n", "class, category could be the label"),
        ("path,label\n1.jpg,forêt\n".encode("cp1252"), "CSV UTF-8"),
        ("path,label\n1.jpg,a\n".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_an_unclear_labels_csv_names_the_cause(project, photos, data, cause):
    write(photos, "1.jpg")
    write(photos, "labels.csv", data)
    with pytest.raises(ScenepipeError, match=cause):
        project.placed()
