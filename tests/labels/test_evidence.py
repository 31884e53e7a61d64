"""What a file says about labels or splits is used, agrees with what is used, or stops the stage."""

import io
import json
import pickle
import subprocess
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

from scenepipe.core.errors import ScenepipeError
from scenepipe.images.source import open_source
from tests.drawing import blotches, encoded, write
from tests.labels.listed import answers, lines_to_paste, manifest_of, places
from tests.labels.test_label_tables import CLASSES, FLAT, ROWS, table

IN_FOLDERS = [f"images/{c}/p{n}.jpg" for n, c in ROWS]
WITH_TEST = {
    path: ("train" if n < 9 else "test", c) for path, (n, c) in zip(IN_FOLDERS, ROWS, strict=True)
}
LISTS = {
    "meta/train.txt": table("", "{c}/p{n}", ROWS[:9]),
    "meta/test.txt": table("", "{c}/p{n}", ROWS[9:]),
}


@pytest.mark.parametrize("labels", ["auto", "folders"])
@pytest.mark.parametrize(
    "tables",
    [
        LISTS,
        LISTS | {"meta/test.json": json.dumps({c: [f"{c}/p{n}"] for n, c in ROWS[9:]})},
        {
            "m.csv": table("name,label,split", "p{n},{c},train", ROWS[:9])
            + table("", "p{n},{c},test", ROWS[9:])
        },
        {"parts.json": json.dumps({"train": IN_FOLDERS[:9], "test": IN_FOLDERS[9:]})},
        {"test.txt": "p9.jpg 0\np10.jpg 1\np11.jpg 2\n"},
    ],
)
def test_a_split_beside_class_folders_is_used(tables, labels):
    assert places(manifest_of(IN_FOLDERS, tables, labels=labels)) == WITH_TEST


def test_rival_splits_are_questioned():
    rivals = {name.replace(".", "1."): text for name, text in LISTS.items()}
    rivals |= {
        "meta/train2.txt": table("", "p{n}", ROWS[3:]),
        "meta/test2.txt": table("", "p{n}", ROWS[:3]),
    }
    first, _, neither = answers(IN_FOLDERS, rivals)
    assert neither == {"split_column": "none"}
    assert places(manifest_of(IN_FOLDERS, rivals, **first)) == WITH_TEST


def test_a_table_does_not_quietly_train_on_the_test_folder():
    images = [f"{('train', 'test')[n // 6]}/{c}/p{n}.jpg" for n, c in ROWS]
    lines = answers(images, {"m.csv": table("file,split", "p{n},train")})
    assert lines == [{"split_column": "split"}, {"split_column": "none"}]


@pytest.mark.parametrize("header", ["label", "Art"])
def test_a_table_that_disagrees_with_the_folders_is_questioned(header):
    images = [f"{('phone', 'camera')[n % 2]}/p{n}.jpg" for n, _ in ROWS]
    tables = {"m.csv": table(f"file,{header}", "p{n},{c}")}
    assert answers(images, tables) == [{"labels": "m.csv"}, {"labels": "folders"}]


def test_codes_that_agree_with_the_folders_label_a_flat_test_folder():
    images = [f"train/{c}/p{n}.jpg" for n, c in ROWS[:9]] + [f"test/p{n}.jpg" for n in (9, 10, 11)]
    codes = [(n, n % 3) for n, _ in ROWS]
    tables = {
        "Test.csv": table("Path,ClassId", "p{n},{c}", codes[9:]),
        "Train.csv": table("Path,ClassId", "p{n},{c}", codes[:9]),
    }
    assert places(manifest_of(images, tables))["test/p10.jpg"] == ("test", "sea")


def test_a_row_s_label_tells_images_of_one_name_apart():
    images = [f"{c}/{n // 3}.jpg" for n, c in ROWS]
    rows = [f"{n // 3}.jpg,{c},{'test' if n > 8 else 'train'}" for n, c in ROWS]
    manifest = manifest_of(images, {"m.csv": "\n".join(["file,label,split", *rows])})
    assert list(manifest.labels_in("test")) == images[9:]


def workbook(text):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", text)
    return file.getvalue()


