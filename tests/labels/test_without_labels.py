"""Sources in which little or nothing is labelled yet."""

import pytest
from PIL import ImageOps

from scenepipe.core.errors import ScenepipeError
from tests.drawing import blotches, encoded, write
from tests.labels.listed import manifest_of

TRAIN, UNLABELLED = (f"data/02_intermediate/{name}.csv" for name in ("train", "unlabelled"))


def shots(*folders):
    return [f"{folder}IMG_{number}.jpg" for folder in folders for number in range(3)]


@pytest.mark.parametrize("folder", ["", "holiday/", "DCIM/100APPLE/", "unlabelled/a/"])
def test_images_that_no_folder_divides_are_unlabelled(folder):
    manifest = manifest_of(shots(folder), {"README.txt": "From May.", "info.json": '{"a": 1}'})
    assert not manifest.labels
    assert "All images count as unlabelled" in manifest.notices[0]


@pytest.mark.parametrize("folders", [("DCIM/100APPLE/", "DCIM/101APPLE/"), ("2023/", "2024-05/")])
def test_camera_folders_are_classes_until_the_param_says_no(folders):
    manifest = manifest_of(shots(*folders), {})
    assert len(manifest.training_classes()) == 2
    assert "set data.labels to none" in manifest.notices[-1]
    manifest = manifest_of(shots(*folders), {}, labels="none", task="multi")
    assert (manifest.task, manifest.labels) == ("multi", {})


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("truth.csv", "file,label\nother.jpg,a\n", "No column of truth.csv names the images"),
        ("annotations.json", '{"images": [1]}', "annotations.json"),
        ("sheet.xlsx", "", "sheet.xlsx is in a format that is not read"),
        ("m.csv", b"\xff", "not UTF-8"),
    ],
)
def test_labels_that_were_probably_missed_still_stop_the_stage(name, text, message):
    with pytest.raises(ScenepipeError, match=f"(?s){message}.*none"):
        manifest_of(shots(""), {name: text})
    assert not manifest_of(shots(""), {name: text}, labels="none").training_classes()


def test_a_lone_folder_of_good_parts_is_told_of_anomaly_detection(project, photos):
    for path in shots("good/"):
        write(photos, path)
    with pytest.raises(ScenepipeError, match=r"(?s)one class.*anomaly detection"):
        project.split()
    assert "Anomaly detection" in manifest_of(shots("gut/"), {}).notices[0]


def test_one_class_will_do_beside_unlabelled_images(project, photos):
    for path in ("cats/1.jpg", "unlabelled/2.jpg"):
        write(photos, path)
    assert list(project.placed().values()) == [("train", "cats"), ("unlabelled", "")]


@pytest.mark.parametrize(
    ("tables", "params"),
    [
        ({"m.csv": "file,patient\n0.jpg,A\n1.jpg,A\n2.jpg,B\n3.jpg,B\n"}, {"labels": "none"}),
        ({"m.csv": "file,label,patient\n0.jpg,a,A\n1.jpg,b,A\n2.jpg,,B\n3.jpg,,B\n"}, {}),
        (
            {
                "train.csv": "file,label,patient\n0.jpg,a,A\n1.jpg,b,A\n",
                "test.csv": "file,patient\n2.jpg,B\n3.jpg,B\n",
            },
            {},
        ),
    ],
)
def test_unlabelled_images_keep_their_groups(tables, params):
    manifest = manifest_of(
        [f"{number}.jpg" for number in range(4)], tables, group_column="patient", **params
    )
    assert (manifest.split_of("3.jpg"), manifest.groups["3.jpg"]) == ("unlabelled", "B")


def test_unlabelled_copies_join_a_family_and_change_no_labelled_row(project, photos):
    for number in range(6):
        write(photos, f"{'ab'[number % 2]}/{number}.jpg", encoded(blotches(number), quality=95))
    project.placed()
    before = project.bytes(TRAIN)
    for number in range(6):
        write(photos, f"unlabelled/copy{number}.png", encoded(blotches(number), "PNG"))
    write(photos, "unlabelled/mirror.png", encoded(ImageOps.mirror(blotches(0)), "PNG"))
    project.placed()
    assert project.bytes(TRAIN) == before
    rows = {row["file_name"]: row for row in project.table(TRAIN) + project.table(UNLABELLED)}
    assert all(rows[f"copy{n}.png"]["copy_id"] == rows[f"{n}.jpg"]["copy_id"] for n in range(6))
    assert rows["mirror.png"]["family"] == rows["0.jpg"]["family"]
    assert rows["mirror.png"]["copy_id"] != rows["0.jpg"]["copy_id"]
