"""The evaluate stage and command, on real runs."""

import json
import re
import shutil
from contextlib import chdir

import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from scenepipe.cli.commands import app
from scenepipe.core.errors import ScenepipeError
from tests.drawing import SHAPES, encoded, shape, write, write_shapes, zipped
from tests.project import MODEL, PREPARE, RESNET, Project
from tests.releases import FIXTURES

pytestmark = pytest.mark.slow

SCORE = ("cross_validate", "train", "evaluate", "export")
QUICK = {"model__name": RESNET, "train__epochs": 2}


def said(folder, *arguments):
    with chdir(folder):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def evaluated(folder, *arguments):
    return json.loads(said(folder, "evaluate", *arguments, "--json"))


def assert_gives_the_runs_scores(result, project):
    expected = {key: v for key, v in project.metrics["test"].items() if key != "corrections"}
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=1e-4)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, shapes):
    root = tmp_path_factory.mktemp("trained") / "project"
    return Project(root, shapes, **QUICK).stages(*PREPARE, *SCORE)


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """Multi-label, in groups of two, with a test set that the pipeline draws."""
    root, lines = tmp_path_factory.mktemp("tagged"), ["file,labels,patient"]
    for number in range(90):
        kinds = [kind for bit, kind in enumerate(SHAPES) if number >> bit & 1]
        sheet = Image.new("RGB", (180, 60), "grey")
        for place, kind in enumerate(SHAPES):
            tile = shape(kind, (number, kind), None if kind in kinds else (9.0, 9.0))
            sheet.paste(tile.resize((60, 60)), (60 * place, 0))
        write(root, f"photos/{number}.jpg", encoded(sheet))
        lines.append(f"{number}.jpg,{';'.join(kinds)},p{number // 2}")
    write(root, "photos/labels.csv", "\n".join(lines).encode())
    params = QUICK | {"data__group_column": "patient"}
    return Project(root / "project", root / "photos", **params).stages(*PREPARE, *SCORE)


def test_a_runs_own_test_folder_or_source_gives_its_scores(trained, shapes, tmp_path):
    result = evaluated(trained.root, MODEL, shapes / "test")
    assert_gives_the_runs_scores(result, trained)
    assert result["seen_in_training"] == 0
    cells = [{key: str(value) for key, value in cell.items()} for cell in result["confusion"]]
    assert cells == trained.table("reports/confusion.csv")
    for options in ([], ["--all"]):
        result = evaluated(tmp_path, trained / MODEL, shapes, *options)
        assert_gives_the_runs_scores(result, trained)
        assert result["seen_in_training"] == 57


def test_so_does_a_multi_label_source_with_groups_and_a_drawn_test_set(tagged):
    result = evaluated(tagged.root, MODEL, "../photos")
    assert_gives_the_runs_scores(result, tagged)
    assert result["seen_in_training"] + result["images"] == 90
    text = said(tagged.root, "evaluate", MODEL, "../photos")
    assert f"Mean average precision {result['map']:.2%}" in text
    assert re.search(r"label +found +missed +false alarm\ndisc", text)


def test_new_images_of_training_groups_are_left_out_or_pointed_out(tagged, tmp_path):
    rows = tagged.table("data/03_model_input/split.csv")
    patient = next(row["group"] for row in rows if row["split"] == "train")
    photos = shutil.copytree(tagged.root.parent / "photos", tmp_path / "photos")
    write(photos, "new.jpg")
    with (photos / "labels.csv").open("a") as table:
        table.write(f"\nnew.jpg,disc,{patient}")
    elsewhere = evaluated(tagged.root, MODEL, photos, "--group-column", "patient")
    assert elsewhere["images"] == tagged.metrics["test"]["images"] + 1
    assert any("name of a training group" in notice for notice in elsewhere["notices"])
    project = Project(shutil.copytree(tagged.root, tmp_path / "project"), data__source=str(photos))
    assert_gives_the_runs_scores(evaluated(project.root, MODEL, photos), project)


def test_the_runs_corrections_count_and_a_split_that_moved_on_is_not_trusted(
    trained, shapes, tmp_path
):
    project = Project(shutil.copytree(trained.root, tmp_path / "project"))
    header = (project / "corrections.csv").read_text()
    (project / "corrections.csv").write_text(f"{header}test/disc/disc0.jpg,square\n")
    project.stages(*PREPARE[1:], "evaluate")
    assert project.metrics["test"]["accuracy"] != trained.metrics["test"]["accuracy"]
    assert_gives_the_runs_scores(evaluated(project.root, MODEL, shapes / "test"), project)
    (project / "corrections.csv").write_text(f"{header}train/disc/disc0.jpg,exclude\n")
    project.stages("split")
    assert evaluated(project.root, MODEL, shapes)["seen_in_training"] is None


