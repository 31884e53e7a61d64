"""Where the images go that only corrections.csv labels."""

from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import Cause
from scenepipe.data.corrections.decisions import NO_MARKS, Decision, Mark
from scenepipe.data.splits.notices import split_notices
from scenepipe.data.splits.split import freeze_test_set, split_images
from tests.drawing import write
from tests.splits.test_split import classes_of, image, params, seeds


def added(path, label, marks=Mark.CHOSEN, **ties):
    unlabelled = replace(image(path, "", supplied="unlabelled", **ties), labels=())
    return unlabelled, Decision(path, unlabelled.sha256, label and (label,), marks)


def many(count, marks):
    return [added(f"{marks.name}/{n}", "01"[n % 2], marks) for n in range(count)]


def split(labels, source=(), settings=None, **options):
    images = [*source, *(unlabelled for unlabelled, _ in labels)]
    corrections = {decision.file_path: decision for _, decision in labels}
    rows = split_images(images, settings or params(), corrections, **options)
    return {row.file_path: row for row in rows}


def in_test(rows):
    return {path for path, row in rows.items() if row.split == "test"}


def test_the_random_labels_are_the_test_set():
    rows = split(many(16, Mark.CHOSEN) + many(4, Mark.RANDOM))
    assert in_test(rows) == {f"RANDOM/{n}" for n in range(4)}
    assert {path for path, row in rows.items() if row.testable} == in_test(rows)
    assert Counter(row.split for row in rows.values()) == {"train": 12, "validation": 4, "test": 4}


def test_random_labels_alone_leave_most_to_training():
    assert len(in_test(split(many(30, Mark.RANDOM)))) == 10


def test_chosen_labels_alone_train_and_the_notice_says_what_a_score_needs():
    rows = split(many(20, Mark.CHOSEN))
    assert not in_test(rows)
    assert "draws at random" in split_notices(list(rows.values()))[-1]


def test_no_label_joins_a_supplied_set_or_a_test_set_of_share_zero():
    labels = many(16, Mark.CHOSEN) + many(4, Mark.RANDOM)
    supplied = [image(side, "0", supplied=side) for side in ("test", "validation")]
    rows = split(labels, supplied)
    assert {path for path, row in rows.items() if row.split != "train"} == {"test", "validation"}
    assert not in_test(split(labels, settings=params(test=0)))


def test_typed_labels_are_tested_on_only_where_the_source_could_train_no_model():
    assert len(in_test(split(many(40, NO_MARKS)))) == 6
    source = classes_of([20, 20])
    assert in_test(split(many(40, NO_MARKS), source)) == in_test(split([], source))


def test_a_class_that_was_only_drawn_at_random_still_trains():
    owls = [added(f"owl{n}", "owl", Mark.RANDOM) for n in range(2)]
    rows = split(many(16, Mark.CHOSEN) + owls)
    assert {rows["owl0"].split, rows["owl1"].split} == {"train", "test"}


@pytest.mark.parametrize("side", ["test", "validation"])
def test_a_held_out_image_that_starts_a_class_goes_to_training(side):
    source = classes_of([20, 20])
    path = next(path for path, row in split([], source).items() if row.split == side)
    rows = split_images(source, params(), {path: Decision(path, "", ("owl",), Mark.CHANGED)})
    assert [(row.split, row.corrected_in) for row in rows if row.corrected_in] == [("train", side)]


@pytest.mark.parametrize(("label", "side"), [("1", "test"), (None, "excluded")])
def test_a_random_label_that_is_changed_later_counts_as_a_correction(label, side):
    later = added("later", label, Mark.RANDOM | Mark.CHANGED)
    rows = split([*many(16, Mark.CHOSEN), later, added("junk", None, Mark.RANDOM)])
    assert (rows["later"].split, rows["later"].corrected_in) == (side, "test")
    assert (rows["junk"].split, rows["junk"].corrected_in) == ("excluded", None)


