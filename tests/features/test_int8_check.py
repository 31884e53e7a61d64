from dataclasses import replace

import numpy as np
import pytest

from scenepipe.models.onnx.int8_check import CHECK_IMAGES, int8_costs_accuracy
from scenepipe.models.task import task_for
from tests.fits import images_of

IMAGES = images_of([0] * (CHECK_IMAGES - 1) + [1])


def given_up(losses, images=IMAGES, task_name="single"):
    task = task_for(task_name, images)
    fp32, int8 = (np.where(task.targets(images), p, 1 - p) for p in (0.6, 0.6 - losses[:, None]))
    return int8_costs_accuracy(fp32, int8, images, task)


@pytest.mark.parametrize("task_name", ["single", "multi"])
@pytest.mark.parametrize(("loss", "least", "most"), [(0, 0, 0), (0.011, 0, 5), (0.05, 100, 100)])
def test_int8_is_given_up_for_a_clear_loss_and_not_for_noise(task_name, loss, least, most):
    draws = np.random.default_rng(0).normal(loss, 0.1, (100, CHECK_IMAGES))
    assert least <= sum(given_up(losses, task_name=task_name) for losses in draws) <= most


def test_one_patients_images_count_as_one_piece_of_evidence():
    patients = np.arange(CHECK_IMAGES) % 8
    grouped = [replace(image, group=f"p{n}") for image, n in zip(IMAGES, patients, strict=True)]
    losses = np.where(patients == 0, 0.4, 0)
    assert given_up(losses)
    assert not given_up(losses, grouped)
