import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from scenepipe.core.records import ImageRecord
from scenepipe.evaluation import metrics
from scenepipe.evaluation.metrics import CURVE_POINTS
from scenepipe.evaluation.scores import CURVE_CLASSES, WORST_ERRORS, score_split
from scenepipe.evaluation.text import baseline_warning
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TESTS = Path(__file__).parent
# From the article "Intel Image Classification with PyTorch (Pt1)". Rows are actual.
PUBLISHED = json.loads((TESTS / "published_metrics.json").read_text())
CARD = Card.from_json(
    json.loads((TESTS.parent / "fixtures/first_release/frozen/model.json").read_text())
)


def close(value):
    return pytest.approx(value, abs=2e-6)


def scored(actual, probabilities, named, groups=None, copies=None, in_folds=False, **card):
    """From masks, for classes called 0, 1 and so on."""
    classes = [str(column) for column in range(actual.shape[1])]
    images = [
        ImageRecord(
            str(row),
            str(row),
            tuple(map(str, np.flatnonzero(has))),
            group="" if groups is None else str(groups[row]),
            copy_id=copies[row] if copies else "",
        )
        for row, has in enumerate(actual)
    ]
    outcomes = map(Outcome, np.asarray(probabilities, "f"), named, strict=True)
    card = replace(CARD, classes=classes, **card)
    return score_split(card, zip(images, outcomes, strict=True), in_folds)


def one_label(actual, probabilities, named=None, **options):
    masks = np.eye(len(probabilities[0]), dtype=bool)
    named = np.argmax(probabilities, axis=1) if named is None else named
    return scored(masks[actual], probabilities, masks[named], **options)


def multi_label(actual, probabilities, thresholds):
    named = probabilities >= thresholds
    return scored(actual, probabilities, named, task="multi", thresholds=thresholds)


def column(result, name):
    return [getattr(row, name) for row in result.per_class]


def assert_ranked_as_scikit_learn_does(result, actual, probabilities):
    for row, has, chances in zip(result.per_class, actual.T, probabilities.T, strict=True):
        mixed = has.any() and not has.all()
        assert row.roc_auc == (close(reference.roc_auc_score(has, chances)) if mixed else None)
        average = close(reference.average_precision_score(has, chances)) if has.any() else None
        assert row.average_precision == average
    for name, key in (("roc_auc", "roc_auc"), ("map", "average_precision")):
        if name in result.scores:
            defined = [value for value in column(result, key) if value is not None]
            assert result.scores[name] == close(np.mean(defined))
    for name in (key.removesuffix("_low") for key in result.scores if key.endswith("_low")):
        low, value, high = (result.scores[name + end] for end in ("_low", "", "_high"))
        assert 0 <= low <= value <= high <= 1


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_tables_are_reproduced(name):
    table = PUBLISHED[name]
    matrix = np.array(table["confusion_rows_actual_columns_predicted"])
    actual, named = np.divmod(np.repeat(np.arange(matrix.size), matrix.ravel()), len(matrix))
    result = one_label(actual, np.eye(len(matrix))[named])
    overall = {key: result.scores[key] for key in table["overall"]}
    assert overall == pytest.approx(table["overall"], abs=0.00051)
    for row, scores in zip(result.per_class, table["per_class"].values(), strict=True):
        assert {key: getattr(row, key) for key in scores} == pytest.approx(scores, abs=0.00051)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_one_label_matches_scikit_learn_with_ties_and_absent_classes(seed, size):
    random, labels = np.random.default_rng(seed), list(range(6))
    actual, named = random.integers(0, 4, size), random.integers(0, 5, size)
    probabilities = (random.multinomial(10, np.ones(6) / 6, size) + 1) / 16
    result = one_label(actual, probabilities, named)
    for average in ("micro", "macro", "weighted"):
        expected = reference.f1_score(actual, named, average=average)
        assert result.scores[f"f1_{average}"] == close(expected)
    assert result.scores["loss"] == close(reference.log_loss(actual, probabilities, labels=labels))
    balanced = reference.balanced_accuracy_score(actual, named)
    assert result.scores["balanced_accuracy"] == close(balanced)
    matrix = reference.confusion_matrix(actual, named, labels=labels)
    cells = {(int(cell.actual), int(cell.predicted)): cell.count for cell in result.confusion}
    assert cells == {(i, j): matrix[i, j] for i, j in np.argwhere(matrix)}
    expected = reference.precision_recall_fscore_support(actual, named, labels=labels)
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert column(result, name) == close(values)
    against_the_rest = reference.multilabel_confusion_matrix(actual, named, labels=labels)
    for row, (others, _) in zip(result.per_class, against_the_rest, strict=True):
        assert row.specificity == (close(others[0] / others.sum()) if others.any() else None)
    assert_ranked_as_scikit_learn_does(result, np.eye(6, dtype=bool)[actual], probabilities)


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_multi_label_matches_scikit_learn_with_ties_and_absent_labels(seed, size):
    random, thresholds = np.random.default_rng(seed), [0.5, 0.25, 0.75, 0.5, 0.99]
    actual = random.random((size, 5)) < [0.5, 0.2, 1, 0, 0]
    probabilities = random.integers(1, 8, (size, 5)) / 8
    result, named = multi_label(actual, probabilities, thresholds), probabilities >= thresholds
    assert result.scores["accuracy"] == close(reference.accuracy_score(actual, named))
    mentioned = np.flatnonzero((actual | named).any(axis=0))
    for average in ("micro", "macro", "weighted"):
        expected = reference.f1_score(actual, named, average=average, labels=mentioned)
        assert result.scores[f"f1_{average}"] == close(expected)
    loss = reference.log_loss(actual.ravel(), probabilities.ravel())
    assert result.scores["loss"] == close(5 * loss)
    expected = reference.precision_recall_fscore_support(actual, named)
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert column(result, name) == close(values)
    assert column(result, "threshold") == thresholds
    assert "map" in result.scores
    assert_ranked_as_scikit_learn_does(result, actual, probabilities)


