"""The commands for the review page, and for the corrections.csv that it writes."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

app = typer.Typer()
corrections = typer.Typer(invoke_without_command=True)
app.add_typer(corrections, name="corrections")


@app.command()
def review(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Check labels by looking, or label images that have none, on a local page."""
    from scenepipe.review.server import serve_review

    serve_review(Path(), port, browser and sys.stdout.isatty())


@corrections.callback()
def status(context: typer.Context) -> None:
    """List the decisions that corrections.csv has lost, or put them back."""
    if context.invoked_subcommand:
        return
    from scenepipe.data.corrections.file import CorrectionsFile, missing_notice

    lost = CorrectionsFile.of_project(Path()).missing()
    print(missing_notice(lost, len(lost)) if lost else "No decision is missing.")


@corrections.command()
def restore() -> None:
    """Put back the decisions that corrections.csv has lost."""
    from scenepipe.data.corrections.file import CorrectionsFile, described

    restored = CorrectionsFile.of_project(Path()).restore()
    for decision in restored:
        print(f"Restored {described(decision)}")
    print("Run `dvc repro`, and commit corrections.csv." if restored else "No decision is missing.")


@corrections.command()
def forget() -> None:
    """Accept corrections.csv as it is, and give up the decisions that it lacks."""
    from scenepipe.data.corrections.file import CorrectionsFile, described

    lost = CorrectionsFile.of_project(Path()).forget()
    print("\n".join(f"Forgot {described(each)}" for each in lost) or "There is nothing to forget.")


@corrections.command()
def tie() -> None:
    """Write each image's sha256 into its row, so that the row follows the image."""
    from scenepipe.data.corrections.file import CorrectionsFile

    count = CorrectionsFile.of_project(Path()).tie()
    print(f"Added a sha256 to {count:,} of the rows." if count else "Every row has its sha256.")
