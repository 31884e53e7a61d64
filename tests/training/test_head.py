"""The head on frozen features."""

import numpy as np

from scenepipe.models.ridge import fit_ridge
from tests.fits import accuracy, blobs, fitted_to, fitter, task_in


def test_it_uses_what_only_intermediate_features_know():
    train, validation, test = (blobs([60] * 3, seed, 5, (32, 32), telling=1) for seed in range(3))
    assert accuracy(fitted_to(train, validation, epochs=2), test) > 0.95


def test_it_learns_from_validation_but_its_validation_scores_do_not():
    """Labels are random and features many, so only a fit that saw an image gets it right."""
    train, validation = (blobs([60, 60], seed, 0, (600,)) for seed in range(2))
    fitted = fitted_to(train, validation, epochs=20, dropout=0, learning_rate=0.003, batch_size=8)
    targets = task_in(train).targets(validation.images)
    assert (fitted.validation_logits.argmax(1) == targets.argmax(1)).mean() < 0.65
    assert accuracy(fitted, validation) > 0.9


def test_any_subset_can_be_fitted():
    data = blobs([50, 50], 0, 6)
    [row] = fitter(data, epochs=1)(*(data.subset(np.arange(n, 100, 2)) for n in (0, 1))).history
    assert row.train_pictures == row.validation_pictures == 50
    assert row.validation_accuracy > 0.9


def test_one_image_of_each_class_is_enough_to_learn_from():
    train, validation, new = (
        blobs(sizes, n, 14) for n, sizes in enumerate([[1] * 6, [1] * 3, [30] * 6])
    )
    task = task_in(train)
    scores = fit_ridge(train, validation, task, None).scores(new.first(len(new)))
    by_ridge = (scores.argmax(1) == task.targets(new.images).argmax(1)).mean()
    assert accuracy(fitted_to(train, validation), new) > by_ridge - 0.05 > 0.6
