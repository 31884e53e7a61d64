import json
import re
import subprocess
from contextlib import chdir
from dataclasses import replace
from itertools import pairwise

import pytest
from typer.testing import CliRunner

from scenepipe.cli.commands import app
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import Assignment, Scored
from scenepipe.evaluation.compare import compare, describe
from scenepipe.evaluation.experiments import Experiment, Experiments, table_lines
from tests.drawing import SHAPES, write
from tests.project import PREPARE, RESNET, Project


def experiment(name, wrong, **params):
    rows = [Scored(f"{n}.jpg", str(n), ("a",), ("ab"[n in wrong],), 0.9) for n in range(100)]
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
    assert result["per_class"][0]["recall"] == [0.82, 0.90]
    assert result["verdict"] == "better"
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


@pytest.mark.slow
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
    run = Experiments(project.root).load("workspace")
    result = compare(run, run)
    assert (result["accuracy"], result["units"]) == ([0.75, 0.75], units)


@pytest.mark.parametrize(("group", "name"), [("", "7.jpg"), ("p1", "image-7"), (None, "image-7")])
def test_no_path_is_printed_unless_a_split_shows_that_there_are_no_groups(group, name):
    first, second = experiment("A", [7]), experiment("B", [])
    if group is not None:
        first.split.append(Assignment("7.jpg", "7", group=group))
    result = compare(first, second)
    assert f"  {name} (a): b -> a" in describe(result)
    assert result["fixed"][0]["file_path"] == "7.jpg"


@pytest.mark.slow
@pytest.mark.parametrize("damaged", ["reports/metrics.json", "dvc.lock"])
def test_a_merge_conflict_in_a_runs_files_is_named(project, damaged):
    write(project.root, "reports/metrics.json", b"{}")
    write(project.root, damaged, b"<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> other\n")
    with pytest.raises(ScenepipeError, match=f"{damaged} of workspace is damaged"):
        Experiments(project.root).ranked("validation")


def test_equal_models_are_not_told_apart():
    result = compare(experiment("A", [1]), experiment("B", [1]))
    assert result["mcnemar_p"] == 1
    assert "The difference could be noise." in describe(result)


def changed(run, count, **change):
    rows = [replace(row, **change) if n < count else row for n, row in enumerate(run.predictions)]
    return replace(run, predictions=rows)


@pytest.mark.parametrize("change", [{"sha256": "other"}, {"labels": ("b",)}])
def test_runs_are_compared_on_the_images_that_they_share_if_those_are_most(change):
    first, second = experiment("A", range(20)), experiment("B", [])
    second.predictions.append(Scored("new.jpg", "new", ("c",), ("a",), 0.9))
    result = compare(first, changed(second, 10, **change))
    assert (result["images"], result["left_out"]) == (90, [10, 11])
    assert result["accuracy"] == [80 / 90, 1]
    with pytest.raises(ScenepipeError, match="different test sets"):
        compare(first, changed(second, 60, **change))


def test_each_image_that_left_the_test_set_is_given_its_real_cause():
    first, second = experiment("A", []), changed(experiment("B", []), 1, labels=("b",))
    del second.predictions[90:]
    splits = ["test"] * 90 + ["validation"] * 4 + ["excluded"] * 3
    second.split.extend(Assignment(f"{n}.jpg", str(n), split=s) for n, s in enumerate(splits))
    assert (
        "Left out of A: 4 in the validation split of B, 3 excluded in B, 3 not in the labelled "
        "data of B, 1 labelled otherwise in B."
    ) in describe(compare(first, second))


@pytest.mark.parametrize(
    ("wrong", "margin", "passed"),
    [
        (range(10), 0, True),  # The same answers.
        (range(9), 0.01, True),
        (range(1, 11), 0.05, True),  # As good, on other images.
        (range(1, 11), 0.01, False),  # 100 images cannot show so small a margin.
        (range(25), 0.05, False),
        (range(25), 0.3, True),
    ],
)
def test_the_gate_passes_only_what_is_shown_to_be_within_the_margin(wrong, margin, passed):
    first, second = experiment("A", range(10)), experiment("B", wrong)
    result = compare(first, second, margin=margin)
    assert result["passed"] is passed
    assert describe(result)[-1].startswith("Passed" if passed else "Failed")
    assert compare(first, first, second, margin=margin)["passed"] is passed


def test_the_gate_goes_by_the_classes_that_both_runs_know():
    first, second = experiment("A", range(10)), experiment("B", range(10))
    second.predictions.extend(Scored(f"c{n}", f"c{n}", ("c",), ("a",), 0.9) for n in range(50))
    assert compare(first, second, margin=0.01)["passed"]


def test_odd_names_and_images_without_labels_are_compared_like_any():
    odd = ("caf\udce9",)
    rows = [Scored("caf\udce9.jpg", "a", odd, odd, 0.9), Scored("b.jpg", "b", (), (), 0.9)]
    first = Experiment("A", {}, rows, label_list=frozenset(odd))
    result = compare(first, changed(first, 1, answer=()), margin=0.1)
    assert json.loads(json.dumps(result))["broken"][0]["file_path"] == "caf\udce9.jpg"
    assert result["per_class"][0]["recall"] == [1, 0]
    assert result["gate"]["difference"] == -0.5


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


