"""A sensitivity or specificity that is asked for is the one that new images get."""

import numpy as np
import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.training.fitting import fit
from scenepipe.training.recipe import OperatingParams
from tests.fits import answers, blobs, setting

pytestmark = pytest.mark.slow


def asking(data, **point):
    values = dict.fromkeys(["class_name", "sensitivity", "specificity"], "none") | point
    return setting(data, epochs=1, operating_point=OperatingParams(**values))


@pytest.mark.parametrize(
    ("class_name", "measure", "value", "recalled"),
    [("c1", "sensitivity", 0.95, 1), ("c0", "sensitivity", 0.6, 0), ("c0", "specificity", 0.9, 1)],
)
def test_small_studies_reach_it_on_average(class_name, measure, value, recalled):
    new, reached = blobs([2000, 2000], 99, 1.5), []
    for seed in range(6):
        train, validation = blobs([100, 60], seed, 1.5), blobs([25, 15], 50 + seed, 1.5)
        how = asking(train, class_name=class_name, **{measure: value})
        fitted = fit(train, validation, how)
        probabilities, decision = (each.numpy() for each in answers(fitted, how.task, new))
        reached.append(decision[how.task.targets(new.images)[:, recalled], recalled].mean())
        by_card = probabilities[:, recalled] >= fitted.thresholds[recalled]
        assert (by_card != decision[:, recalled]).mean() < 1e-3
    assert np.mean(reached) == pytest.approx(value, abs=0.1 * (1 - value) + 0.025)


def test_classes_that_lie_apart_lose_nothing_to_it():
    train, validation, new = (blobs([60, 60], seed, 12) for seed in range(3))
    how = asking(train, class_name="c1", sensitivity=0.8)
    decision = answers(fit(train, validation, how), how.task, new)[1].numpy()
    assert decision[how.task.targets(new.images)].all()


def test_it_says_when_the_images_are_too_few(capsys):
    train, validation = blobs([16, 16], 0, 3), blobs([4, 4], 1, 3)
    fit(train, validation, asking(train, class_name="c1", sensitivity=0.99))
    assert "takes 99 held-out images of c1" in capsys.readouterr().out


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
        fit(data, data, asking(data, **point))
