"""Cross-validation: which images each fold holds, and what the folds score."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import group_ids
from scenepipe.core.records import Assignment, SplitName
from scenepipe.data.dataset import Dataset
from scenepipe.data.splits.folds import FoldParams, plan_folds
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.training.cross_validate import cross_val_predict
from tests.drawing import encoded, shape, write
from tests.fits import blobs, fitter, task_in
from tests.project import FINISH, PREPARE, RESNET, Project

SPLIT = SplitParams(seed=0, validation=0.2, test=0.15)


def row(number, *labels, **fields):
    return Assignment(f"{number}.jpg", f"{number:08}", labels, **fields)


def planned(rows, folds="auto", frozen=True, **changes):
    return plan_folds(rows, FoldParams(folds=folds), SPLIT.model_copy(update=changes), frozen)


def names(rows):
    return [each.file_path for each in rows]


ROWS = st.lists(
    st.tuples(
        st.sets(st.sampled_from("abcd"), max_size=2),
        st.sampled_from(["", "", "", "g", "h", "i"]),
        st.sampled_from(["", "", "", "", "x", "y"]),
        st.sampled_from([SplitName.TRAIN, SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST]),
    ),
    max_size=40,
)


@given(ROWS, st.integers(0, 9), st.randoms())
def test_each_image_is_scored_once_by_a_fit_that_saw_nothing_of_its_group(drawn, seed, random):
    rows = [
        row(n, *sorted(labels), group=group, copy_id=copy or f"own{n}", split=split)
        for n, (labels, group, copy, split) in enumerate(drawn)
    ]
    folds, group_of = planned(rows, seed=seed), dict(zip(names(rows), group_ids(rows), strict=True))
    assert bool(folds) == (len(set(group_of.values())) >= 3)
    for fold in folds:
        parts = [{group_of[name] for name in names(part)} for part in vars(fold).values()]
        assert all(parts)
        assert sum(map(len, parts)) == len(set.union(*parts)) == len(set(group_of.values()))
    if folds:
        scored = [each.copy_id for fold in folds for each in fold.scored]
        assert sorted(scored) == sorted({each.copy_id for each in rows})
    assert planned(random.sample(rows, len(rows)), seed=seed) == folds


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(2, 6))
def test_folds_share_out_each_class(sizes, count):
    labels = ["z"] * 10 + [f"c{c}" for c, size in enumerate(sizes) for _ in range(size)]
    folds = planned([row(n, label) for n, label in enumerate(labels)], count)
    held = [Counter(each.class_name for each in fold.scored) for fold in folds]
    assert len(folds) == count
    for label in set(labels):
        assert np.ptp([counts[label] for counts in held]) <= 1


@pytest.mark.parametrize("count", [5, 8])
def test_there_can_be_more_folds_than_a_class_has_groups(count):
    folds = planned([row(n, "ab"[n % 2], group=str(n % 8)) for n in range(32)], count)
    assert len(folds) == count
    assert all(fold.scored and fold.validation and fold.train for fold in folds)


def test_folds_are_on_for_a_frozen_backbone_and_a_small_drawn_test_set():
    def with_test(size, **fields):
        test = [row(n, "ab"[n % 2], split=SplitName.TEST, **fields) for n in range(size)]
        return test + [row(1000 + n, "ab"[n % 2]) for n in range(30)]

    supplied = with_test(20, supplied_split=SplitName.TEST)
    assert len(planned(with_test(199))) == 5
    assert planned(with_test(200)) == planned(supplied) == planned(with_test(20), "0") == []
    assert planned(with_test(20), frozen=False) == []
    folds = planned(supplied, 3, frozen=False)
    used = {each.split for fold in folds for part in vars(fold).values() for each in part}
    assert (len(folds), used) == (3, {SplitName.TRAIN})


def test_labels_that_the_model_chose_are_learnt_but_never_scored():
    rows = [row(n, "ab"[n % 2], testable=n < 3) for n in range(20)]
    folds = planned(rows)
    assert sorted(name for fold in folds for name in names(fold.scored)) == names(rows[:3])
    assert all(len(fold.train) + len(fold.validation) == 19 for fold in folds)
    assert planned(rows[2:]) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": "0", "test": 0}, "only folds can score"),
        ({"frozen": False, "test": 0}, "only folds can score"),
        ({"folds": 7}, "only 6 images or groups"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(ScenepipeError, match=message):
        planned([row(n, "ab"[n % 2]) for n in range(6)], **options)


@pytest.mark.parametrize(("distance", "low", "high"), [(0, 0.35, 0.65), (9, 0.95, 1)])
def test_the_score_is_chance_for_labels_that_mean_nothing(distance, low, high):
    data = blobs([50, 50], 0, distance, widths=(40,))
    rows = [Assignment(p.file_path, p.sha256, p.labels) for p in data.images]
    how = fitter(data, epochs=2)
    scored, answers = cross_val_predict(
        Dataset(data.description, rows, data.take), planned(rows), how
    )
    by_path = {each.file_path: each for each in rows}
    targets = task_in(data).targets([by_path[each.file_path] for each in scored])
    assert low <= answers["decision"][targets].mean() <= high


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    for kind in ("disc", "square"):
        for number in range(15):
            write(root, f"{kind}/{number}.jpg", encoded(shape(kind, (kind, number))))
    return root


@pytest.mark.slow
@pytest.mark.parametrize(
    "params",
    [
        {"cross_validate__folds": "auto"},
        {"cross_validate__folds": 2, "model__frozen": False, "model__features": "light"},
    ],
    ids=["frozen", "fine_tuned"],
)
def test_a_study_without_a_test_set(tmp_path, study, params, capsys):
    point = {"class_name": "disc", "sensitivity": 0.8}
    params |= {f"train__operating_point__{name}": value for name, value in point.items()}
    project = Project(
        tmp_path / "project", study, model__name=RESNET, split__test=0, train__epochs=2, **params
    )
    project.stages(*PREPARE, *FINISH)
    scored = project.table("data/05_model_output/cross_validation_predictions.csv")
    everything = project.table("data/03_model_input/split.csv")
    assert sorted(r["file_path"] for r in scored) == sorted(r["file_path"] for r in everything)
    scores = project.metrics["cross_validation"]
    assert scores["accuracy"] == pytest.approx(
        np.mean([r["actual"] == r["predicted"] for r in scored]), abs=1e-6
    )
    assert sum(project.card["thresholds"]) == pytest.approx(1)
    assert capsys.readouterr().out.count("Epoch 1/2 ") == 1
