"""Labelled images from outside a project, to score a model on."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from PIL import ImageOps

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.errors import ScenepipeError
from scenepipe.data.duplicates.find import seen_in_training
from scenepipe.data.external import list_labelled
from scenepipe.data.params import Reading
from scenepipe.images.source import open_source
from tests.drawing import blotches, encoded, write


def listed(folder, task="single", classes=("cat", "dog")):
    found = list_labelled(open_source(folder), Reading(task=task, classes=classes))
    return {each.file_path: (each.supplied_split, *each.labels) for each in found.images}


@pytest.mark.parametrize(
    "expected",
    [
        {"cat/1.jpg": ("train", "cat")},
        {"cat/2023/1.jpg": ("train", "cat"), "cat/2024/1.jpg": ("train", "cat")},
        {"test/cat/1.jpg": ("train", "cat"), "test/fox/1.jpg": ("train", "fox")},
        {"val/cat/1.jpg": ("validation", "cat"), "test/dog/1.jpg": ("test", "dog")},
        {"train/cat/1.jpg": ("train", "cat"), "val/dog/1.jpg": ("test", "dog")},
        {"cat.1.jpg": ("train", "cat")},
        {"cat/IM0001": ("train", "cat"), "dog/IM0002": ("train", "dog")},
    ],
)
def test_layouts_that_could_train_nothing(photos, expected):
    for path in expected:
        write(photos, path)
    write(photos, "cat/notes.txt", b"Notes")
    assert listed(photos) == expected


def test_a_class_folder_itself(photos):
    write(photos, "cat/1.jpg")
    assert listed(photos / "cat") == {"1.jpg": ("train", "cat")}
    with pytest.raises(ScenepipeError, match="has a label"):
        listed(photos / "cat", classes=("a", "b"))


def test_the_model_s_classes_divide_a_short_table(photos):
    write(photos, "1.jpg")
    write(photos, "2.jpg")
    write(photos, "m.csv", b"file,label\n1.jpg,hot dog\n2.jpg,hot dog\n")
    assert listed(photos, "multi", ("dog", "hot"))["1.jpg"] == ("train", "dog", "hot")
    assert listed(photos, "multi", ("dog", "hot dog"))["1.jpg"] == ("train", "hot dog")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,kind,side\n1.jpg,a,l\n2.jpg,a,r\n3.jpg,b,r\n", "--label-column kind"),
        ("file,cat,dog\n1.jpg,1,1\n2.jpg,1,0\n3.jpg,0,1\n", "the model gives an image one label"),
        (
            "file,label\n1.jpg,cat\n1.jpg,dog\n2.jpg,cat\n3.jpg,cat\n",
            "the model gives an image one label",
        ),
    ],
)
def test_messages_name_options_and_no_params(photos, text, message):
    for number in (1, 2, 3):
        write(photos, f"{number}.jpg")
    write(photos, "m.csv", text.encode())
    with pytest.raises(ScenepipeError, match=message) as error:
        listed(photos)
    assert " data." not in str(error.value)


def test_training_images_are_known_in_any_version(project, photos, tmp_path):
    for number in range(6):
        write(photos, f"{'ab'[number % 2]}/{number}.jpg", encoded(blotches(number), quality=95))
    project.placed()
    outside = tmp_path / "outside"
    write(outside, "a/same.jpg", (photos / "a/0.jpg").read_bytes())
    write(outside, "a/held out.jpg", (photos / "b/5.jpg").read_bytes())
    write(outside, "a/0.jpg", encoded(blotches(1), "PNG"))
    write(outside, "a/mirror.png", encoded(ImageOps.mirror(blotches(2)), "PNG"))
    write(outside, "a/2.jpg", encoded(blotches("new")))
    write(outside, "a/broken.jpg", b"")
    source = open_source(outside)
    images = list_labelled(source, Reading(classes=("a", "b"))).images

    def seen(images):
        with chdir(project.root):
            known = paths.ANNOTATIONS["train"].read(Path())
            trained = [each for each in known if each.file_path != "b/5.jpg"]
            home = {"home": open_source(photos), "cache": project_cache(Path()), "bands": None}
            return seen_in_training(source, images, trained=trained, known=known, **home)

    assert seen(images) == {"a/same.jpg", "a/0.jpg", "a/mirror.png"}
    shutil.rmtree(photos / "a")
    assert seen([each for each in images if "same" in each.file_path]) == {"a/same.jpg"}
    with pytest.raises(ScenepipeError, match=r"gone or changed: a/0\.jpg"):
        seen(images)
