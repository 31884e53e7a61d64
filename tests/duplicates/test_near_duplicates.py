import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from threadpoolctl import threadpool_limits

from scenepipe.data.duplicates import verification
from scenepipe.data.duplicates.search import VIEW_PARTNERS, ViewIndex, proposed_views
from scenepipe.data.duplicates.similarity import LUMA
from scenepipe.data.duplicates.views import FLIPS, VIEWS, flipped_pixels
from tests.drawing import SHAPES, encoded, generator, shape, write
from tests.duplicates.helpers import ids_of, photo, searched
from tests.duplicates.test_duplicates import FAMILIES

BILINEAR = Image.Resampling.BILINEAR
CHANGES = {
    "mirrored": ImageOps.mirror,
    "a quarter turn": lambda image: image.rotate(90, expand=True),
    "a quarter turn in its frame": lambda image: image.rotate(90),
    "turned": lambda image: image.rotate(15, BILINEAR),
    "turned in a wider frame": lambda image: image.rotate(-9, BILINEAR, True, fillcolor="white"),
    "cropped": lambda image: image.crop((15, 10, 140, 105)),
    "a mirrored corner": lambda image: ImageOps.mirror(image.crop((0, 0, 120, 96))),
    "cropped and enlarged": lambda image: image.crop((20, 4, 145, 110)).resize((600, 600)),
    "darker": lambda image: image.point(lambda level: int(0.8 * level)),
}


def families(folder, images, labels=None):
    files = [encoded(image, quality=85) for image in images]
    return [ids.family for ids in ids_of(folder, files, labels=labels)]


@pytest.mark.parametrize("name", CHANGES)
def test_a_near_duplicate_shares_the_family_and_not_the_copy_id(tmp_path, name):
    images = [image for n in range(12) for image in (photo(n), CHANGES[name](photo(n)))]
    ids = ids_of(tmp_path, [encoded(image) for image in images])
    found = [each.family for each in ids]
    assert found[::2] == found[1::2]
    assert len(set(found)) == 12
    assert len({each.copy_id for each in ids}) == 24


def test_a_bright_photo_is_found_mirrored_and_brighter_still(tmp_path):
    bright = [photo(n).point(lambda level: min(255, level + 80)) for n in range(12)]
    brighter = [ImageOps.mirror(ImageEnhance.Brightness(image).enhance(1.1)) for image in bright]
    found = families(tmp_path, bright + brighter)
    assert found[:12] == found[12:]
    assert len(set(found)) == 12


def test_all_eight_flips_of_a_plain_drawing_are_one_family(tmp_path):
    images = [image for n in range(4) for image in [arrow(n), *map(arrow(n).transpose, range(7))]]
    found = families(tmp_path, images)
    assert [len(set(found[start : start + 8])) for start in range(0, 32, 8)] == [1] * 4
    assert len(set(found)) == 4


def test_many_random_views_without_their_original_are_one_family(tmp_path):
    def view(seed, number):
        random = generator((seed, number))
        box = np.add((0, 0, 150, 120), random.integers(0, 12, 4) * (1, 1, -1, -1))
        turned = photo(seed).rotate(random.uniform(-12, 12), BILINEAR)
        return turned.crop(box.tolist()).transpose(int(random.integers(7)))

    found = families(tmp_path, [view(seed, n) for seed in range(3) for n in range(25)], ["a"] * 75)
    assert [len(set(found[start : start + 25])) for start in (0, 25, 50)] == [1] * 3
    assert len(set(found)) == 3


def arrow(seed):
    """Left and right by turns, somewhere on a white page."""
    image, random = Image.new("RGB", (128, 128), "white"), generator(seed)
    outline = [(-1, -0.2), (0.2, -0.2), (0.2, -0.7), (1, 0), (0.2, 0.7), (0.2, 0.2), (-1, 0.2)]
    corners = random.uniform(50, 78, 2) + np.multiply(
        outline, random.uniform(30, 48) * (-1) ** seed
    )
    ImageDraw.Draw(image).polygon(corners.ravel().tolist(), "black")
    return image


def framed(seed):
    """A small photo in a rich frame, which is cut a little differently each time."""
    image, (x, y) = photo("frame", (200, 200)), generator(seed).integers(0, 14, 2).tolist()
    image.paste(photo(seed, (50, 50)), (75, 75))
    return image.crop((x, y, x + 186, y + 186))


