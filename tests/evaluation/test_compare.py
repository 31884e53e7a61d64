from contextlib import chdir
from dataclasses import replace

import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import Scored
from scenepipe.evaluation.compare import compare
from scenepipe.evaluation.compare_text import describe
from scenepipe.evaluation.experiments import Experiment, load_experiment
from tests.drawing import write


def experiment(name, wrong, **params):
    rows = [Scored(f"{n}.jpg", str(n), "a", "ab"[n in wrong], 0.9) for n in range(100)]
    return Experiment(name, params, rows)


def test_compare_against_a_worked_example():
    """Of 100 images, B fixes 10 and breaks 2, and both get 8 wrong.

    p = 2 x (1 + 12 + 66) / 2^12. The interval is (8 +- 1.96 x sqrt(13 - 8^2 / 102)) / 102.
    """
    result = compare(
        experiment("A", range(18), epochs=1, seed=0),
        experiment("B", range(10, 20), epochs=2, seed=0),
    )
    assert result["accuracy"] == [0.82, 0.90]
    assert result["difference"] == pytest.approx(0.08)
    assert result["mcnemar_p"] == 158 / 4096
    assert result["interval"] == pytest.approx((0.01084, 0.14602), abs=1e-5)
    assert result["params"] == {"epochs": [1, 2]}
    assert [row["file_path"] for row in result["broken"]] == ["18.jpg", "19.jpg"]
    assert len(result["fixed"]) == 10
    assert "B is better." in describe(result)


def in_groups_of_ten(run):
    rows = [replace(row, unit=n // 10) for n, row in enumerate(run.predictions)]
    return replace(run, predictions=rows)


def test_a_gain_within_one_group_is_no_proof_whichever_run_knows_the_groups():
    first, second = experiment("A", range(10)), experiment("B", [])
    assert "B is better." in describe(compare(first, second))
    for pair in ((in_groups_of_ten(first), second), (first, in_groups_of_ten(second))):
        result = compare(*pair)
        assert (result["units"], result["mcnemar_p"]) == (10, 1)
        assert result["interval"][0] < 0
        assert "The difference could be noise." in describe(result)


def test_a_gain_in_every_group_is_proof():
    first, second = experiment("A", range(0, 100, 2)), experiment("B", [])
    result = compare(in_groups_of_ten(first), in_groups_of_ten(second))
    assert result["mcnemar_p"] == 2 / 2**10
    assert result["interval"][0] > 0
    assert "B is better." in describe(result)


@pytest.mark.parametrize(("annotated", "units"), [(True, 2), (False, 4)])
def test_an_experiment_of_release_0_1_0_is_read_with_its_groups(project, annotated, units):
    columns = "file_name,file_path,class_name,class_index,sha256,supplied_split,group,copy_id\n"
    predictions = "file_path,actual,predicted,confidence,sha256\n"
    predictions += "".join(f"{n}.jpg,a,{'ab'[n == 0]},0.9,h{n}\n" for n in range(4))
    files = {
        "data/05_model_output/test_predictions.csv": predictions,
        "reports/metrics.json": '{"test": {"images": 4}, "data": {"kind": "real"}}',
        "dvc.lock": "schema: '2.0'\nstages: {}\n",
    }
    if annotated:
        files["data/02_intermediate/test.csv"] = columns
        files["data/02_intermediate/train.csv"] = columns + "".join(
            f"{n}.jpg,{n}.jpg,a,0,h{n},train,patient{n // 2},c{n}\n" for n in range(4)
        )
    for path, text in files.items():
        write(project.root, path, text.encode())
    with chdir(project.root):
        run = load_experiment("workspace")
    result = compare(run, run)
    assert (result["accuracy"], result["units"]) == ([0.75, 0.75], units)


def test_equal_models_are_not_told_apart():
    result = compare(experiment("A", [1]), experiment("B", [1]))
    assert result["mcnemar_p"] == 1
    assert "The difference could be noise." in describe(result)


def changed(run, count, **change):
    rows = [replace(row, **change) if n < count else row for n, row in enumerate(run.predictions)]
    return replace(run, predictions=rows)


@pytest.mark.parametrize("change", [{"sha256": "other"}, {"labels": "b"}])
def test_runs_are_compared_on_the_images_that_they_share_if_those_are_most(change):
    first, second = experiment("A", range(20)), experiment("B", [])
    second.predictions.append(Scored("new.jpg", "new", "c", "a", 0.9))
    result = compare(first, changed(second, 10, **change))
    assert (result["images"], result["left_out"]) == (90, [10, 11])
    assert result["accuracy"] == [80 / 90, 1]
    assert any(line.endswith("10 of A, 11 of B.") for line in describe(result))
    with pytest.raises(ScenepipeError, match="different test sets"):
        compare(first, changed(second, 60, **change))


def test_more_runs_need_more_evidence():
    first, better = experiment("A", range(18)), experiment("B", range(10, 20))
    result = compare(first, better, experiment("C", range(1, 19)), experiment("D", []))
    assert result["accuracy"] == [0.82, 0.9, 0.82, 1]
    assert [change["p"] for change in result["comparisons"]] == [2 * 158 / 4096, 1, 3 * 2 / 2**18]
    verdicts = [line.strip() for line in describe(result) if "is better" in line]
    assert verdicts == ["D is better."]


def test_folds_need_more_evidence():
    runs = experiment("A", range(18)), experiment("B", range(10, 20))
    result = compare(*(replace(run, scored="cross_validation") for run in runs))
    assert result["mcnemar_p"] > 0.05
    assert result["interval"][0] < 0
    assert describe(result)[0].startswith("Cross-validation accuracy")


def test_several_labels_are_judged_by_the_wrong_ones_that_both_runs_know():
    def tagged(name, labels, answer, known):
        rows = [Scored(f"{n}.jpg", str(n), tuple(labels), tuple(answer), 0.9) for n in range(8)]
        return Experiment(name, {}, rows, label_list=frozenset(known))

    result = compare(tagged("A", "abc", "", "abc"), tagged("B", "abcd", "abe", "abcde"))
    assert (result["images"], result["accuracy"]) == (8, [0, 0])
    assert (result["wrong_labels"], result["p"]) == ([24, 8], 2 / 2**8)
    assert "B is better." in describe(result)
