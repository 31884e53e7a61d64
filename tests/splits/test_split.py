import hashlib
import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import accumulate
from random import Random

import pytest
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import Cause, ImageRecord, SplitName
from scenepipe.data.corrections.decisions import Decision
from scenepipe.data.splits.notices import share_notices, small_class_notices, split_notices
from scenepipe.data.splits.split import split_images
from scenepipe.data.splits.stratified import SplitParams
from tests.drawing import write

seeds = st.integers(0, 10_000)


def image(path, label, content=None, group="", supplied="train"):
    digest = hashlib.sha256(str(content or path).encode()).hexdigest()
    return ImageRecord(path, digest, (label,), SplitName(supplied), group, digest, digest)


def classes_of(sizes):
    return [image(f"{c}/{n}", str(c)) for c, size in enumerate(sizes) for n in range(size)]


def params(seed=0, test=0.15):
    return SplitParams(seed=seed, validation=0.2, test=test)


def sides(images, seed=0, corrections=None, task="single"):
    rows = split_images(images, params(seed), corrections or {}, task)
    return {row.file_path: row.split for row in rows}


@given(st.lists(st.integers(3, 200), min_size=2, max_size=5), seeds)
def test_each_class_is_split_in_proportion(sizes, seed):
    counts = Counter((path[0], side) for path, side in sides(classes_of(sizes), seed).items())
    for label, size in zip("01234", sizes, strict=False):
        test, validation, train = (counts[label, s] for s in ("test", "validation", "train"))
        assert test + validation + train == size
        assert min(test, validation, train) >= 1
        assert abs(test - 0.15 * size) <= 1
        assert abs(validation - 0.2 * (size - test)) <= 1


@settings(max_examples=20)
@given(st.lists(st.integers(100, 600), min_size=2, max_size=4), seeds)
def test_growing_by_one_percent_moves_little_and_nothing_from_train_to_test(sizes, seed):
    before = sides(classes_of(sizes), seed)
    after = sides(classes_of([size + size // 100 for size in sizes]), seed)
    moves = [(side, after[path]) for path, side in before.items() if after[path] != side]
    assert len(moves) <= 0.02 * len(before)
    assert ("train", "test") not in moves


@given(seeds, st.randoms(use_true_random=True))
def test_only_content_and_seed_decide(seed, random):
    images = classes_of([30, 20])
    renamed = [replace(row, file_path=f"{random.random()}|{row.file_path}") for row in images]
    assert {p.partition("|")[2]: s for p, s in sides(renamed, seed).items()} == sides(images, seed)
    assert sides(images, seed) != sides(images, seed + 1)


ROWS = st.tuples(
    st.integers(1, 150), st.integers(0, 120), st.sampled_from(["train"] * 6 + ["test"])
)


@given(st.lists(ROWS, min_size=40, max_size=80), st.booleans(), seeds)
def test_no_duplicate_or_group_is_on_two_sides(rows, supplied, seed):
    images = [
        image(
            str(n),
            "ab"[content % 2],
            content,
            str(group) * (group < 30),
            side if supplied else "train",
        )
        for n, (content, group, side) in enumerate(rows)
    ]
    try:
        result = sides(images, seed)
    except ScenepipeError:
        reject()
    seen = defaultdict(set)
    for row in images:
        side = result[row.file_path]
        assert side == "test" or row.supplied_split != "test"
        for key in filter(None, (row.copy_id, row.group)):
            seen[key] |= {side} - {"excluded"}
    assert max(map(len, seen.values())) == 1


def test_sites_that_each_have_every_class_are_spread_over_the_sets():
    images = [image(f"{n % 10}/{n}", "abc"[n % 3], group=f"site{n % 10}") for n in range(300)]
    sites = Counter(side for _, side in {(p[0], s) for p, s in sides(images).items()})
    assert sites == {"test": 2, "validation": 2, "train": 6}


def test_a_class_is_small_by_its_groups_and_not_by_its_images():
    rare = [image(f"rare/{n}", "rare", group=f"ann{n % 3}") for n in range(60)]
    for more, expected in (([], []), (rare, ["in training: rare (1).", "tested: rare (1)."])):
        rows = split_images(classes_of([40, 40]) + more, params(), {})
        notices = small_class_notices(rows, [row for row in rows if row.split == "test"])
        assert [re.search(r"(in training|tested):.*\)\.", text)[0] for text in notices] == expected


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (classes_of([9]), "only one class, 0"),
        ([*classes_of([9]), image("crack", "crack", supplied="test")], "only one class, 0"),
        (
            [replace(image(f"good/{n}", "", supplied="unlabelled"), labels=()) for n in range(9)],
            "All 9 images lie in the folder good, so they have only one class",
        ),
    ],
)
def test_a_source_with_one_class_is_pointed_to_anomaly_detection(images, cause):
    with pytest.raises(ScenepipeError, match=f"(?s){cause}.*Anomaly detection"):
        sides(images)


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["good", "train/good"])
def test_the_stages_say_that_for_a_folder_of_good_parts(project, photos, folder):
    for number in range(6):
        write(photos, f"{folder}/{number}.jpg")
    with pytest.raises(ScenepipeError, match=r"(?s)only one class.*Anomaly detection"):
        project.split()


