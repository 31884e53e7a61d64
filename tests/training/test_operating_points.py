"""A sensitivity or specificity that is asked for is the one that new images get."""

import numpy as np
import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.training.recipe import OperatingParams
from tests.fits import accuracy, answers, blobs, fitted_to, patients


def fitted_for(train, validation, **point):
    values = dict.fromkeys(["class_name", "sensitivity", "specificity"], "none") | point
    asked = OperatingParams(**values)
    return fitted_to(train, validation, epochs=1, batch_size=64, operating_point=asked)


def recall(fitted, data, column):
    probabilities, named, members = (each[:, column] for each in answers(fitted, data))
    assert ((probabilities >= fitted.rule.thresholds[column]) != named).mean() < 2e-3
    return named[members].mean()


@pytest.mark.parametrize(
    ("class_name", "measure", "value", "recalled"),
    [("c1", "sensitivity", 0.95, 1), ("c0", "sensitivity", 0.6, 0), ("c0", "specificity", 0.9, 1)],
)
def test_small_studies_reach_it_on_average(class_name, measure, value, recalled):
    new, reached = blobs([1000, 1000], 99, 1.5), []
    for seed in range(6):
        train, validation = blobs([100, 60], seed, 1.5), blobs([25, 15], 50 + seed, 1.5)
        fitted = fitted_for(train, validation, class_name=class_name, **{measure: value})
        reached.append(recall(fitted, new, recalled))
    assert np.mean(reached) == pytest.approx(value, abs=0.1 * (1 - value) + 0.025)


@pytest.mark.parametrize(("groups", "target"), [(24, 0.95), (12, 0.8)])
def test_over_fifty_studies_with_groups_it_is_met_on_average_and_by_most(groups, target):
    new, reached = patients([10, 600], 999, 2, images=1), []
    for seed in range(50):
        train, validation = patients([groups] * 2, seed, 2), patients([6, 6], 100 + seed, 2)
        fitted = fitted_for(train, validation, class_name="c1", sensitivity=target)
        if not fitted.rule.warnings:
            reached.append(recall(fitted, new, 1))
    met = np.mean(np.array(reached) >= target)
    print(f"{len(reached)} without a warning: mean {np.mean(reached):.3f}, met by {met:.0%}")
    assert len(reached) >= 25
    assert target <= np.mean(reached) < target + (1 - target) * 0.8
    assert met >= 0.5


def test_classes_that_lie_apart_lose_nothing_to_it():
    train, validation, new = (blobs([60, 60], seed, 12) for seed in range(3))
    assert accuracy(fitted_for(train, validation, class_name="c1", sensitivity=0.8), new) == 1


def test_it_warns_when_the_groups_are_too_few_however_many_their_images():
    train, validation = patients([8, 8], 0, 6, images=20), patients([3, 3], 1, 6, images=20)
    [warning] = fitted_for(train, validation, class_name="c1", sensitivity=0.95).rule.warnings
    assert "takes 19 independent images or groups of c1" in warning
    assert "count as 11" in warning


def test_a_few_images_move_no_threshold():
    train, validation = blobs([60, 2], 0, 1), blobs([20, 1], 1, 1)
    rule = fitted_for(train, validation, class_name="c1", sensitivity=0.5).rule
    assert rule.thresholds == [0.5, 0.5]
    assert "too few to move the decision" in rule.warnings[-1]


@pytest.mark.parametrize(
    ("sizes", "point", "message"),
    [
        ([9, 9, 9], {"class_name": "c0", "sensitivity": 0.9}, "needs two classes"),
        ([9, 9], {"class_name": "cat", "sensitivity": 0.9}, "c0 or c1"),
        ([9, 9], {"class_name": "c0"}, "either its sensitivity"),
        ([9, 9], {"class_name": "c0", "sensitivity": 0.9, "specificity": 0.9}, "either its"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(sizes, point, message):
    data = blobs(sizes, 0, 3)
    with pytest.raises(ScenepipeError, match=message):
        fitted_for(data, data, **point)