@pytest.mark.parametrize("size", [12, 3000])
def test_curves_are_few_of_scikit_learns_points_and_keep_its_area(size):
    random = np.random.default_rng(0)
    actual = np.arange(size) % 2
    chances = (1 / (1 + np.exp(1 - 2 * actual - random.normal(size=size)))).round(3).astype("f")
    result = one_label(actual, np.stack([1 - chances, chances], axis=1))
    curve = [point for point in result.curves if point.class_name == "1"]
    *rates, thresholds = reference.roc_curve(actual, chances, drop_intermediate=False)
    precision = reference.precision_recall_curve(actual, chances)[0][::-1]
    points = dict(zip(thresholds, zip(*rates, precision, strict=True), strict=True))
    ours = [(point.false_positive_rate, point.recall, point.precision) for point in curve]
    assert np.array(ours) == close(np.array([points[np.float32(p.threshold)] for p in curve]))
    assert (ours[0][:2], ours[-1][:2]) == ((0, 0), (1, 1))
    assert len(ours) <= CURVE_POINTS + 1
    area = reference.auc(*np.array(ours).T[:2])
    assert area == pytest.approx(result.scores["roc_auc"], abs=0.001)


def test_multi_label_keeps_the_weakest_curves_and_each_labels_worst_errors():
    random = np.random.default_rng(0)
    actual = random.random((4000, 30)) < 0.3
    probabilities = np.where(np.arange(30) % 3, actual, random.random((4000, 30))).astype("f")
    result = multi_label(actual, probabilities, [0.5] * 30)
    weak = [str(3 * n) for n in range(CURVE_CLASSES)]
    assert list(dict.fromkeys(point.class_name for point in result.curves)) == weak
    assert len(result.label_errors) == 2 * WORST_ERRORS * len(weak)
    has, chances = actual[:, 0], probabilities[:, 0]
    worst = [*np.sort(chances[has])[:WORST_ERRORS], *np.sort(chances[~has])[::-1][:WORST_ERRORS]]
    errors = [error for error in result.label_errors if error.class_name == "0"]
    assert [error.probability for error in errors] == close(worst)
    assert all(error.missed == has[int(error.file_path)] for error in errors)
    cells = {cell.predicted: cell.count for cell in result.confusion if cell.actual == "0"}
    (_, alarms), (missed, found) = reference.confusion_matrix(has, chances >= 0.5)
    assert cells == {"found": found, "missed": missed, "false alarm": alarms}
    least = np.maximum(probabilities, 1 - probabilities).min(axis=1)
    assert [row.confidence for row in result.predictions] == close(least)