def test_a_duplicate_of_a_test_image_is_kept_out_whatever_its_label():
    source = classes_of([20, 20])
    held = min(in_test(split([], source)))
    rows = split([added("copy", "1", content=held)], source)
    assert (rows[held].split, rows["copy"].causes) == ("test", (Cause.COPY_OF_HELD_OUT,))


def test_frozen_random_labels_stay_the_test_set_and_keep_their_groups_out_of_training():
    labels = [*many(16, Mark.CHOSEN), added("ann/0", "0", Mark.RANDOM, group="ann")]
    source = [*classes_of([20, 20]), image("ann/1", "0", group="ann")]
    rows = split(labels + many(9, Mark.RANDOM), source, frozen={split(labels)["ann/0"].sha256})
    assert (in_test(rows), rows["ann/1"].split) == ({"ann/0"}, "excluded")


MARKS = st.sampled_from([Mark.RANDOM, Mark.CHOSEN, Mark.CHOSEN | Mark.KEPT, NO_MARKS])
TIES = st.tuples(st.integers(1, 120), st.integers(0, 80))


@given(st.lists(TIES, max_size=40), st.lists(st.tuples(TIES, MARKS), min_size=15), seeds)
def test_added_labels_move_no_other_image_and_leak_nothing(given_ones, added_ones, seed):
    def tied(content, group):
        return {"label": "01"[content % 2], "content": content, "group": str(group) * (group < 20)}

    source = [image(f"given{n}", **tied(*ties)) for n, ties in enumerate(given_ones)]
    labels = [added(str(n), marks=m, **tied(*ties)) for n, (ties, m) in enumerate(added_ones)]
    try:
        rows = split(labels, source, params(seed))
        before = split([], source, params(seed)) if source else {}
    except ScenepipeError:
        reject()
    assert before.items() <= rows.items()
    assert not in_test(rows) & {d.file_path for _, d in labels if Mark.CHOSEN in d.marks}
    sides = defaultdict(set)
    for row in rows.values():
        for key in filter(None, (row.copy_id, row.group)):
            sides[key] |= {row.split} - {"excluded"}
    assert max(map(len, sides.values())) == 1


@pytest.mark.slow
def test_a_folder_without_labels_points_to_the_page_and_splits_with_its_labels(project, photos):
    for number in range(12):
        write(photos, f"{number}.jpg")
    for rows in ("", "0,cat\n1,cat\n", "0,cat\n1,dog\n"):
        (project / "corrections.csv").write_text(rows)
        with pytest.raises(ScenepipeError, match="scenepipe review"):
            project.split()
    rows = [f"{n},{('cat', 'dog')[n % 2]},{('chosen', 'random')[n > 7]}" for n in range(10)]
    (project / "corrections.csv").write_text("\n".join([*rows, "10,exclude,chosen"]))
    sides = {path: row["split"] for path, row in project.split().items()}
    assert sides.keys() == {f"{n}.jpg" for n in range(11)}
    assert [sides[f"{n}.jpg"] for n in (8, 9, 10)] == ["test", "test", "excluded"]
    with (project / "corrections.csv").open("a") as file:
        file.write("\n8,dog")
    assert project.split()["8.jpg"]["corrected_in"] == "test"  # So `corrections` counts it.


@pytest.mark.slow
def test_the_freeze_command_keeps_the_test_set_while_images_are_added(project, photos):
    def tested_with(count):
        for number in range(count):
            write(photos, f"{'ab'[number % 2]}/{number}.jpg")
        return {path for path, row in project.split().items() if row["split"] == "test"}

    before = tested_with(14)
    assert f"the {len(before)} test images" in project.run("scenepipe", "freeze")
    assert tested_with(40) == before
    with pytest.raises(ScenepipeError, match="already frozen"):
        freeze_test_set(project.root)
    (project / "test_set.txt").write_text("")
    assert len(tested_with(40)) == 6
