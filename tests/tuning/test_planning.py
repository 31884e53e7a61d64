"""What a search tries next, and which trial wins."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core import paths
from scenepipe.core.records import Assignment, SplitName
from scenepipe.evaluation.selection import HeldOutScores, Selector
from scenepipe.models.params import ModelParams
from scenepipe.project.tuning.candidates import BASE, CONVNEXT, SMALL, Candidate, Planner
from scenepipe.project.tuning.timing import Estimator

PHOTOS = Candidate([SMALL], True, 112, "last", False, 10)
SIGNS = replace(PHOTOS, features="auto")
IMAGES = dict(zip(paths.INPUT_LISTS, (1600, 400, 1000, 0), strict=True))
CPU, GPU = Estimator(IMAGES, 1, False, 280, 35), Estimator(IMAGES, 1, True, 1500, 30_000)


def planner(start, estimator=CPU, other_backbones=True):
    return Planner(start, 1600, other_backbones, lambda each: estimator.seconds(each, [start]))


def test_photos_get_an_ensemble_first_and_unusual_images_fine_tuning():
    assert planner(PHOTOS).next([PHOTOS], 600).names == [SMALL, BASE, CONVNEXT]
    first = planner(SIGNS).next([SIGNS], 600)
    assert (first.frozen, first.names, first.size) == (False, [SMALL], 112)
    assert 3 <= first.epochs < planner(SIGNS, GPU).next([SIGNS], 600).epochs


def test_the_next_step_starts_from_the_best_so_far():
    tuned = replace(SIGNS, frozen=False, epochs=3)
    assert planner(SIGNS).next([tuned, SIGNS], 6000) == replace(tuned, names=[SMALL, CONVNEXT])
    assert planner(SIGNS).next([SIGNS, tuned], 6000).frozen


def test_features_that_the_cache_has_cost_no_time():
    ensemble = PHOTOS.joined_by(BASE)
    assert CPU.seconds(ensemble, [ensemble]) < CPU.seconds(ensemble, [PHOTOS]) - 30


@given(
    st.sampled_from([PHOTOS, SIGNS, Candidate(["simple_cnn"], False, 64, "last", False, 10)]),
    st.sampled_from([CPU, GPU]),
    st.floats(0, 1e6),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_every_search_ends_within_its_time_and_repeats_nothing(start, machine, left, hub, random):
    plan, ranked = planner(start, machine, hub and start.frozen), [start]
    while candidate := plan.next(ranked, left):
        left -= plan.seconds(candidate)
        assert left >= 0
        assert candidate not in ranked
        assert plan.other_backbones or candidate.names == start.names
        model = {key[6:]: value for key, value in candidate.params.items() if "model." in key}
        ModelParams(**model, weights="", resize="squash", precision="auto")
        ranked.insert(random.randint(0, len(ranked)), candidate)
        assert len(ranked) < 200


def selector(root, labels, group_size=1, class_weights="none"):
    rows = [
        Assignment(
            str(n), str(n), (f"c{label}",), group=str(n // group_size), split=SplitName.VALIDATION
        )
        for n, label in enumerate(labels)
    ]
    paths.SPLIT.write(root, rows)
    classes = [f"c{label}" for label in sorted(set(labels))]
    card = SimpleNamespace(task="single", classes=classes, train={"class_weights": class_weights})
    return Selector(root, card)


def scores(values, folds=()):
    by_path = ({str(n): float(value) for n, value in enumerate(each)} for each in (values, folds))
    return HeldOutScores(*by_path)


def test_a_gain_counts_by_groups(tmp_path):
    old, new = np.full(200, 0.5), np.repeat([0.9, 0.2, 0.8, 0.3], 50)
    assert selector(tmp_path, [0, 1] * 100).really_wins(scores(new), scores(old))
    assert not selector(tmp_path, [0, 1] * 100, 50).really_wins(scores(new), scores(old))


def test_folds_decide_where_both_runs_have_them(tmp_path):
    chooser, low, high = selector(tmp_path, [0, 1] * 50), np.full(100, 0.6), np.full(100, 0.9)
    assert not chooser.really_wins(scores(high[:20], low), scores(low[:20], high))
    assert chooser.really_wins(scores(high[:20]), scores(low[:20], high))


@pytest.mark.parametrize(("class_weights", "wins"), [("none", True), ("adjusted", False)])
def test_giving_up_a_rare_class_is_no_gain(tmp_path, class_weights, wins):
    labels = np.repeat([0, 1], [380, 20])
    chooser = selector(tmp_path, labels, class_weights=class_weights)
    assert chooser.really_wins(scores(labels == 0), scores(np.full(400, 0.85))) == wins


def test_on_shuffled_labels_a_costlier_model_seldom_wins(tmp_path):
    chooser, random = selector(tmp_path, list(range(6)) * 67), np.random.default_rng(0)

    def by_chance():
        return scores((1 / 6 + (random.random(402) < 1 / 6)) / 2)

    assert sum(chooser.really_wins(by_chance(), by_chance()) for _ in range(100)) <= 2
