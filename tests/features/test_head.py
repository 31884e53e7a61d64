"""Ridge, the head, and the choice of an epoch, on drawn features."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.models import least_squares
from scenepipe.models.device import Hardware
from scenepipe.models.ridge import affordable, fit_ridge, telling_sample
from scenepipe.training.epochs import run_epochs
from scenepipe.training.fitting import fit
from scenepipe.training.loop import Loop
from scenepipe.training.optimiser import Optimiser, rate_share
from scenepipe.training.recipe import decide
from tests.fits import accuracy, blobs, images_of, setting, task_in, train_params

pytestmark = pytest.mark.slow


@settings(max_examples=15)
@given(st.sampled_from([[8], [8, 70]]), st.integers(0, 39), st.integers(0, 99))
def test_held_out_scores_are_those_of_a_fit_without_the_image(widths, left_out, seed):
    """With fewer features than images, and with more."""
    data = blobs([25, 25], seed, 2, widths)
    targets = task_in(data).targets(data.images)
    weighting = least_squares.Weighting(torch.full([len(widths)], 1 / len(widths)), 0.3)
    held_out, mean, weights, bias = least_squares.solve(data.take, targets, 40, widths, weighting)

    features = data.first(50)
    deviation = least_squares._deviation(torch.from_numpy(features[:40]), widths).numpy()
    scale = np.repeat([(len(widths) * width) ** -0.5 for width in widths], widths) / deviation
    inputs = np.pad((features - mean) * scale, [(0, 0), (0, 1)], constant_values=1)
    wanted = targets - targets[:40].mean(axis=0)

    def scores(rows):
        gram = inputs[rows].T @ inputs[rows] + 0.3 * np.eye(inputs.shape[1])
        return inputs @ np.linalg.solve(gram, inputs[rows].T @ wanted[rows])

    others = np.delete(np.arange(40), left_out)
    assert held_out[left_out] == pytest.approx(scores(others)[left_out], abs=1e-3)
    assert held_out[40:] == pytest.approx(scores(np.arange(40))[40:], abs=1e-3)
    assert (features - mean) @ weights + bias == pytest.approx(scores(np.arange(50)), abs=1e-3)


def test_the_tap_that_tells_the_classes_apart_gets_the_weight():
    data = blobs([100, 100], 0, 4, (300, 8, 300), telling=1)
    targets = task_in(data).targets(data.images)
    assert least_squares.weigh_taps(data.first(200), targets, [300, 8, 300]).shares[1] > 0.7


def test_constant_features_and_identical_images_still_fit():
    data = blobs([6, 6], 0, 0, (4, 50))
    same = replace(data, take=lambda indices: np.ones((len(indices), 54), "f"))
    assert np.isfinite(fit_ridge(same, same, task_in(data), None).out_of_fold).all()


def test_a_kept_ridge_is_reused_only_for_the_same_data(monkeypatch):
    train, validation, cache = (
        blobs([9, 9], 0, 3),
        blobs([4, 4], 1, 3),
        Cache(Path(), CacheParams(limit_gb=1)),
    )
    task, solve, calls = task_in(train), least_squares.solve, []
    monkeypatch.setattr(least_squares, "solve", lambda *a: calls.append(1) or solve(*a))
    first, again = (fit_ridge(train, validation, task, cache) for _ in range(2))
    assert (len(calls), first.to_bytes()) == (1, again.to_bytes())
    relabelled = [*train.images[:-1], replace(train.images[-1], labels=("c0",), sha256="other")]
    fit_ridge(replace(train, images=relabelled), validation, task, cache)
    assert len(calls) == 2


def test_the_sample_takes_one_of_each_family_from_classes_that_it_can_learn():
    images = [replace(p, family=str(n // 2)) for n, p in enumerate(images_of([0, 0, 1, 1] * 3))]
    assert telling_sample(images).tolist() == [0, 2, 4, 6, 8, 10]
    many = images_of(list(range(1000)) * 10)
    assert len({many[index].labels for index in telling_sample(many)}) == 50


def test_wide_features_are_affordable_only_for_small_sets():
    assert affordable(6000, 26_112, 43, on_disk=True)
    assert not affordable(21_600, 26_112, 10, on_disk=True)
    assert not affordable(2000, 26_112, 1000, on_disk=True)
    assert affordable(170_000, 7680, 10, on_disk=True)
    assert not affordable(170_000, 7680, 10, on_disk=False)


def test_the_head_uses_what_only_a_middle_block_knows():
    train, validation, test = (blobs([60] * 3, seed, 5, (32, 32), telling=1) for seed in range(3))
    chosen = setting(train, epochs=2)
    assert accuracy(fit(train, validation, chosen), chosen.task, test) > 0.95


def test_the_shipped_head_learns_from_validation_but_its_validation_scores_do_not():
    """Labels are random and features many, so only a fit that saw an image gets it right."""
    train, validation = (blobs([60, 60], seed, 0, (600,)) for seed in range(2))
    chosen = setting(train, epochs=20, dropout=0, learning_rate=0.003)
    fitted, targets = fit(train, validation, chosen), chosen.task.targets(validation.images)
    assert (fitted.validation_logits.argmax(1) == targets.argmax(1)).mean() < 0.65
    assert accuracy(fitted, chosen.task, validation) > 0.9


def test_any_subset_can_be_fitted():
    data = blobs([50, 50], 0, 6)
    folds = [data.subset(np.arange(start, 100, 2)) for start in (0, 1)]
    fitted = fit(*folds, setting(data, epochs=1))
    assert fitted.history[0].train_pictures == fitted.history[0].validation_pictures == 50
    assert fitted.history[0].validation_accuracy > 0.9


class Scripted(Loop):
    """Each epoch gets the next share of the validation images right."""

    def outputs(self, network, data, width, label):
        right = np.arange(len(data)) < next(self.shares) * len(data)
        return torch.from_numpy(self.task.targets(data.images) == right[:, None]).float()


@pytest.mark.parametrize(
    ("images", "shares", "kept"),
    [(5, [1, 0.8, 0.6], 3), (400, [0.9, 0.895, 0.895], 3), (400, [0.8, 0.9, 0.8], 2)],
)
def test_an_earlier_epoch_is_kept_only_if_it_is_clearly_better(images, shares, kept):
    train, validation = blobs([9, 9], 0, 3), blobs([images - 2, 2], 1, 3)
    task = task_in(train)
    recipe = decide(train_params(epochs=3), task, train)
    loop = Scripted(torch.nn.Linear(16, 2), train, task, recipe, Hardware())
    loop.shares = iter(shares)
    assert run_epochs(loop, validation, None).best_epoch == kept


@pytest.mark.parametrize(("epochs", "warmup"), [(100_000, "auto"), (100, 0.1)])
def test_patience_does_not_run_out_inside_the_warm_up(epochs, warmup):
    train, validation = blobs([30, 30], 0, 3), blobs([30, 30], 1, 3)
    fitted = fit(train, validation, setting(train, epochs=epochs, patience=1, warmup=warmup))
    warming = fitted.recipe.warmup * epochs
    assert warming == pytest.approx(2 if warmup == "auto" else 10)
    assert warming < len(fitted.history) < 100


def test_the_optimiser_and_its_schedule_match_torchs():
    data = blobs([32, 32], 0, 3)
    recipe = decide(train_params(learning_rate=0.01), task_in(data), data)
    ours, theirs = torch.nn.Linear(16, 2), torch.nn.Linear(16, 2)
    theirs.load_state_dict(ours.state_dict())
    groups = [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}]
    reference = torch.optim.AdamW(groups, 0.01, weight_decay=recipe.weight_decay)
    schedules = torch.optim.lr_scheduler
    phases = [schedules.LinearLR(reference, 0.1, 1, 9), schedules.CosineAnnealingLR(reference, 40)]
    schedule, optimiser = schedules.SequentialLR(reference, phases, [10]), Optimiser(ours, recipe)
    for step in range(50):
        for network in (ours, theirs):
            network.zero_grad()
            network(torch.from_numpy(data.first(64))).square().mean().backward()
        optimiser.share = rate_share(recipe, step, 50)
        assert 0.01 * optimiser.share == pytest.approx(schedule.get_last_lr()[0])
        for each in (optimiser, reference, schedule):
            each.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_one_image_of_each_class_is_enough_to_learn_from():
    train, validation, new = (
        blobs(sizes, n, 14) for n, sizes in enumerate([[1] * 6, [1] * 3, [30] * 6])
    )
    how = setting(train)
    fitted = fit(train, validation, how)
    ridge = fit_ridge(train, validation, how.task, None)
    best = ridge.scores(new.first(len(new))).argmax(1) == how.task.targets(new.images).argmax(1)
    assert accuracy(fitted, how.task, new) > best.mean() - 0.05 > 0.6