XML = table("", '<image name="p{n}.jpg"><tag label="k{pair}"/></image>')
UNREAD = {
    "cvat.xml": XML,
    "notes.xlsx": workbook(XML),
    "parts.pkl": pickle.dumps({"test": FLAT}, 0),
    "m.csv": table("file,label", "p{n}.jpg,{c}").encode("utf-16"),
    "via.json": json.dumps({"all": {path: {"regions": [{"kind": "x"}]} for path in FLAT}}),
}


@pytest.mark.parametrize("name", UNREAD)
def test_a_format_that_is_not_read_stops_the_stage(name):
    tables = {name: UNREAD[name]}
    assert answers(IN_FOLDERS, tables) == [{"exclude": [f"/{name}"]}]
    assert answers(FLAT, tables) == [{"labels": "none"}]
    assert name in manifest_of(IN_FOLDERS, tables, labels="folders").notices[-1]


def test_files_that_label_nothing_are_passed_over():
    tables = {
        "sums.txt": table("", "a{n}f  p{n}.jpg"),
        "sizes.csv": table("file,width,height", "p{n},{pair},3"),
        "gallery.html": XML,
        "classes.txt": "\n".join(CLASSES),
    }
    assert not manifest_of(IN_FOLDERS, tables).notices


def test_a_file_for_each_image_must_agree_with_the_folders():
    def sidecars(name):
        return {f"xml/p{n}.xml": f"<object><name>{name.format(c=c, n=n)}</name>" for n, c in ROWS}

    assert manifest_of(IN_FOLDERS, sidecars("a {c}")).training_classes() == set(CLASSES)
    assert answers(IN_FOLDERS, sidecars("k{n}")) == [{"labels": "folders"}]
    assert answers(FLAT, sidecars("{c}")) == [{"labels": "none"}]


@pytest.mark.parametrize("name", ["{c}/p{n}.png", "{c}/p{n}_mask.jpg", "{c}/masks/p{n}.jpg"])
def test_masks_stop_the_stage_until_they_are_excluded_or_confirmed(project, photos, name):
    for n, c in ROWS:
        write(photos, f"{c}/p{n}.jpg")
        mask = Image.new("L", (64, 64))
        ImageDraw.Draw(mask).ellipse([n, 20, 30 + n, 44], 255)
        write(photos, name.format(c=c, n=n), encoded(mask.convert("RGB")))
    with pytest.raises(ScenepipeError, match="12 images look like masks") as error:
        project.placed()
    for line, count in zip(lines_to_paste(error.value), (12, 24), strict=True):
        project.set(data__exclude=line["exclude"])
        assert len(project.placed()) == count


def test_a_repository_s_own_folders_are_questioned():
    images = [*IN_FOLDERS, "docs/cover.jpg"]
    assert answers(images, {}) == [{"exclude": ["/docs"]}, {"labels": "folders"}]
    assert manifest_of(images, {}, exclude=["docs"]).training_classes() == set(CLASSES)


@pytest.mark.parametrize("name", ["split.txt", "test_list.mat"])
def test_a_file_called_after_a_split_is_not_passed_over(name):
    assert answers(IN_FOLDERS, {name: "1 0\n2 1\n"}) == [{"exclude": [f"/{name}"]}]


def test_a_table_of_patients_does_not_leave_their_folders_as_the_classes():
    images = [f"p{n}/scan.png" for n, _ in ROWS]
    assert answers(images, {"m.csv": table("patient,label", "p{n},{c}")}) == [
        {"exclude": ["/m.csv"]}
    ]
    assert manifest_of(images, {"m.csv": table("class,name", "p{n},kind {n}")}).labels


def test_a_file_that_names_the_images_only_by_number_is_not_passed_over():
    tables = {"m.csv": table("nr,label", "{n},k{pair}")}
    assert answers(IN_FOLDERS, tables) == [{"exclude": ["/m.csv"]}]


@pytest.mark.parametrize("name", ["train.csv", "test.csv"])
def test_the_name_of_the_only_table_of_labels_is_no_split(name):
    tables = {name: table("file,label", "p{n},{c}"), "val.txt": table("", "p{n}", ROWS[9:])}
    assert list(manifest_of(FLAT, tables).labels_in("train")) == FLAT[:9]


