"""The head and the choice of an epoch, on drawn features."""

import numpy as np
import pytest
import torch

from scenepipe.models.device import Hardware
from scenepipe.models.ridge import fit_ridge
from scenepipe.training.epochs import run_epochs
from scenepipe.training.fitting import fit
from scenepipe.training.loop import Loop
from scenepipe.training.optimiser import Optimiser, rate_share
from scenepipe.training.recipe import decide
from tests.fits import accuracy, blobs, setting, task_in, train_params

pytestmark = pytest.mark.slow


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