def test_multi_label_runs_are_judged_by_the_wrong_labels_that_both_runs_know():
    def tagged(name, labels, answer, known):
        rows = [Scored(f"{n}.jpg", str(n), tuple(labels), tuple(answer), 0.9) for n in range(8)]
        return Experiment(name, {}, rows, label_list=frozenset(known))

    result = compare(tagged("A", "abc", "", "abc"), tagged("B", "abcd", "abe", "abcde"))
    assert (result["images"], result["accuracy"]) == (8, [0, 0])
    assert (result["wrong_labels"], result["p"]) == ([24, 8], 2 / 2**8)
    assert "B is better." in describe(result)
    better, worse = tagged("B", "abc", "ab", "abc"), tagged("A", "abc", "", "abc")
    assert not compare(better, worse, margin=0.3)["passed"]  # Though neither has an exact match.


def test_the_table_keeps_to_120_columns_however_many_params_differ():
    params = {f"train.setting_{n}": 0.001 for n in range(20)}
    row = {"name": "long-" * 9, "scores": {"accuracy": 1}, "params": params, "same_split": True}
    lines = table_lines([row], "validation")
    assert max(map(len, lines)) <= 120
    assert " ".join(lines).count("=0.001") == 20


@pytest.fixture(scope="module")
def vision(tmp_path_factory, shapes):
    """A project in a sub-folder of a team's repository, with HEAD and two experiments."""
    team = tmp_path_factory.mktemp("team")
    for command in ("git init", "git config user.name A", "git config user.email a@b.invalid"):
        subprocess.run(command.split(), cwd=team, check=True, capture_output=True)
    subprocess.run(["dvc", "init"], cwd=team, check=True, capture_output=True)
    settings = {"model__name": RESNET, "train__epochs": 2, "cross_validate__folds": 2}
    project, stages = Project(team / "vision", shapes, **settings), ("split", "train", "evaluate")
    project.stages(*PREPARE, "cross_validate", *stages[1:]).run("dvc", "commit", "-f", *stages)
    project.commit()

    # Training labels that are all wrong, and then the right ones with one epoch more.
    header, wrong = project.bytes("corrections.csv")[0], dict(pairwise([*SHAPES, "disc"]))
    rows = (f"train/{k}/{k}{n}.jpg,{wrong[k]}\n" for k in SHAPES for n in range(19))
    for name, lines, epochs in (("mislabelled", "".join(rows), 2), ("longer", "", 3)):
        (project / "corrections.csv").write_bytes(header + lines.encode())
        project.set(train__epochs=epochs)
        project.stages(*PREPARE[1:], "cross_validate", *stages[1:])
        project.run("dvc", "exp", "save", "--name", name, *stages)
    return project


def compared(project, *arguments):
    with chdir(project.root):
        return CliRunner().invoke(app, ["compare", *arguments], catch_exceptions=False)


@pytest.mark.slow
def test_without_runs_all_are_ranked_by_validation_alone(vision):
    rows = json.loads(compared(vision, "--json").stdout)["experiments"]
    by_name = {row["name"]: row for row in rows}
    assert by_name.keys() == {"workspace", "HEAD", "mislabelled", "longer"}
    assert by_name["longer"]["scores"] == vision.metrics["validation"]
    assert by_name["HEAD"]["params"] == {"train.epochs": 2}
    merits = [(-row["scores"]["accuracy"], row["scores"]["loss"]) for row in rows[:3]]
    assert merits == sorted(merits)
    text = compared(vision).stdout
    assert re.search(r"\nlonger +[\d.]+% +[\d.]+ +[\d.]+  train.epochs=3\n", text)
    assert "\nmislabelled *" in text


@pytest.mark.slow
def test_the_gate_fails_a_worse_model_and_passes_an_equal_one(vision):
    worse = compared(vision, "HEAD", "mislabelled", "--fail-if-worse", "2%", "--json")
    result = json.loads(worse.stdout)
    assert (worse.exit_code, result["passed"], result["verdict"]) == (1, False, "worse")
    assert result["gate"]["margin"] == 0.02
    assert result["loss"][0] < result["loss"][1]
    assert compared(vision, "longer", "--fail-if-worse", "0.02").exit_code == 0
    assert compared(vision, "HEAD", "mislabelled").exit_code == 0
    for unusable in (["HEAD", "--fail-if-worse", "2"], ["--fail-if-worse", "0.02"]):
        assert compared(vision, *unusable).exit_code == 2


@pytest.mark.slow
def test_a_fresh_clone_reads_another_revisions_predictions_from_the_remote(vision, tmp_path):
    remote = ("remote", "add", "--local", "--default", "store", tmp_path / "store")
    vision.run("dvc", *remote)
    vision.run("dvc", "push", "--all-commits", "evaluate")
    vision.run("git", "clone", vision.root.parent, tmp_path / "clone")
    clone = Project(tmp_path / "clone/vision")
    with pytest.raises(ScenepipeError, match="predictions of HEAD are not here"):
        compared(clone, "HEAD", "HEAD")
    clone.run("dvc", *remote)
    assert compared(clone, "origin/HEAD", "HEAD", "--fail-if-worse", "0").exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "name"), [("validation", "validation"), ("folds", "cross_validation")]
)
def test_runs_are_compared_on_any_split(vision, option, name):
    result = json.loads(compared(vision, "HEAD", "longer", "--on", option, "--json").stdout)
    assert result["accuracy"][1] == pytest.approx(vision.metrics[name]["accuracy"], abs=1e-6)
    assert result["params"] == {"train.epochs": [2, 3]}


@pytest.mark.slow
def test_an_unknown_run_or_a_folder_without_a_project_is_named(vision):
    with pytest.raises(ScenepipeError, match="nope is not an experiment"):
        compared(vision, "HEAD", "nope")
    with pytest.raises(ScenepipeError, match="inside a scenepipe project"):
        Experiments(vision.root.parent)