@pytest.mark.parametrize("positive", ["0", "1"])
def test_two_classes_have_a_studys_figures_for_the_operating_points_class(positive):
    has, called = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [18, 2, 9, 21], axis=1)
    actual, named = (has, called) if positive == "1" else (1 - has, 1 - called)
    train = {"operating_point": {"class_name": positive}}
    scores = one_label(actual, np.full((50, 2), 0.5), named, train=train).scores
    assert scores["positive"] == positive
    shares = {"sensitivity": (18, 20), "specificity": (21, 30), "ppv": (18, 27), "npv": (21, 23)}
    for name, (right, total) in shares.items():
        wilson = binomtest(right, total).proportion_ci(method="wilson")
        assert [scores[name + end] for end in ("", "_low", "_high")] == close(
            [right / total, *wilson]
        )


@pytest.mark.parametrize(
    ("sizes", "positive"), [([3, 200], "0"), ([200, 3], "1"), ([9, 9], "1"), (None, "1")]
)
def test_the_class_that_is_rarer_in_training_is_the_positive_one(sizes, positive):
    assert one_label([0, 0, 1], [[1, 0]] * 3, class_sizes=sizes).scores["positive"] == positive


@pytest.mark.parametrize(
    ("confusion", "verdict"),
    [
        ([[0, 40], [0, 60]], "no better than always answering 1: its accuracy is 60.0%"),
        ([[0, 20], [0, 980]], "no better"),
        ([[25, 25], [27, 23]], "no better"),
        ([[27, 23], [23, 27]], "not clearly better"),
        ([[45, 5], [5, 45]], None),
        ([[19, 1], [49, 931]], None),  # Less accurate than one class, but it finds the rare one.
        ([[5, 5], [0, 0]], None),  # A set of one class says nothing about that.
    ],
)
def test_a_model_that_does_not_beat_naming_one_class_says_so(confusion, verdict):
    actual, named = np.divmod(np.repeat(np.arange(4), np.ravel(confusion)), 2)
    result = one_label(actual, np.eye(2)[named])
    warning = baseline_warning(result.scores, result.predictions)
    assert verdict in warning if verdict else warning is None


def test_so_does_a_multi_label_model_that_gives_every_image_the_same_labels():
    actual = np.random.default_rng(0).random((90, 3)) < [0.1, 0.3, 0.7]
    constant, perfect = (multi_label(actual, p, [0.5] * 3) for p in (actual * 0 + 0.6, actual))
    assert "no better" in baseline_warning(constant.scores, constant.predictions)
    assert baseline_warning(perfect.scores, perfect.predictions) is None


def test_reliability_matches_scikit_learn():
    random = np.random.default_rng(0)
    confidence = random.uniform(0.3, 1, 500)
    right = random.random(500) < confidence**2
    achieved, claimed = calibration_curve(right, confidence, n_bins=metrics.CALIBRATION_BINS)
    ours = metrics.reliability(confidence, right)
    assert np.allclose(ours[:2], (claimed, achieved))


def test_calibration_error_weighs_each_bins_gap():
    confidence, right = [0.9] * 6 + [0.5] * 2, [1, 1, 1, 0, 0, 0, 1, 0]
    assert metrics.calibration_error(confidence, right) == pytest.approx(0.4 * 6 / 8)


def test_a_class_has_the_mean_confidence_of_its_answers_even_if_another_is_likelier():
    probabilities = [[0.9, 0.1, 0], [0.7, 0.3, 0], [0.5, 0.5, 0], [0.6, 0.3, 0.1]]
    result = one_label([0, 0, 1, 2], probabilities, [0, 1, 1, 0])
    assert column(result, "confidence") == [0.75, 0.4, None]
    assert "distinct_images" not in result.scores


def test_a_split_with_duplicates_is_scored_whole_and_on_its_distinct_images():
    groups, copies = [""] * 8 + ["ann"] * 2, ["blank"] * 8 + ["x", "y"]
    result = one_label([0] * 8 + [1] * 2, [[1, 0, 0]] * 10, groups=groups, copies=copies)
    assert (result.scores["accuracy"], result.scores["images"]) == (0.8, 10)
    assert (result.scores["distinct_accuracy"], result.scores["distinct_images"]) == (0.333333, 3)
    assert [row.unit for row in result.predictions] == [0] * 8 + [8] * 2
