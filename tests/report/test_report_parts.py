"""The parts of the report that need no project."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from scenepipe.core.records import Answer, Scored, one_label
from scenepipe.report.charts import Axis
from scenepipe.report.findings import OodFlags
from scenepipe.report.gallery import MOST_BYTES, shared_fairly, small_jpeg
from scenepipe.report.results import ScoredSplit
from scenepipe.report.thresholds import Thresholds

CAT, DOG = one_label("cat"), one_label("dog")


def thresholds(answers, name="validation"):
    """Of images that are each a confidence, whether it is right, and whether it is unfamiliar."""
    rows = [
        Scored(str(unit), "", CAT, CAT if right else DOG, confidence, unit, unfamiliar)
        for unit, (confidence, right, unfamiliar) in enumerate(answers)
    ]
    return Thresholds(ScoredSplit(name, {}, rows))


def test_fifteen_right_answers_prove_no_target():
    [(targets, kept, proven)] = thresholds([(0.9, True, False)] * 15).advice
    assert (targets, kept.accuracy, proven) == ([0.95, 0.99, 0.995], 1, False)
    assert kept.lower_bound == pytest.approx(15 / (15 + 1.96**2), abs=1e-4)
    in_folds = thresholds([(0.9, True, False)] * 15, "cross_validation")
    assert in_folds.kept[0].lower_bound < kept.lower_bound


def test_the_lowest_threshold_that_proves_a_target_is_advised():
    answers = [(0.9, True, False)] * 500 + [(0.6, False, False)] * 100
    (reached, kept, proven), (beyond, _, also_proven) = thresholds(answers).advice
    assert (reached, kept.threshold, kept.images, proven) == ([0.95, 0.99], 0.61, 500, True)
    assert (beyond, also_proven) == ([0.995], False)


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_a_threshold_keeps_what_predict_would_not_mark(answers):
    for threshold, kept in thresholds(answers).kept.items():
        passed = [
            right
            for confidence, right, unfamiliar in answers
            if not threshold or (confidence >= threshold and not unfamiliar)
        ]
        assert (kept.images, kept.right) == (len(passed), sum(passed))
        assert kept.lower_bound <= kept.accuracy + 1e-12


@given(st.lists(st.integers(1, 80), max_size=40), st.integers(40, 300))
def test_cells_share_all_the_room_and_none_goes_without(sizes, room):
    kept = shared_fairly({cell: list(range(size)) for cell, size in enumerate(sizes)}, room)
    assert sum(map(len, kept.values())) == min(room, sum(sizes))
    largest = max(map(len, kept.values()), default=0)
    assert all(len(kept[cell]) >= min(size, max(1, largest - 1)) for cell, size in enumerate(sizes))


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=5))
def test_an_axis_holds_its_values_between_a_few_different_ticks(values):
    axis = Axis.around("", values, 0.01, percent=False)
    assert all(0 <= axis.place(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 7


@pytest.mark.parametrize(
    ("flagged", "images", "unusual"),
    [(4, 100, False), (8, 100, False), (12, 100, True), (1, 1, False), (4, 4, True), (0, 0, False)],
)
def test_the_usual_few_unfamiliar_images_are_no_finding(flagged, images, unusual):
    answers = [Answer("", CAT, 1, number < flagged) for number in range(images)]
    assert OodFlags("", "", answers).unusual == unusual


def test_even_noise_makes_a_small_thumbnail():
    noise = np.random.default_rng(0).integers(0, 2, (256, 256, 3), np.uint8) * 255
    assert MOST_BYTES / 2 < len(small_jpeg(Image.fromarray(noise))) <= MOST_BYTES
