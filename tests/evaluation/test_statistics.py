import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm, permutation_test

from scenepipe.evaluation.metrics import Ranking, f1_macro
from scenepipe.evaluation.statistics import (
    accuracy_interval,
    estimate_interval,
    paired_interval,
    paired_p,
)

TRIALS = 300
SHAPES = {  # The number of groups, and how much their sizes differ.
    "20 equal groups": (20, 0),
    "20 unequal groups": (20, 1),
    "5 unequal groups": (5, 1),
    "3 equal groups": (3, 0),
}


def groups_of(random, count, spread):
    return np.repeat(np.arange(count), np.ceil(30 * random.lognormal(0, spread, count)).astype(int))


def outcomes(random, groups, chance, correlation):
    """True with that chance, and with that correlation between the images of a group."""
    strength = 1 / correlation - 1
    chances = random.beta(chance * strength, (1 - chance) * strength, groups.max() + 1)
    return random.random(len(groups)) < chances[groups]


@given(st.integers(0, 1500), st.integers(1, 1500))
def test_without_groups_they_are_scipys_wilson_interval_and_exact_test(first, second):
    exact, groups = binomtest(first, first + second), np.arange(first + second)
    gains = np.repeat([1, -1], [first, second])
    assert paired_p(gains, groups) == pytest.approx(exact.pvalue, rel=1e-6)
    wilson = tuple(exact.proportion_ci(method="wilson"))
    assert accuracy_interval(gains > 0, groups) == pytest.approx(wilson, abs=1e-6)


@given(st.lists(st.integers(-6, 6).filter(bool), min_size=2, max_size=8))
def test_with_groups_the_test_is_scipys_exact_permutation_test(nets):
    groups = np.repeat(np.arange(len(nets)), np.abs(nets))
    expected = permutation_test([np.array(nets, float)], np.sum, permutation_type="samples").pvalue
    assert paired_p(np.sign(nets)[groups], groups) == pytest.approx(expected)


@pytest.mark.parametrize("correlation", [0.01, 0.3, 0.7])
@pytest.mark.parametrize("accuracy", [0.8, 0.95, 0.995])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_interval_holds_the_true_accuracy(shape, accuracy, correlation):
    random, held = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        groups = groups_of(random, *SHAPES[shape])
        low, high = accuracy_interval(outcomes(random, groups, accuracy, correlation), groups)
        held += low <= accuracy <= high
    assert held >= 0.9 * TRIALS


@pytest.mark.parametrize("errors", [(0.2, 0.2), (0.2, 0.1), (0.02, 0.005)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_paired_interval_holds_the_true_gain_and_equal_models_rarely_differ(shape, errors):
    random, held, told_apart = np.random.default_rng(0), 0, 0
    for _ in range(TRIALS):
        groups = groups_of(random, *SHAPES[shape])
        before, after = (outcomes(random, groups, error, 0.3).astype(int) for error in errors)
        low, high = paired_interval(before - after, groups)
        held += low <= errors[0] - errors[1] <= high
        told_apart += paired_p(before - after, groups) < 0.05
    assert held >= 0.9 * TRIALS
    assert errors[0] != errors[1] or told_apart <= 0.08 * TRIALS


@pytest.mark.parametrize(
    ("groups", "widening"),
    [(np.arange(3000).clip(5), 1.05), (np.arange(3000) // 10, 1.25), (np.arange(3000) // 150, 1.8)],
)
def test_groups_that_make_no_difference_cost_little(groups, widening):
    right = np.random.default_rng(0).random(3000) < 0.85
    width, plain = (np.ptp(accuracy_interval(right, u)) for u in (groups, np.arange(3000)))
    assert plain <= width <= widening * plain


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=1, max_size=60))
def test_an_interval_holds_the_score_whatever_the_groups(images):
    right, groups = zip(*images, strict=True)
    low, high = accuracy_interval(right, groups)
    assert 0 <= low < high <= 1
    assert low - 1e-9 <= np.mean(right) <= high + 1e-9


def estimates(random, groups, separation, correlation):
    """A third of the groups have the class, and those of one group have alike scores."""
    has = groups % 3 == 0
    shared, own = random.normal(size=groups.max() + 1)[groups], random.normal(size=len(groups))
    scores = separation * has + np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    ranking, called = Ranking(scores, has), scores > separation / 2
    f1 = f1_macro(np.stack([has, ~has], axis=1), np.stack([called, ~called], axis=1))
    return ranking.roc_auc(), ranking.average_precision(), f1


@pytest.mark.parametrize("separation", [1, 3])
@pytest.mark.parametrize(("count", "size"), [(30, 1), (300, 1), (30, 10)])
def test_intervals_hold_the_true_auc_average_precision_and_f1(count, size, separation):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(count), size)
    truths = [found.value for found in estimates(random, np.arange(90_000), separation, 0)]
    assert truths[0] == pytest.approx(norm.cdf(separation / np.sqrt(2)), abs=0.005)
    trials = (estimates(random, groups, separation, 0.6) for _ in range(TRIALS))
    bounds = np.array([[estimate_interval(found, groups) for found in trial] for trial in trials])
    held = (bounds[..., 0] <= truths) & (truths <= bounds[..., 1])
    assert held.mean(axis=0).min() >= 0.92


def test_on_a_large_set_an_aucs_interval_is_delongs():
    random, has = np.random.default_rng(0), np.arange(2000) % 4 == 0
    scores = (has + random.normal(size=2000)).round(1)
    ordered = (np.sign(scores[has][:, None] - scores[~has]) + 1) / 2
    variance = sum(ordered.mean(axis).var(ddof=1) / ordered.shape[1 - axis] for axis in (0, 1))
    interval = estimate_interval(Ranking(scores, has).roc_auc(), np.arange(2000))
    assert np.ptp(interval) == pytest.approx(2 * 1.96 * np.sqrt(variance), rel=0.02)


def test_on_shuffled_labels_the_folds_interval_covers_chance_where_a_plain_one_does_not():
    random, groups = np.random.default_rng(0), np.arange(200)
    signs, others = np.where(groups % 2, 1, -1), groups[:, None] % 5 != groups % 5
    held = dict.fromkeys([False, True], 0)
    for _ in range(TRIALS):
        features = random.normal(size=(200, 50))
        right = (features @ features.T * others) @ signs * signs > 0  # By the nearest class mean.
        for in_folds in held:
            low, high = accuracy_interval(right, groups, in_folds=in_folds)
            held[in_folds] += low <= 0.5 <= high
    assert held[False] < 0.93 * TRIALS < held[True], held
