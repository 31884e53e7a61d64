"""The commands that write a model for other runtimes."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe.cli.model_commands import Model
from scenepipe.core.errors import ScenepipeError, printable

app = typer.Typer()


@app.command()
def portable(
    model: Model,
    inputs: Annotated[
        list[Path] | None, Argument(help="Images, folders or zips to compare the two files on.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The file to write; by default NAME-portable.onnx."),
    ] = None,
) -> None:
    """Write a model in plain fp32, for OpenCV, OpenVINO and browsers."""
    from scenepipe.cli.batch import Batch
    from scenepipe.core.outputs import output_file
    from scenepipe.export.portable import SIGNATURE, Differences, make_portable
    from scenepipe.inference.classifier import Classifier
    from scenepipe.inference.prediction import Prediction
    from scenepipe.models.onnx.quantise import drawn_images

    def answers(classifier: Classifier) -> list[Prediction]:
        if not inputs:
            return list(map(classifier.classify, drawn_images(classifier.description.image_size)))
        batch = Batch(inputs)
        predictions = list(batch.predict(classifier, show_progress=True))
        if batch.failures:
            raise ScenepipeError(f"{output} was not written. Check the inputs, or give none.")
        return predictions

    output = output or Path(f"{model.stem}-portable.onnx")
    with output_file(output, "wb", SIGNATURE) as file:
        before = answers(Classifier(model))
        converted = make_portable(model.read_bytes())
        found = Differences.between(before, answers(Classifier(converted)))
        file.write(converted)
    print(printable(f"Wrote {output} ({len(converted) / 1e6:.1f} MB)."))
    print(f"Of {found.images:,} {'images' if inputs else 'drawn images'}, {found}.")
    if not inputs:
        print("To compare on images of your own, name them after the model.")