def watermarked(seed):
    image = ImageOps.expand(photo(seed), 12, "white")
    ImageDraw.Draw(image).text((20, 50), "SAMPLE", "white", font_size=36)
    return image


UNRELATED = {
    "arrows": arrow,
    "one frame": framed,
    "one watermark": watermarked,
    "shapes": lambda seed: shape(list(SHAPES)[seed % 3], seed),
    **{name: FAMILIES[name] for name in ("skies", "very dark", "plates", "parts on a bench")},
}


@pytest.mark.parametrize("name", UNRELATED)
def test_images_that_only_share_a_pattern_are_no_family(tmp_path, name):
    assert len(set(families(tmp_path, map(UNRELATED[name], range(16))))) == 16


def test_a_camera_that_shakes_does_not_make_the_whole_set_one_family(tmp_path):
    scene = photo("bench", (200, 200))
    corners = [(x, y) for x in range(0, 30, 5) for y in range(0, 25, 5)]
    shots = [scene.crop((x, y, x + 170, y + 170)) for x, y in corners]
    files = [encoded(shot) for shot in (*shots, ImageOps.mirror(shots[0]))]
    ids, notices = searched(tmp_path, files, ["a", "b"] * 15 + ["a"])
    found = [each.family for each in ids]
    assert "Most images of a, b look alike" in notices[0]
    assert len(set(found)) == len(shots)
    assert found[-1] == found[0]


def test_names_order_and_earlier_runs_have_no_say(tmp_path, monkeypatch):
    files = [encoded(make(photo(n))) for n in range(4) for make in CHANGES.values()]
    backwards = ids_of(tmp_path / "backwards", files[::-1])
    ids_of(tmp_path, files, keep_gb=1)

    decoded, decode = [], verification.decode
    monkeypatch.setattr(verification, "decode", lambda *given: decoded.append(1) or decode(*given))
    assert ids_of(tmp_path, [*files, encoded(photo("new"))], keep_gb=1)[:-1] == backwards[::-1]
    assert not decoded


def test_near_duplicates_stay_on_one_side_and_are_no_label_conflict(project, photos):
    for number in range(20):
        for place, make in enumerate([Image.Image.copy, *CHANGES.values()]):
            write(photos, f"{'ab'[place % 2]}/{number}-{place}.jpg", encoded(make(photo(number))))
    sides = {(path[2:].split("-")[0], row["split"]) for path, row in project.split().items()}
    assert len(sides) == 20
    assert {side for _, side in sides} == {"train", "validation", "test"}


def fingerprints(seed, count):
    return np.array([photo((seed, n), (16, 16)) for n in range(count)]) @ LUMA


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 1000), st.integers(0, 7))
def test_the_search_tells_which_flip_it_found(seed, flip):
    original = fingerprints(seed, 1)
    index = ViewIndex(np.concatenate([original, flipped_pixels(original, flip)]), len(VIEWS))
    proposals = index.proposals(np.array([0]), np.arange(2))
    assert np.array_equal(proposed_views(proposals), FLIPS[[flip]])


def test_proposals_stay_linear_and_hold_the_planted_pairs():
    greys = generator(0).uniform(0, 255, (2000, 16, 16)).astype("f")
    alike = np.repeat(fingerprints(0, 1), 1000, axis=0)
    everyone = np.arange(5000)
    index = ViewIndex(np.concatenate([greys, flipped_pixels(greys, 5), alike]), len(VIEWS))
    with threadpool_limits(1):
        proposals = index.proposals(everyone, everyone)
    assert len(proposals) <= 2 * VIEW_PARTNERS * len(everyone)
    assert {(n, n + 2000) for n in range(2000)} <= set(proposals[["original", "derived"]].tolist())


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 0.02, 1]), st.integers(0, 6))
def test_a_flip_of_any_size_or_contrast_is_in_the_family(width, height, contrast, flip):
    image = ImageEnhance.Contrast(photo(width, (width, height))).enhance(contrast)
    with tempfile.TemporaryDirectory() as folder:
        files = [encoded(each, "PNG") for each in (image, image.transpose(flip))]
        first, second = ids_of(Path(folder), files)
    assert first.family == second.family
