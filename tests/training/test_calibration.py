import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.models.task import SingleLabel
from scenepipe.training.fitting import fit
from tests.fits import answers, blobs, setting

pytestmark = pytest.mark.slow


def drawn(logits, random):
    return np.eye(logits.shape[1], dtype=bool)[
        (logits + random.gumbel(size=logits.shape)).argmax(1)
    ]


@given(st.floats(0.05, 20))
def test_the_temperature_that_distorted_logits_is_recovered(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 5)).astype("f")
    targets = drawn(logits, random)
    found = SingleLabel("abcde").calibrate(logits * temperature, targets, targets)
    assert found.temperature == pytest.approx(temperature, rel=0.06)
    assert not found.offsets.any()


def test_a_small_perfect_validation_set_does_not_make_the_model_certain():
    task, targets = SingleLabel("ab"), np.eye(2, dtype=bool)[[0, 1] * 4]
    logits = 5 * targets.astype("f")
    calibrated = task.calibrate(logits, targets, targets)(logits)
    assert task.probabilities(calibrated).max() == pytest.approx(0.95, abs=0.001)


@pytest.mark.parametrize("balanced_validation", [False, True])
def test_a_bias_against_a_rare_class_is_taken_out_for_the_training_mix(balanced_validation):
    random, task = np.random.default_rng(0), SingleLabel("ab")
    true = (random.normal(0, 1.5, (40_000, 2)) + np.array([4.5, 0])).astype("f")
    training = drawn(true, random)
    kept = np.arange(len(true))
    if balanced_validation:
        kept = np.flatnonzero(training[:, 1] | (random.random(len(true)) < 0.05))
    biased = (2 * true - [0, 3]).astype("f")
    calibration = task.calibrate(biased[kept], training[kept], training)
    gaps = task.probabilities(calibration(biased)) - task.probabilities(true)
    assert np.abs(gaps).max() < 0.05


@pytest.mark.parametrize("class_weights", ["auto", "balanced"])
def test_at_twenty_to_one_the_rare_class_is_found_and_its_confidence_holds(class_weights):
    train, validation, test = (
        blobs([20 * n, n], seed, 2.5) for seed, n in enumerate([80, 40, 600])
    )
    chosen = setting(train, class_weights=class_weights, epochs=4)
    probabilities, decision = answers(fit(train, validation, chosen), chosen.task, test)
    rare, called = torch.from_numpy(chosen.task.targets(test.images)[:, 1]), decision[:, 1]
    assert abs(rare[called].float().mean() - probabilities[called, 1].mean()) < 0.1
    assert called[rare].float().mean() > 0.7
    assert called[rare].sum() > (probabilities[rare, 1] > 0.5).sum()
