"""Likeness may group images, but only the same content may drop or relabel one."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from tests.drawing import encoded, generator, write
from tests.duplicates.helpers import ids_of, photo, searched

SCENE = photo("bench", (160, 120)).resize((640, 480))


def shot(seed, scene=SCENE, spot=0, colour="black", place=None, shake=0):
    """With a sensor's noise, and perhaps a spot of so many pixels."""
    random, image = generator(seed), scene.copy()
    x, y = place or random.integers(20, min(scene.size) - 60, 2)
    if spot:
        ImageDraw.Draw(image).ellipse((x, y, x + spot, y + spot), colour)
    if shake:
        image = image.rotate(
            0, Image.Resampling.BICUBIC, translate=tuple(random.normal(0, shake, 2))
        )
    noise = 2 * random.standard_normal((image.height, image.width, 1), np.float32)
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype("u1"))


def jpegs(images):
    return [encoded(image, quality=92) for image in images]


def count(ids, name):
    return len({getattr(each, name) for each in ids})


@pytest.mark.parametrize("spot", [8, 16, 32])
def test_every_shot_is_used_and_both_classes_reach_every_split(project, photos, capsys, spot):
    for number in range(30):
        label = ("ok", "defect")[number % 2]
        [data] = jpegs([shot(number, spot=spot * (label == "defect"))])
        write(photos, f"{label}/{number}.jpg", data)
    places = {(path.split("/")[0], row["split"]) for path, row in project.split().items()}
    assert places == {(c, s) for c in ("ok", "defect") for s in ("train", "validation", "test")}
    assert "no evidence of duplicates" in capsys.readouterr().out


@pytest.mark.parametrize("shake", [0, 0.5])
def test_shots_of_a_green_and_a_red_lamp_all_stand_alone(tmp_path, shake):
    lamps = ["green", "red"] * 12
    shots = [shot(n, SCENE, 6, lamp, (300, 200), shake) for n, lamp in enumerate(lamps)]
    ids, notices = searched(tmp_path, jpegs(shots), lamps)
    assert count(ids, "copy_id") == count(ids, "family") == 24
    assert "green, red" in notices[0]


@pytest.mark.parametrize("spot", [3, 8])
def test_a_small_object_makes_two_frames_differ(tmp_path, spot):
    """Too few to be told apart by their noise, and without any."""
    frames = [SCENE.copy() for _ in range(5)]
    for number, frame in enumerate(frames[1:]):
        ImageDraw.Draw(frame).rectangle((99 * number, 200, 99 * number + spot, 200 + spot), "black")
    assert count(ids_of(tmp_path, jpegs(frames)), "copy_id") == 5


def test_a_blurred_photo_is_only_a_near_duplicate_of_the_sharp_one(tmp_path):
    sharp = [photo(number) for number in range(8)]
    blurred = [image.filter(ImageFilter.GaussianBlur(1.5)) for image in sharp]
    ids = ids_of(tmp_path, jpegs(sharp + blurred))
    assert (count(ids, "copy_id"), count(ids, "family")) == (16, 8)


def test_still_scenes_that_leave_enough_to_split_stay_together(tmp_path):
    shots = [shot((n, take), photo(n)) for n in range(6) for take in range(8)]
    ids, notices = searched(tmp_path, jpegs(shots), ["a"] * 48)
    assert (count(ids, "copy_id"), count(ids, "family"), notices) == (48, 6, [])


@pytest.mark.parametrize("rare", [3, 4, 6])
def test_a_rare_class_of_a_few_still_shots_is_split_one_by_one(tmp_path, rare):
    good = [shot(number) for number in range(8)]
    bad = [shot(("bad", number), spot=80, place=(300, 200)) for number in range(rare)]
    ids, notices = searched(tmp_path, jpegs(good + bad), ["ok"] * 8 + ["bad"] * rare)
    assert count(ids, "copy_id") == count(ids, "family") == 8 + rare
    assert "bad, ok" in notices[0]


@pytest.mark.parametrize(("takes", "kind"), [(2, "JPEG"), (3, "PNG"), (5, "JPEG")])
def test_a_few_shots_of_each_of_several_products_are_grouped_and_all_used(tmp_path, takes, kind):
    shots = [shot((n, take), photo(n)) for n in range(6) for take in range(takes)]
    files = [encoded(image, kind, quality=92) for image in shots]
    ids, notices = searched(tmp_path, files, ["a"] * len(files))
    assert (count(ids, "copy_id"), count(ids, "family"), notices) == (6 * takes, 6, [])


@pytest.mark.parametrize(("scale", "quality"), [(1, 92), (1, 75), (2, 90)])
@pytest.mark.parametrize("takes", [1, 2, 4])
def test_a_duplicate_among_a_few_shots_joins_only_its_own(tmp_path, takes, scale, quality):
    files = jpegs(shot(number) for number in range(takes))
    copy = encoded(Image.open(io.BytesIO(files[0])).reduce(scale), quality=quality)
    ids = ids_of(tmp_path, [*files, copy], labels=["a"] * (takes + 1))
    assert ids[-1] == ids[0]
    assert count(ids, "copy_id") == takes


def test_two_cameras_for_one_class_are_too_few_to_split_by(tmp_path):
    shots = [shot((n, take), photo(n)) for n in range(2) for take in range(8)]
    assert count(ids_of(tmp_path, jpegs(shots), labels=["a"] * 16), "family") == 16


def test_training_duplicates_of_test_shots_are_still_kept_out(project, photos):
    for number in range(28):
        label, split = ("ok", "defect")[number % 2], "test" if number < 10 else "train"
        [data] = jpegs([shot(number, spot=8 * (label == "defect"))])
        write(photos, f"{split}/{label}/{number}.jpg", data)
    savings = {
        "renamed": lambda image: Path(image.filename).read_bytes(),
        "lossless": lambda image: encoded(image, "PNG"),
        "saved again": lambda image: encoded(image, quality=92),
        "rougher": lambda image: encoded(image, quality=75),
        "smaller": lambda image: encoded(image.resize((320, 240)), quality=90),
    }
    leaks = set()
    for number in range(10):
        label, name = ("ok", "defect")[number % 2], list(savings)[number // 2]
        leaks.add(path := f"train/{label}/{name}")
        with Image.open(photos / f"test/{label}/{number}.jpg") as image:
            write(photos, path, savings[name](image))
    assert {path for path, row in project.split().items() if row["split"] == "excluded"} == leaks