def test_a_class_called_mask_holds_no_masks(project, photos):
    for n, _ in ROWS:
        write(photos, f"{('mask', 'face')[n % 2]}/{n // 2}.jpg")
    assert len(project.placed()) == 12


def test_rows_for_excluded_files_are_not_missing():
    manifest = manifest_of(FLAT, {"m.csv": table("file,label", "p{n},{c}")}, exclude=["p1*"])
    assert (len(manifest.labels), manifest.missing) == (9, [])


def test_a_table_outside_the_source_is_linked_into_the_project(project, photos, tmp_path):
    for path in FLAT:
        write(photos, path)
    outside = tmp_path / "my labels.csv"
    outside.write_text(table("file,label", f"{photos}/images/p{{n}}.jpg,{{c}}"))
    project.set(data__labels=str(outside))
    with pytest.raises(ScenepipeError, match="DVC would not see edits") as error:
        project.placed()
    subprocess.run(str(error.value).splitlines()[-1], shell=True, cwd=project.root, check=True)
    for labels in (str(outside), "data/labels/my labels.csv", "auto"):
        project.set(data__labels=labels)
        assert project.placed()[FLAT[1]] == ("train", "sea")


@pytest.mark.slow
def test_dvc_sees_an_edit_to_a_linked_table_and_git_does_not(project, photos, tmp_path):
    for path in FLAT:
        write(photos, path)
    outside = tmp_path / "mine.csv"
    outside.write_text(table("file,label", "p{n},{c}"))
    (project / "data/labels/mine.csv").symlink_to(outside)
    assert project.repro("build_annotations") == ["build_annotations"]
    outside.write_text(table("file,label", "p{n},new {c}"))
    assert project.repro("build_annotations") == ["build_annotations"]
    assert "mine.csv" not in project.run("git", "status", "--porcelain", "--untracked-files=all")


def write_parquet(path, rows, label, feature):
    """As Hugging Face's `datasets` writes it."""
    images = [{"bytes": encoded(blotches(n)), "path": f"p{n}.jpg" if n % 2 else None} for n in rows]
    info = json.dumps({"info": {"features": {"image": {"_type": "Image"}, "label": feature}}})
    data = pa.table(
        {"image": images, "label": list(map(label, rows))}, metadata={"huggingface": info}
    )
    path.parent.mkdir(exist_ok=True)
    pq.write_table(data, path, row_group_size=2)


def test_parquet_files_are_a_source(project, photos):
    names = {"names": CLASSES, "_type": "ClassLabel"}
    write_parquet(photos / "data/train-00000-of-00002.parquet", range(3), lambda n: n % 3, names)
    write_parquet(photos / "data/train-00001-of-00002.parquet", range(3, 6), lambda n: n % 3, names)
    write_parquet(
        photos / "data/test-00000-of-00001.parquet", (7, 8), lambda n: 1 if n == 7 else -1, names
    )
    write(photos, "README.md", b"A data set")
    placed = project.placed()
    assert placed.pop("data/test/0000000-p7.jpg") == ("test", "sea")
    assert placed.pop("data/test/0000001") == ("unlabelled", "")
    assert list(placed.values()) == [("train", name) for name in CLASSES * 2]

    write_parquet(photos / "one.parquet", range(4), lambda n: [0, 1 + n % 2], {"feature": names})
    project.set(data__source=str(photos / "one.parquet"))
    assert project.placed()["one/0000001-p1.jpg"] == ("train", '["forest", "street"]')
    (photos / "one.parquet").write_text("version https://git-lfs")
    with pytest.raises(ScenepipeError, match="not a whole Parquet file"):
        project.placed()


@pytest.mark.parametrize("is_source", [False, True])
@pytest.mark.parametrize(("name", "found"), [("a.npz", "holds arrays"), ("a.csv", "Pixel values")])
def test_arrays_and_pixel_tables_are_named_as_such(project, photos, name, found, is_source):
    write(photos, name, b"label,pixel0,pixel1\n1,0,255\n")
    project.set(data__source=str(photos / name if is_source else photos))
    with pytest.raises(ScenepipeError, match=f"{found}.*Save each image"):
        project.placed()


def test_a_parquet_file_beside_images_is_no_source(photos):
    write(photos, "1.jpg")
    write(photos, "scores.parquet", b"")
    assert "1.jpg" in open_source(photos).files
