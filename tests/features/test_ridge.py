"""Ridge and its out-of-fold scores, on drawn features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.models import least_squares
from scenepipe.models.ridge import affordable, fit_ridge, probe_sample, ridge_of, weighted_ridge
from tests.fits import blobs, images_of, task_in

TRAINING, PENALTY = 40, 0.3


def with_ones(rows):
    return np.pad(rows, [(0, 0), (0, 1)], constant_values=1)


@settings(max_examples=30)
@given(st.sampled_from([[8], [8, 70]]), st.sampled_from([1, 2, 3, 15, 1000]), st.integers(0, 99))
def test_out_of_fold_scores_are_those_of_a_fit_without_the_group(widths, group_count, seed):
    """With fewer features than images and with more, from one huge group to single images."""
    data = blobs([25, 25], seed, 2, widths)
    targets = task_in(data).targets(data.images)
    groups = np.random.default_rng(seed).integers(group_count, size=TRAINING)
    weighting = least_squares.Weighting(torch.full([len(widths)], 1 / len(widths)), PENALTY)
    scores, mean, weights, bias = least_squares.solve(data.take, targets, groups, widths, weighting)

    features, training = data.first(50), np.arange(TRAINING)
    deviation = least_squares._deviation(torch.from_numpy(features[training]), widths).numpy()
    scale = np.repeat([(len(widths) * width) ** -0.5 for width in widths], widths) / deviation
    inputs, wanted = with_ones((features - mean) * scale), targets - targets[training].mean(axis=0)

    def fitted_on(rows):
        gram = inputs[rows].T @ inputs[rows] + PENALTY * np.eye(inputs.shape[1])
        return inputs @ np.linalg.solve(gram, inputs[rows].T @ wanted[rows])

    for group in set(groups):
        members, others = training[groups == group], training[groups != group]
        assert scores[members] == pytest.approx(fitted_on(others)[members], abs=1e-3)
    assert scores[TRAINING:] == pytest.approx(fitted_on(training)[TRAINING:], abs=1e-3)
    assert (features - mean) @ weights + bias == pytest.approx(fitted_on(np.arange(50)), abs=1e-3)


def test_weighted_ridge_solves_the_weighted_normal_equations():
    random = np.random.default_rng(0)
    features, weights = random.normal(size=(30, 5)).astype("f"), random.random(30).astype("f")
    fit, inputs = weighted_ridge(features, weights, PENALTY), with_ones(features)
    gram = inputs.T * weights @ inputs + PENALTY * np.eye(6)
    for targets in random.random((2, 30, 3)) < 0.5:
        expected = np.linalg.solve(gram, inputs.T * weights @ targets)
        assert fit(targets) == pytest.approx(expected, abs=1e-4)
    assert not weighted_ridge(features[:0], weights[:0], PENALTY)(targets[:0]).any()


@pytest.mark.parametrize("group_size", [1, 5])
def test_the_part_that_tells_the_classes_apart_gets_the_weight(group_size):
    data = blobs([100, 100], 0, 4, (300, 8, 300), telling=1)
    targets, groups = task_in(data).targets(data.images), np.arange(200) // group_size
    weighting = least_squares.fit_weighting(data.first(200), targets, groups, [300, 8, 300])
    assert weighting.shares[1] > 0.7


def test_features_that_only_recognise_the_group_get_little_weight():
    random, patients = np.random.default_rng(0), np.arange(600) % 30
    labels = patients % 2
    looks = random.normal(size=(30, 200))[patients] + 0.1 * random.normal(size=(600, 200))
    signs = random.normal(size=(600, 4)) + 1.5 * labels[:, None]
    images = [replace(p, group=f"p{n}") for p, n in zip(images_of(labels), patients, strict=True)]
    task = task_in(blobs([1, 1], 0, 0))
    ridge = ridge_of(np.hstack([looks, signs]).astype("f"), images, [200, 4], task)
    assert (ridge.out_of_fold.argmax(axis=1) == labels).mean() > 0.88


@pytest.mark.parametrize("group_count", [1, 2, 12])
def test_constant_features_and_identical_images_still_fit(group_count):
    data = blobs([6, 6], 0, 0, (4, 50))
    images = [replace(image, group=f"p{n % group_count}") for n, image in enumerate(data.images)]
    same = replace(data, images=images, take=lambda indices: np.ones((len(indices), 54), "f"))
    assert np.isfinite(fit_ridge(same, same, task_in(data), None).out_of_fold).all()


def test_a_cached_fit_is_reused_only_for_the_same_labels_and_groups(tmp_path, monkeypatch):
    monkeypatch.setenv("SCENEPIPE_CACHE", str(tmp_path))  # Other tests fit the same data.
    train, validation = blobs([9, 9], 0, 3), blobs([4, 4], 1, 3)
    task, cache = task_in(train), Cache(tmp_path, CacheParams(limit_gb=1))
    solve, calls = least_squares.solve, []
    monkeypatch.setattr(least_squares, "solve", lambda *a: calls.append(1) or solve(*a))
    first, again = (fit_ridge(train, validation, task, cache) for _ in range(2))
    assert (len(calls), first.to_bytes()) == (1, again.to_bytes())
    for change in ({"labels": ("c0",)}, {"group": "a"}):
        images = [replace(image, **change) for image in train.images[:6]] + train.images[6:]
        fit_ridge(replace(train, images=images), validation, task, cache)
    assert len(calls) == 3


def test_the_sample_has_no_near_duplicates_and_only_classes_that_it_can_learn():
    images = [replace(p, family=str(n // 2)) for n, p in enumerate(images_of([0, 0, 1, 1] * 3))]
    assert probe_sample(images).tolist() == [0, 2, 4, 6, 8, 10]
    many = images_of(list(range(1000)) * 10)
    assert len({many[index].labels for index in probe_sample(many)}) == 50


def test_wide_features_are_affordable_only_for_small_sets():
    assert affordable(6000, 26_112, 43, on_disk=True)
    assert not affordable(21_600, 26_112, 10, on_disk=True)
    assert not affordable(2000, 26_112, 1000, on_disk=True)
    assert affordable(170_000, 7680, 10, on_disk=True)
    assert not affordable(170_000, 7680, 10, on_disk=False)