def test_a_class_of_one_goes_to_training_with_a_notice():
    rows = split_images(classes_of([10, 10, 1]), params(), {})
    assert rows[-1].split == "train"
    learn, score = small_class_notices(rows, [row for row in rows if row.split == "test"])
    assert "in training: 2 (1), 0 (6), 1 (6)." in learn
    assert "tested: 2 (0), 0 (2), 1 (2)." in score


def test_too_few_images_are_refused():
    with pytest.raises(ScenepipeError, match="at least three"):
        sides(classes_of([2, 2]))


def test_corrections_leave_every_other_image_where_it_was():
    images = classes_of([40, 40])
    before = sides(images)
    training = [path for path, side in before.items() if side == "train" and path[0] == "0"]
    wishes = dict.fromkeys(training[:10], ("1",)) | {training[10]: None}
    corrections = {path: Decision(path, "", labels) for path, labels in wishes.items()}
    assert sides(images, corrections=corrections) == before | {training[10]: "excluded"}


@given(
    st.lists(st.integers(3, 60), min_size=2, max_size=4),
    st.floats(0.01, 0.99),
    st.floats(0.01, 0.99),
    seeds,
)
def test_unrelated_images_are_split_in_the_order_of_their_hashes(sizes, test, validation, seed):
    """Release 0.1.0's rule. Its experiments can be compared with today's while this holds."""
    images, expected = classes_of(sizes), {}
    for label in range(len(sizes)):
        line = [row for row in images if row.labels == (str(label),)]
        line.sort(key=lambda row: hashlib.sha256(f"{seed}/{row.sha256}".encode()).digest())
        for side, share, reserve in (("test", test, 2), ("validation", validation, 1)):
            count = min(max(1, round(share * len(line))), len(line) - reserve)
            expected |= {row.file_path: side for row in line[:count]}
            line = line[count:]
        expected |= {row.file_path: "train" for row in line}
    rows = split_images(images, SplitParams(seed=seed, validation=validation, test=test), {})
    assert {row.file_path: row.split for row in rows} == expected


def near_duplicates(images):
    return [replace(row, family=images[0].family) for row in images]


@given(seeds)
def test_near_duplicates_stay_on_one_side_and_may_differ_in_label(seed):
    arrows = [
        near_duplicates([image(f"{n}/{way}", way) for way in ("left", "right")]) for n in range(40)
    ]
    result = sides([row for pair in arrows for row in pair], seed)
    assert all(result[f"{n}/left"] == result[f"{n}/right"] for n in range(40))
    assert Counter(result.values()) == {"test": 12, "validation": 14, "train": 54}


