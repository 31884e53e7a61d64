"""With labels that a coin toss gave each patient, the scores must not claim more than 50%."""

from dataclasses import replace

import numpy as np
import pytest

from scenepipe.core.groups import with_group_keys
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset
from scenepipe.data.splits.folds import FoldParams, plan_folds
from scenepipe.data.splits.split import split_images
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.evaluation.scores import score_split
from scenepipe.inference.session import Outcome
from scenepipe.training.cross_validate import cross_val_predict
from tests.evaluation.test_metrics import CARD
from tests.fits import answers, description, fitter

WIDTH = 64


def patients(seed, spread):
    """30 to 40 of them, whose images are alike. `spread` makes their numbers of images differ."""
    random = np.random.default_rng(seed)
    count = random.integers(30, 41)
    sizes = np.ceil(6 * random.lognormal(0, spread, count)).astype(int)
    owners, labels = np.repeat(np.arange(count), sizes), random.choice(["a", "b"], count).tolist()
    features = random.normal(size=(count, WIDTH))[owners]
    features += 0.2 * random.normal(size=features.shape)
    images = [
        ImageRecord(f"{n:04}", f"{n:04}", (labels[owner],), group=f"p{owner}", copy_id=str(n))
        for n, owner in enumerate(owners)
    ]
    return images, features.astype("f")


def scores_of_test_and_folds(images, features):
    params = SplitParams(seed=0, validation=0.2, test=0.15)
    rows = split_images(images, params, {})
    data = Dataset(description([WIDTH]), with_group_keys(rows), features.__getitem__)
    train, validation, test = (
        data.holding(row for row in rows if row.split == name)
        for name in ("train", "validation", "test")
    )
    card, fit = (
        replace(CARD, classes=["a", "b"]),
        fitter(data, epochs=1, batch_size=64, learning_rate=0.03),
    )
    tested = map(Outcome, *answers(fit(train, validation), test)[:2], strict=True)

    folds = plan_folds(rows, FoldParams(folds="auto"), params, frozen=True)
    scored, found = cross_val_predict(data, folds, fit)
    folded = map(Outcome, found["probabilities"], found["decision"], strict=True)
    return (
        score_split(card, zip(test.images, tested, strict=True)).scores,
        score_split(card, zip(data.holding(scored).images, folded, strict=True), True).scores,
    )


@pytest.mark.parametrize("spread", [0, 0.8], ids=["equal", "unequal"])
def test_the_intervals_of_test_and_folds_cover_chance_in_18_of_20_draws(spread):
    draws = [scores_of_test_and_folds(*patients(seed, spread)) for seed in range(20)]
    for scores in zip(*draws, strict=True):
        assert sum(each["accuracy_low"] <= 0.5 <= each["accuracy_high"] for each in scores) >= 18


def test_the_same_fit_would_recognise_the_patients_without_their_groups():
    images, features = patients(0, 0)
    for scores in scores_of_test_and_folds([replace(i, group="") for i in images], features):
        assert scores["accuracy_low"] > 0.7
