"""The command that opens the review page."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer()


@app.command()
def review(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Check labels by looking, or label images that have none, on a local page."""
    from scenepipe.review.server import serve_review

    serve_review(Path(), port, browser and sys.stdout.isatty())
