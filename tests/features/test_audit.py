"""Which labels the audit ranks, and which it calls suspect, on drawn features."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pytest

from benchmarks.audit import audited, with_copies, with_flipped_labels
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset
from tests.fits import blobs, description, images_of


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_flipped_labels_lead_the_ranking_and_are_most_of_the_suspects(seed, copies):
    """The features are many, so a fit that saw a copy would repeat its label."""
    random, labels = np.random.default_rng(seed), np.arange(400) % 4
    features = 0.22 * random.normal(size=(4, 600))[labels] + random.normal(size=(400, 600))
    data = Dataset(description([600]), images_of(labels), features.astype("f").__getitem__)
    data, flipped = with_flipped_labels(data, seed)
    issues, notice = audited(with_copies(data, flipped) if copies else data)
    ranked = list(dict.fromkeys(issue.file_path for issue in issues))
    suspects = {issue.file_path for issue in issues if issue.suspect}
    assert len(flipped.intersection(ranked[: 2 * len(flipped)])) >= 0.9 * len(flipped)
    assert len(suspects & flipped) >= 0.5 * max(len(suspects), len(flipped))
    assert notice == ""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "distance", "said"),
    [
        ([200] * 3, 3, ""),
        ([400, 400, 8], 3, ""),
        ([200] * 3, 1, "cannot tell most wrong labels"),
        ([20] * 3, 1, "too little data"),
    ],
)
def test_right_labels_that_the_model_gets_wrong_are_not_suspect(seed, sizes, distance, said):
    issues, notice = audited(blobs(sizes, seed, distance))
    assert len(issues) > 0.05 * sum(sizes)
    assert sum(issue.suspect for issue in issues) <= 0.01 * sum(sizes)
    assert said in notice
    assert bool(notice) == bool(said)


def test_a_few_large_groups_make_no_right_label_suspect():
    data = blobs([300] * 3, 0, 2)
    images = [replace(image, group=f"site{n % 5}") for n, image in enumerate(data.images)]
    issues, _ = audited(replace(data, images=images))
    assert sum(issue.suspect for issue in issues) <= 0.02 * len(issues)


def test_a_class_of_two_groups_is_not_checked_however_many_its_images():
    data = blobs([100, 100, 40], 0, 0)
    images = [
        replace(image, group=f"p{n % 2}") if image.labels == ("c2",) else image
        for n, image in enumerate(data.images)
    ]
    issues, notice = audited(replace(data, images=images))
    assert {issue.given for issue in issues} == {"c0", "c1"}
    assert notice.endswith("were not checked: c2.")


def test_missing_and_wrong_labels_are_found_and_one_too_rare_to_learn_is_spared():
    random = np.random.default_rng(0)
    truth = random.random((400, 3)) < 0.3
    features = (truth @ random.normal(size=(3, 300)) + random.normal(size=(400, 300))).astype("f")
    given = truth ^ (random.random(truth.shape) < 0.03)
    labels = [tuple(compress("abc", row)) for row in given]
    labels[0] += ("rare",)
    images = [ImageRecord(str(n), str(n), names) for n, names in enumerate(labels)]
    issues, _ = audited(Dataset(description([300], task="multi"), images, features.__getitem__))
    flipped = np.flatnonzero((given != truth).any(axis=1))
    assert {issue.file_path: issue.answer for issue in issues} == {
        str(n): tuple(compress("abc", truth[n])) for n in flipped
    }
    assert sum(issue.suspect for issue in issues) >= 0.9 * len(flipped)
