"""The commands that put a model into service."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe.cli.model_commands import Model
from scenepipe.core.errors import printable
from scenepipe.serve.limits import Limits

app = typer.Typer()


@app.command()
def serve(
    model: Model,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_mb: Annotated[int, Option(min=1, help="The largest request, in MB.")] = Limits.body_mb,
    max_megapixels: Annotated[
        int, Option(min=1, max=250, help="The largest image that is decoded whole.")
    ] = Limits.megapixels,
) -> None:
    """Classify images over HTTP. If SCENEPIPE_TOKEN is set, requests must carry it."""
    from scenepipe.serve.api import Token, create_app
    from scenepipe.serve.service import Service
    from scenepipe.web.server import is_loopback, listen, run

    token = Token.from_environment()
    service = Service(model, Limits(max_mb, max_megapixels))
    with listen(port, host) as listener:
        exposed = not is_loopback(listener)
        if exposed and not token.required:
            print(
                "Anyone who can reach this machine can use the model. Set SCENEPIPE_TOKEN to "
                "require a token.",
                file=sys.stderr,
            )
        # A page that reaches the server under a name of its own still lacks the token.
        api = create_app(service, token, any_host=exposed or token.required)
        run(api, listener, printable(f"Serving {model}"))


@app.command()
def bundle(
    model: Model, directory: Annotated[Path, Argument(help="A new folder, or an earlier bundle.")]
) -> None:
    """Write a folder with a model and a small scenepipe that runs it, without torch or DVC."""
    from scenepipe.project.bundle import bundle_files, write_bundle

    write_bundle(directory, bundle_files(model))
    print(
        printable(
            f"Wrote {directory}. Copy it to where the model is needed, and there, in a new "
            "environment, run `pip install .` and `scenepipe serve model.onnx` inside it."
        )
    )
