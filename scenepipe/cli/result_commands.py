"""The commands that score models."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe.core.errors import printable
from scenepipe.core.records import TaskName

app = typer.Typer()


class On(StrEnum):
    test = "test"
    validation = "validation"
    folds = "folds"


@app.command()
def evaluate(
    model: Annotated[Path, Argument(help="A model.onnx, such as data/04_model/model.onnx.")],
    data: Annotated[Path, Argument(help="A folder or a zip of labelled images.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every class.")] = False,
    report: Annotated[Path | None, Option(help="Write the report to this HTML file.")] = None,
    whole: Annotated[
        bool, Option("--all", help="Score all of DATA, even if it has a test set.")
    ] = False,
    labels: Annotated[str | None, Option(help="folders, names, or a table's path in DATA.")] = None,
    label_column: Annotated[str | None, Option(help="The table's column of labels.")] = None,
    group_column: Annotated[str | None, Option(help="Its column of groups, or none.")] = None,
    path_column: Annotated[str | None, Option(help="Its column of file names.")] = None,
    split_column: Annotated[str | None, Option(help="Its column of splits, or none.")] = None,
    separator: Annotated[str | None, Option(help="Between the labels in a cell, or none.")] = None,
    group_pattern: Annotated[
        str | None, Option(help="A regular expression that finds the group in a path.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(help="A pattern of files to leave out. May be repeated.")
    ] = None,
) -> None:
    """Score a model on any labelled images."""
    import json

    from scenepipe.evaluation.external import score_external
    from scenepipe.evaluation.text import external_lines
    from scenepipe.inference.classifier import Classifier

    if report:
        from scenepipe.core.outputs import check_replaceable, output_file
        from scenepipe.report.page import SIGNATURE

        check_replaceable(report, SIGNATURE)
    classifier = Classifier.load(model)
    options = {
        "labels": labels,
        "label_column": label_column,
        "group_column": group_column,
        "path_column": path_column,
        "split_column": split_column,
        "separator": separator,
        "group_pattern": group_pattern,
        "exclude": tuple(exclude or ()),
    }
    asked = {name: value for name, value in options.items() if value}
    result = score_external(classifier, data, model, whole, **asked)
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        notices = [*filter(None, [result.warning]), *result.notices]
        multi_label = classifier.description.task == TaskName.MULTI
        lines = external_lines(result.evaluation, notices, multi_label)
        print("\n".join(map(printable, lines)))
    if report:
        from scenepipe.report.report import external_page

        page = external_page(result, classifier)
        with output_file(report, "wb", SIGNATURE) as file:
            file.write(page)
        typer.echo(printable(f"Open {report}."), err=True)


def _margin(text: str) -> float:
    with suppress(ValueError):
        margin = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= margin < 1:
            return margin
    raise typer.BadParameter(f"{text} is no share under 1. For two points, write 0.02 or 2%.")


@app.command()
def compare(
    runs: Annotated[
        list[str] | None,
        Argument(
            help="DVC experiments, git revisions or `workspace`. Each is compared with the first; "
            "a single one with the workspace. Without any, all experiments are ranked."
        ),
    ] = None,
    on: Annotated[
        On | None,
        Option(help="The images to score on: by default test, or validation for the ranking."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every image.")] = False,
    margin: Annotated[
        float | None,
        Option(
            "--fail-if-worse",
            parser=_margin,
            metavar="MARGIN",
            help="Exit with 1 unless each later run is shown to be within this, such as 0.02.",
        ),
    ] = None,
) -> None:
    """Rank the experiments, or tell whether one really beats another."""
    import json

    from scenepipe.core.paths import CROSS_VALIDATION
    from scenepipe.evaluation.experiments import WORKSPACE, Experiments, table_lines

    if margin is not None and not runs:
        raise typer.BadParameter("--fail-if-worse needs a run to compare with, such as HEAD.")
    experiments, scored = Experiments(Path.cwd()), CROSS_VALIDATION if on == On.folds else on
    if runs:
        from scenepipe.evaluation import compare as comparing  # It loads pandas.

        baseline = experiments.load(runs[0], scored)
        others = [experiments.load(name, baseline.scored) for name in runs[1:] or [WORKSPACE]]
        result = comparing.compare(baseline, *others, margin=margin)
        lines = comparing.describe(result)
    else:
        scored = scored or On.validation
        result = {"set": scored, "experiments": experiments.ranked(scored)}
        lines = table_lines(result["experiments"], scored)
    print(json.dumps(result, indent=2) if as_json else "\n".join(map(printable, lines)))
    if not result.get("passed", True):
        raise typer.Exit(1)


@app.command()
def freeze() -> None:
    """Keep today's test set as it is while the data grows."""
    from scenepipe.data.splits.split import FROZEN_TEST, freeze_test_set

    count = freeze_test_set(Path())
    print(f"{FROZEN_TEST} now lists the {count:,} test images. Commit it.")