@pytest.mark.parametrize("side", ["test", "validation"])
def test_group_mates_of_a_supplied_image_are_excluded_each_with_its_cause(side):
    held, mirrored = near_duplicates([image("held", "0", "a", "ann", side), image("mirrored", "1")])
    others = [image("copy", "0", "a"), image("same patient", "0", "b", "ann")]
    others += [image("its copy", "0", "b"), image("other", "1", supplied="test")]
    rows = split_images([*classes_of([9, 9]), held, mirrored, *others], params(), {})
    assert {row.file_path: row.causes for row in rows if row.split == "excluded"} == {
        "copy": (Cause.COPY_OF_HELD_OUT,),
        "mirrored": (Cause.VERSION_OF_HELD_OUT,),
        "same patient": (Cause.GROUP_OF_HELD_OUT,),
        "its copy": (Cause.GROUP_OF_HELD_OUT,),
    }
    assert any("near-duplicates" in text and "(1)" in text for text in split_notices(rows))


def test_no_reason_or_notice_names_a_group_or_its_files():
    images = [
        image(f"patient{n // 4}/{n}", "ab"[n // 4 % 2], f"content{n // 2}", f"hospital{n // 4}")
        for n in range(80)
    ]
    images[0] = replace(images[0], supplied_split=SplitName.TEST)
    rows = split_images([*images, image("other", "b", supplied="test")], params(), {})
    assert {cause for row in rows for cause in row.causes} == {
        Cause.COPY_OF_HELD_OUT,
        Cause.GROUP_OF_HELD_OUT,
        Cause.SPARE_COPY,
    }
    texts = split_notices(rows) + share_notices(rows, params()) + small_class_notices(rows, rows)
    assert not re.search("patient|hospital", " ".join(texts + [row.reason for row in rows]))


def test_a_placeholder_saved_60_times_counts_once_wherever_it_lands():
    reached = set()
    for seed in range(30):
        copies = [image(f"placeholder{n}", "0", "blank") for n in range(60)]
        result = sides(classes_of([49, 50]) + copies, seed)
        once = sides([*classes_of([49, 50]), copies[0]], seed)
        side = once["placeholder0"]
        spare = "train" if side == "train" else "excluded"
        assert result == {row.file_path: spare for row in copies} | once
        reached.add(side)
    assert reached == {"train", "validation", "test"}


@pytest.mark.parametrize(("side", "kept"), [("test", 5), ("validation", 1)])
def test_only_a_supplied_test_set_keeps_its_duplicates(side, kept):
    copies = [image(f"copy{n}", "0", "blank", supplied=side) for n in range(5)]
    assert Counter(sides(classes_of([9, 9]) + copies).values())[side] == kept


def sites_of(sizes):
    """Each site has all three classes in turn."""
    return [
        image(f"{site}/{n}", "abc"[n % 3], group=f"site{site}")
        for site, size in enumerate(sizes)
        for n in range(size)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_one_large_site_trains_and_the_shares_are_shown(seed):
    rows = split_images(sites_of([60] + [3] * 10), params(seed), {})
    assert Counter(row.split for row in rows) == {"train": 63, "validation": 15, "test": 12}
    assert share_notices(rows, params(seed)) == [
        "With each group on one side, the shares are 70% train, 17% validation, 13% test "
        "(asked for: 68%, 17%, 15%)."
    ]


@pytest.mark.parametrize(
    ("sizes", "held_out"),
    [([150, 90, 60], 150), ([120, 120] + [6] * 10, 60), ([204, 51, 45], 96), ([270, 15, 15], 30)],
)
def test_the_largest_sites_train(sizes, held_out):
    for seed in range(20):
        counts = Counter(sides(sites_of(sizes), seed).values())
        assert counts["test"] + counts["validation"] == held_out


def test_a_few_stray_images_do_not_replace_a_site_as_the_test_set():
    for seed in range(20):
        before, after = (sides(sites_of([120] * 3 + more), seed) for more in ([], [3]))
        assert before.items() <= after.items()


def test_shares_that_are_far_off_are_called_so_and_plain_images_get_no_notice():
    [notice] = share_notices(split_images(sites_of([84, 3, 3]), params(), {}), params())
    assert "93% train, 3% validation, 3% test, which is far from the 68%, 17%, 15%" in notice
    assert "The largest group has 84 of 90 images" in notice
    assert share_notices(split_images(classes_of([3, 3]), params(), {}), params()) == []


def test_a_class_that_few_sites_have_reaches_every_set():
    rare = [image(f"rare{n}", "rare", group=f"site{n}") for n in range(0, 60, 4)]
    for seed in range(20):
        result = sides(sites_of([6] * 60) + rare, seed)
        assert {result[row.file_path] for row in rare} == {"train", "validation", "test"}


def random_sites(random, count, mixed, giant):
    """Sites of uneven size, and with an uneven mix of classes or with one class each."""
    images = []
    for site in range(count):
        size = random.randint(1, 1200 // count) if site or not giant else 1500
        weights = [random.random() + 0.2 if mixed else site % 2 == n for n in range(2)]
        labels = random.choices("ab", weights, k=size)
        images += [image(f"{site}/{n}", c, group=str(site)) for n, c in enumerate(labels)]
    return images


@given(st.integers(40, 120), st.booleans(), st.booleans(), seeds)
@example(count=16, mixed=True, giant=False, seed=114)  # Moves if sets are simply filled in turn.
def test_with_groups_one_percent_more_moves_nothing_from_train_to_test(count, mixed, giant, seed):
    random = Random(seed)
    images = random_sites(random, count, mixed, giant and mixed)
    added = [
        image(f"new{n}", like.labels[0], group=random.choice([like.group, f"new{n % 3}", ""]))
        for n, like in enumerate(random.sample(images, len(images) // 100))
    ]
    before, after = sides(images, seed), sides(images + added, seed)
    assert [path for path in before if (before[path], after[path]) == ("train", "test")] == []


@given(st.integers(3, 10), seeds)
def test_sites_of_one_size_keep_their_order_as_some_grow(count, seed):
    sizes, random = [120] * count, Random(seed)
    before = sides(sites_of(sizes), seed)
    after = sides(sites_of([size + random.randint(0, 1) for size in sizes]), seed)
    assert ("train", "test") not in {(before[path], after[path]) for path in before}


@given(st.integers(20, 120), st.booleans(), seeds)
def test_many_uneven_groups_come_near_the_shares(count, mixed, seed):
    result = sides(random_sites(Random(seed), count, mixed, giant=False), seed)
    shares = {side: size / len(result) for side, size in Counter(result.values()).items()}
    assert shares == pytest.approx({"train": 0.68, "validation": 0.17, "test": 0.15}, abs=0.06)


def test_a_test_share_of_zero_draws_only_validation():
    rows = split_images(classes_of([20, 20]), params(test=0), {})
    assert Counter(row.split for row in rows) == {"train": 32, "validation": 8}


def test_conflicting_duplicates_mention_multi_label_and_each_exclusion_counts_once():
    both = [image(f"both{label}", label, "both") for label in "01"]
    leaked = [image("held", "0", "held", supplied="test"), image("leak", "1", "held")]
    notices = split_notices(split_images([*classes_of([9, 9]), *both, *leaked], params(), {}))
    assert [re.search(r"\((\d+)\)", notice)[1] for notice in notices] == ["1", "2", "1"]
    assert "data.task: multi" in notices[1]
    assert "test set stays whole" in notices[2]
    with pytest.raises(ScenepipeError, match=r"data\.task: multi"):
        sides(both)


def tagged(count, labels, random, groups=0):
    """Up to four labels each, or none. A few labels are common, and most are rare."""
    weights = list(accumulate(1 / rank**1.3 for rank in range(1, labels + 1)))
    images = []
    for _ in range(count):
        names = random.choices(range(labels), cum_weights=weights, k=random.randint(0, 4))
        group = str(random.randrange(groups)) if groups else ""
        untagged = image(str(random.random()), "", group=group)
        images.append(replace(untagged, labels=tuple(map(str, sorted(set(names))))))
    return images


def test_rare_labels_get_their_share_of_every_set():
    images = tagged(4000, 400, Random(0))
    result = sides(images, task="multi")
    counts = defaultdict(Counter)
    for row in images:
        for label in row.labels or ("none",):
            counts[label][result[row.file_path]] += 1
    assert any(found.total() == 1 for found in counts.values())
    # A label can miss a set where its images are the last that rarer labels have to train on.
    assert sum(found.total() >= 3 and len(found) < 3 for found in counts.values()) <= 2
    for found in counts.values():
        assert found["train"]
        assert found.total() < 100 or 0.1 < found["test"] / found.total() < 0.21


@settings(max_examples=15)
@given(st.sampled_from([0, 60]), seeds)
def test_multi_label_keeps_groups_whole_and_moves_nothing_from_train_to_test(groups, seed):
    images = tagged(1010, 8, Random(seed), groups)
    before, after = (sides(part, seed, task="multi") for part in (images[:1000], images))
    moves = [(side, after[path]) for path, side in before.items() if after[path] != side]
    assert ("train", "test") not in moves
    assert groups or len(moves) <= 20
    assert not groups or len({(row.group, after[row.file_path]) for row in images}) == groups


def test_for_multi_label_only_content_and_seed_decide():
    images = tagged(300, 30, Random(0))
    renamed = [replace(p, file_path=p.file_path[::-1], labels=p.labels[::-1]) for p in images]
    result = {path[::-1]: side for path, side in sides(renamed, task="multi").items()}
    assert result == sides(images, task="multi")


@pytest.mark.parametrize(
    ("task", "digest"), [("single", "c5a529ab148b"), ("multi", "3f1435b8ebf0")]
)
def test_grouped_images_are_split_as_release_0_2_0_split_them(task, digest):
    """Users' test sets must not move. The digests are of that release's outcome."""
    results = []
    for seed, groups in enumerate((5, 12, 40, 90)):
        if task == "multi":
            images = tagged(300, 12, Random(seed), groups)
        else:
            images = random_sites(Random(seed), groups, mixed=seed % 2 == 0, giant=seed == 2)
        results += [f"{path} {side}" for path, side in sides(images, seed, task=task).items()]
    assert hashlib.sha256(" ".join(results).encode()).hexdigest()[:12] == digest


@given(st.integers(20, 60), st.integers(2, 3), seeds)
def test_a_frozen_test_set_stays_as_the_data_grows_and_nothing_leaks(groups, growth, seed):
    def drawn(count):
        contents = [n % (count - 10) + 1 for n in range(count)]
        return [
            image(f"{n:03}", "ab"[content % 2], content, str(content % groups) * (content % 3 == 0))
            for n, content in enumerate(contents)
        ]

    before = split_images(drawn(100)[:90], params(seed), {})
    frozen = {row.sha256 for row in before if row.split == "test"}
    after = split_images(drawn(100 * growth), params(seed + 1), {}, frozen=frozen)
    test = [row for row in after if row.split == "test"]
    assert sorted(row.sha256 for row in test) == sorted(frozen)
    others = [row for row in after if row.split in ("train", "validation")]
    for key in ("copy_id", "group"):
        assert not ({getattr(r, key) for r in test} & {getattr(r, key) for r in others}) - {""}


def test_a_frozen_test_set_that_the_data_lacks_is_refused():
    with pytest.raises(ScenepipeError, match=r"none of the test images that test_set\.txt"):
        split_images(classes_of([9, 9]), params(), {}, frozen={"gone"})