def test_elsewhere_it_says_that_it_could_not_check(trained, shapes, tmp_path):
    shutil.copy(trained / MODEL, tmp_path)
    zipped(shapes, tmp_path / "all.zip")
    result = evaluated(tmp_path, "model.onnx", "all.zip")
    assert_gives_the_runs_scores(result, trained)
    assert result["seen_in_training"] is None
    text = said(tmp_path, "evaluate", "model.onnx", "all.zip", "--all")
    assert "Could not check" in text
    assert "78 images" in text


def test_duplicates_unknown_classes_and_damaged_files_are_left_out(trained, shapes, photos):
    with Image.open(shapes / "train/disc/disc0.jpg") as original:
        write(photos, "Disc/large.png", encoded(ImageOps.scale(original, 1.5), "PNG"))
    write(photos, "Disc/renamed.jpg", (shapes / "train/disc/disc1.jpg").read_bytes())
    write(photos, "Disc/damaged.jpg", b"\xff\xd8 and no more")
    write(photos, "star/one.jpg")
    for number in range(3):
        write(photos, f"Disc/{number}.jpg", encoded(shape("disc", number)))
    result = evaluated(trained.root, MODEL, photos)
    assert (result["images"], result["seen_in_training"]) == (3, 2)
    assert result["unknown_classes"] == {"star": 1}
    assert [row["file_path"] for row in result["skipped"]] == ["Disc/damaged.jpg"]
    assert "roc_auc" not in result


def test_the_stage_and_the_command_say_when_a_model_is_no_better_than_one_class(
    trained, shapes, tmp_path, capsys
):
    project = Project(shutil.copytree(trained.root, tmp_path / "project"))
    with (project / "corrections.csv").open("a") as file:
        for kind, other in zip(SHAPES, ("square", "triangle", "disc"), strict=True):
            file.writelines(f"test/{kind}/{kind}{number}.jpg,{other}\n" for number in range(7))
    project.stages("split", "evaluate")
    warning = evaluated(project.root, MODEL, shapes / "test")["warning"]
    assert warning.startswith("The model is no better than always answering")
    assert warning in capsys.readouterr().out
    assert warning in said(project.root, "evaluate", MODEL, shapes / "test")


def test_options_stand_for_the_data_params(trained, shapes):
    every = evaluated(trained.root, MODEL, shapes / "test")
    options = ("--exclude", "*0.jpg", "--exclude", "*1.jpg", "--group-pattern", r"(\d)\.jpg")
    result = evaluated(trained.root, MODEL, shapes / "test", *options)
    assert (every["images"], result["images"]) == (21, 15)
    assert result["accuracy_low"] < 0.6 < every["accuracy_low"]  # Five groups say less.


def test_data_that_cannot_be_scored_is_refused(trained, shapes, photos):
    write(photos, "star/one.jpg")
    write(photos, "moon/one.jpg")
    problems = {photos: "none of the data's classes", shapes / "train": "Left out 57", "x": "exist"}
    for data, message in problems.items():
        with pytest.raises(ScenepipeError, match=message):
            evaluated(trained.root, MODEL, data)


def test_a_model_of_release_0_1_0_is_scored_and_no_project_is_taken_for_its_own(trained, photos):
    for image in (FIXTURES / "images").iterdir():
        write(photos, f"{image.stem}/{image.name}", image.read_bytes())
    result = evaluated(trained.root, FIXTURES / "frozen/model.onnx", photos)
    assert (result["accuracy"], result["images"], result["seen_in_training"]) == (1, 3, None)
    assert "unfamiliar" not in result


def test_the_page_replaces_only_an_earlier_page(trained, tagged, shapes, tmp_path):
    page = tmp_path / "page.html"
    for project, data in ((tagged, "../photos"), (trained, shapes)):
        said(project.root, "evaluate", MODEL, data, "--report", page)
    assert f"{trained.metrics['test']['accuracy']:.1%}" in page.read_text("utf-8")
    page.write_text("<html>Mine</html>")
    with pytest.raises(ScenepipeError, match="not an earlier output"):
        said(trained.root, "evaluate", MODEL, shapes, "--report", page)
    assert page.read_text() == "<html>Mine</html>"


def test_two_classes_without_a_test_set_are_scored_by_their_folds(tmp_path, photos, capsys):
    write_shapes(photos, {"ill": "disc", "well": "square"}, train=12, test=0, unlabelled=0)
    params = QUICK | {"split__test": 0, "cross_validate__folds": 2}
    project = Project(tmp_path / "project", photos, **params).stages(*PREPARE, *SCORE[:2])
    capsys.readouterr()
    scores = project.stages("evaluate").metrics["cross_validation"]
    printed = capsys.readouterr().out
    assert printed.startswith("Cross-validation in 2 folds: accuracy")
    assert "Too small to score" not in printed  # The folds score every image.
    assert (scores["images"], project.metrics["test"]["images"]) == (24, 0)
    assert scores["sensitivity_low"] < scores["sensitivity"]
    assert sum(int(cell["count"]) for cell in project.table("reports/confusion.csv")) == 24
    (project / "data/05_model_output/folds.csv").unlink()
    assert "cross_validation" not in project.stages("evaluate").metrics
    assert "optimistic" in capsys.readouterr().out
