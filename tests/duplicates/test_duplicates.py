from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from threadpoolctl import threadpool_limits

from scenepipe.core.groups import Clusters, cluster_ids
from scenepipe.data.duplicates import verification
from scenepipe.data.duplicates.search import LOOKALIKE_PARTNERS, lookalike_pairs
from scenepipe.data.duplicates.similarity import LUMA
from tests.drawing import blotches, encoded, generator, shape, write
from tests.duplicates.helpers import ids_of, photo


def sky(seed):
    random = generator(seed)
    colours = [90, 140, 220] + np.linspace(0, 1, 160)[:, None, None] * [70, 55, 20]
    clouds = Image.fromarray(random.normal(0, 4, (7, 7)).astype("f")).resize((160, 160))
    return Image.fromarray((colours + np.asarray(clouds)[..., None]).clip(0, 255).astype("u1"))


def part(seed, background):
    image, (x, y) = background.copy(), (40 + 9 * (seed % 5), 40 + 9 * (seed // 5))
    ImageDraw.Draw(image).ellipse((x, y, x + 8, y + 8), "black")
    return image


def grain(seed):
    return Image.fromarray(generator(seed).normal([200, 60, 60], 5, (80, 80, 3)).astype("u1"))


SLOPE = Image.linear_gradient("L").resize((150, 120)).point(lambda v: v // 24).convert("RGB")


def dark(seed):
    return photo(seed).point(lambda level: level // 50)


def plate(seed):
    """The same sharp grid each time, in a light that is a little uneven."""
    light = np.asarray(blotches(seed, (200, 200), 190, 200).getchannel(0))
    image = Image.fromarray(light).convert("RGB")
    for place in range(20, 200, 40):
        ImageDraw.Draw(image).line((0, place, 200, place), "black", 3)
    return image


FAMILIES = {
    "very dark": lambda seed: Image.blend(dark(seed), SLOPE, 0.5),
    "plates": plate,
    "skies": sky,
    "parts on grey": lambda seed: part(seed, Image.new("RGB", (200, 200), "silver")),
    "parts on a bench": lambda seed: part(seed, blotches("bench", (200, 200), low=90)),
    "grain": grain,
    "blank": lambda seed: Image.new("RGB", (50, 50), (100 + seed, 100, 100)),
    "one shape in many colours": lambda seed: Image.merge(
        "RGB", [blotches(0).getchannel(0), blotches(0).getchannel(1), blotches(seed).getchannel(2)]
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_images_that_only_look_alike_are_not_duplicates(tmp_path, family):
    ids = ids_of(tmp_path, [encoded(FAMILIES[family](seed), "PNG") for seed in range(20)])
    assert len({each.copy_id for each in ids}) == 20


def copies_of(image):
    half = image.resize((image.width // 2, image.height // 2))
    yield from (encoded(image, quality=92), encoded(image, quality=50), encoded(image, "PNG"))
    yield from (encoded(image, "WEBP"), encoded(half), encoded(image.resize((500, 400))))


def test_duplicates_are_found_among_lookalikes_and_stay_on_one_side(project, photos):
    originals = [blotches(n, (160, 120)) for n in range(30)] + [sky(n) for n in range(6)]
    originals += [FAMILIES["parts on a bench"](n) for n in range(10)]
    for number, image in enumerate(originals):
        for version, data in enumerate(copies_of(image)):
            write(photos, f"{'ab'[number % 2]}/{number}-{version}", data)
    rows = project.split()
    found = {(path.split("-")[0], row["copy_id"]) for path, row in rows.items()}
    assert len(found) == len({copy_id for _, copy_id in found}) == len(originals)
    sides = {(row["copy_id"], row["split"]) for row in rows.values() if row["split"] != "excluded"}
    assert len(sides) == len(originals)
    assert {side for _, side in sides} == {"train", "validation", "test"}


def test_supplied_sets_stay_whole_and_their_duplicates_leave_training(project, photos):
    for name in ("disc", "square"):
        for folder, number in [(f, n) for f in ("train", "val", "test") for n in range(3)]:
            path = f"{folder}/{name}/{number}.jpg"
            write(photos, path, encoded(shape(name, path), quality=95))
    write(
        photos,
        "train/disc/leak.png",
        encoded(shape("disc", "test/disc/0.jpg").resize((200, 200)), "PNG"),
    )
    write(photos, "train/disc/seen.jpg", (photos / "val/disc/0.jpg").read_bytes())
    write(photos, "train/square/twin.jpg", (photos / "train/disc/1.jpg").read_bytes())
    write(photos, "test/square/twin.jpg", (photos / "test/disc/1.jpg").read_bytes())
    rows = project.split()
    conflict = "duplicates have different labels: disc, square"
    assert {path: row["reason"] for path, row in rows.items() if row["split"] == "excluded"} == {
        "train/disc/leak.png": "duplicate of the test image test/disc/0.jpg",
        "train/disc/seen.jpg": "duplicate of the validation image val/disc/0.jpg",
        "train/disc/1.jpg": conflict,
        "train/square/twin.jpg": conflict,
    }
    assert [row["split"] for path, row in rows.items() if path.startswith("test/")] == ["test"] * 7
    assert rows["test/square/twin.jpg"]["reason"] == conflict


def pairs_among(prints):
    with threadpool_limits(1):
        return lookalike_pairs(prints @ LUMA, np.arange(len(prints)))


def test_candidates_stay_linear_when_every_image_looks_the_same():
    prints = generator(0).integers(100, 102, (3000, 16, 16, 3), np.uint8)
    assert 0 < len(pairs_among(prints)) <= LOOKALIKE_PARTNERS * len(prints)


def test_the_search_finds_planted_pairs_among_thousands():
    random = generator(1)
    prints = random.integers(20, 230, (6000, 16, 16, 3), np.uint8)
    prints[3000:] = prints[:3000] + random.integers(0, 2, prints[:3000].shape, np.uint8)
    assert pairs_among(prints) == [(index, index + 3000) for index in range(3000)]
    assert pairs_among(prints[[0, 3000]]) == list(combinations(range(2), 2))


@pytest.mark.parametrize("count", [10, 60, 1000])
def test_any_number_of_duplicates_share_one_id(tmp_path, monkeypatch, count):
    compared, look_alike = [], verification.look_alike
    monkeypatch.setattr(
        verification, "look_alike", lambda *pair: compared.append(1) or look_alike(*pair)
    )
    sizes = [photo("placeholder").resize(size) for size in [(80, 64), (40, 32)]]
    copies = [encoded(sizes[n % 2], quality=92, comment=f"export {n}") for n in range(count)]
    ids = ids_of(tmp_path, copies + [encoded(photo(n)) for n in range(5)])
    assert len(set(ids[:count])) == 1
    assert len(set(ids)) == 6
    assert len(compared) <= count


def test_the_duplicates_of_a_very_dark_image_are_found(tmp_path):
    files = [encoded(dark(n), kind, quality=95) for n in range(8) for kind in ("PNG", "JPEG")]
    ids = ids_of(tmp_path, files)
    assert ids[::2] == ids[1::2]
    assert len({each.family for each in ids}) == 8


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(st.tuples(st.integers(0, 9), st.integers(0, 9)), st.booleans()))
def test_skipping_joined_pairs_gives_the_same_clusters(verdicts):
    links, clusters, asked = list(verdicts), Clusters(range(10)), []

    def confirm(positions):
        asked.extend(positions)
        return [verdicts[links[position]] for position in positions]

    used = clusters.join_confirmed(links, confirm)
    assert clusters.ids() == cluster_ids(10, [link for link in links if verdicts[link]])
    assert len(asked) == len(set(asked))
    assert sum(verdicts[links[p]] for p in asked) == len(used) == 10 - len(set(clusters.ids()))


def test_one_scene_at_two_temperatures_is_only_a_near_duplicate(tmp_path):
    scene = np.asarray(photo("thermal").convert("L"), np.uint16) * 4
    cold, warm = Image.fromarray(scene + 7000), Image.fromarray(scene + 7500)
    ids = ids_of(tmp_path, [encoded(cold, "PNG"), encoded(cold, "TIFF"), encoded(warm, "PNG")])
    assert ids[0].copy_id == ids[1].copy_id != ids[2].copy_id
    assert len({each.family for each in ids}) == 1
