import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.models.task import SingleLabel
from scenepipe.training.decision import fit_rule
from tests.fits import accuracy, answers, blobs, fitted_to, patients, task_in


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
    fitted = fitted_to(train, validation, class_weights=class_weights, epochs=4)
    probabilities, called, rare = (each[:, 1] for each in answers(fitted, test))
    assert abs(rare[called].mean() - probabilities[called].mean()) < 0.1
    assert called[rare].mean() > 0.7
    assert called[rare].sum() > (probabilities[rare] > 0.5).sum()
    assert not fitted.rule.warnings
    assert_one_figure(fitted, validation)


def assert_one_figure(fitted, validation):
    """The history's accuracy is that of the answers which `evaluate` reads."""
    decisions = fitted.rule(torch.from_numpy(fitted.validation_logits))[1].numpy()
    correct = (decisions == fitted.rule.task.targets(validation.images)).all(axis=1)
    assert fitted.history[fitted.best_epoch - 1].validation_accuracy == pytest.approx(
        correct.mean(), abs=1e-5
    )


@pytest.mark.parametrize("distance", [0, 3])
@pytest.mark.parametrize("seed", range(3))
def test_three_defects_among_two_hundred_good_parts_raise_no_false_alarms(distance, seed):
    train, validation = blobs([160, 2], seed, distance), blobs([40, 1], 10 + seed, distance)
    fitted = fitted_to(train, validation, epochs=3)
    assert accuracy(fitted, blobs([400], 99, distance)) > 0.98
    assert not fitted.rule.adjustment.any()
    assert fitted.rule.calibration.temperature == 1
    assert not fitted.rule.calibration.offsets.any()
    too_small, uncalibrated = fitted.rule.warnings
    assert "may never answer c1" in too_small
    assert "not calibrated for c1" in uncalibrated
    assert_one_figure(fitted, validation)


def test_many_images_of_two_patients_are_no_more_evidence_than_two_images():
    fitted = fitted_to(patients([30, 2], 0, 3), patients([8, 1], 1, 3), epochs=1)
    assert not fitted.rule.adjustment.any()
    assert len(fitted.rule.warnings) == 2


def test_one_tiny_class_leaves_the_others_calibrated():
    train, validation = blobs([150, 150, 2], 0, 2), blobs([100, 100, 1], 1, 2)
    fitted = fitted_to(train, validation, epochs=1)
    logits = fitted.validation_logits
    rule, hot = (
        fit_rule(k * logits, task_in(train), fitted.recipe, train, validation) for k in (1, 4)
    )
    assert hot.calibration.temperature == pytest.approx(4 * rule.calibration.temperature, rel=0.01)
    assert not hot.calibration.offsets.any()


def test_copies_do_not_make_calibration_more_certain():
    task, targets = SingleLabel("ab"), np.eye(2, dtype=bool)[[0, 1] * 4]
    many, groups = targets.repeat(20, axis=0), np.arange(8).repeat(20)
    alone = task.calibrate(5 * targets.astype("f"), targets, targets)
    grouped = task.calibrate(5 * many.astype("f"), many, many, groups=groups)
    assert grouped.temperature == pytest.approx(alone.temperature, rel=0.001)
