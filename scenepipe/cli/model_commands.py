"""The commands that use an exported model."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe.core.errors import ScenepipeError, printable

app = typer.Typer()
Model = Annotated[Path, Argument(help="A model.onnx, such as data/04_model/model.onnx.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


@app.command()
def predict(
    model: Model,
    inputs: Annotated[list[Path], Argument(help="Images, videos, folders or zips.")],
    format: Annotated[
        Format | None, Option(help="By default a table on a terminal, and csv elsewhere.")
    ] = None,
    top: Annotated[int | None, Option(min=1, help="Give only this many likeliest classes.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write to this file; .json implies json.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(min=0, max=1, help="Mark less confident and unfamiliar images for review."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace an --output that is not an untouched earlier one.")
    ] = False,
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="Copy the images into a folder for each class.")
    ] = None,
    every: Annotated[
        float | None,
        Option(
            min=0,
            metavar="SECONDS",
            help="The step between a video's frames: 1 by default, and 0 for every frame. "
            "Videos in folders and zips are read only if it is given.",
        ),
    ] = None,
) -> None:
    """Classify images and videos with an exported model."""
    from scenepipe.cli.batch import Batch
    from scenepipe.cli.output import Writer, holds_something, text_output
    from scenepipe.cli.sorting import Sorter
    from scenepipe.inference.classifier import Classifier
    from scenepipe.inference.prediction import Columns

    on_terminal = output is None and sys.stdout.isatty()
    if format is None:
        named_json = output is not None and output.suffix.lower() == ".json"
        format = Format.table if on_terminal else Format.json if named_json else Format.csv
    classifier = Classifier.load(model)
    sorter = Sorter(sort_into, classifier.classes, min_confidence) if sort_into else None
    batch = Batch(inputs, every, sorter)
    # A bar would be drawn through CSV or JSON on the same terminal.
    show_progress = (len(batch) > 1 or batch.has_video) and (
        format == Format.table or not on_terminal
    )
    incomplete = ScenepipeError(f"{output} is left as it was. Check the inputs.")
    if batch.failures and holds_something(output):
        raise incomplete
    with text_output(output, force) as file:
        saved = output is not None and file.seekable()
        columns = Columns(classifier.description, top, min_confidence, batch.has_video)
        writer = Writer(file, columns, batch.path_width, saved)
        getattr(writer, format)(batch.predict(classifier, show_progress))
        file.flush()
        if not batch.predicted and holds_something(output):
            raise incomplete
    if sorter:
        print(printable(sorter.summary()), file=sys.stderr)
    if batch.failures:
        raise typer.Exit(1)


@app.command()
def explain(
    model: Model,
    image: Annotated[Path, Argument(help="The image to explain.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The PNG to write; by default NAME-heatmap.png.")
    ] = None,
    class_name: Annotated[
        str | None, Option("--class", help="Explain this class, not the (likeliest) answer.")
    ] = None,
) -> None:
    """Draw a heat map of where the model looked."""
    from scenepipe.inference.classifier import Classifier
    from scenepipe.inference.heatmap import draw_heat_map

    classifier = Classifier.load(model)
    unfamiliar = classifier.predict(image).unfamiliar
    heat_map = draw_heat_map(classifier, image.read_bytes(), class_name, 640, 14)
    output = output or Path(f"{image.stem}-heatmap.png")
    heat_map.save(output)
    answer = f"{heat_map.class_name} ({heat_map.probability:.1%})"
    print(printable(f"{answer}: {heat_map.verdict} See {output}"))
    if unfamiliar:
        print("The image is unfamiliar to the model, so the answer may mean nothing.")
