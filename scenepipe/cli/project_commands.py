"""The commands that make, tune and maintain a project."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe import __version__

app = typer.Typer()


@app.command()
def init(
    directory: Annotated[Path, Argument(help="A new or empty folder, or one in a git repository.")],
    data: Annotated[
        Path | None, Option(help="Your folder or zip of images; by default a synthetic sample.")
    ] = None,
    copy: Annotated[
        bool,
        Option("--copy", help="Train on a versioned copy of --data, which `dvc push` can share."),
    ] = False,
) -> None:
    """Make a DVC project that depends on this release."""
    from scenepipe.project.scaffold import create_project

    create_project(directory, data, copy)
    print(f"Made a project in {directory}. Go there and run `dvc repro`.")


@app.command()
def tune(
    minutes: Annotated[float, Option(help="The time to take. A second call goes on from there.")],
) -> None:
    """Search for the best model that the time allows, and leave its params in params.yaml."""
    from scenepipe.core.interrupts import STATUS
    from scenepipe.project.tuning import search
    from scenepipe.project.tuning.runners import DvcRunner

    if not search.tune(DvcRunner(Path.cwd()), minutes, resume=True):
        raise typer.Exit(STATUS)


@app.command()
def upgrade() -> None:
    """Move this project to the installed release."""
    from scenepipe.project.upgrade import upgrade_project

    done = upgrade_project(Path.cwd())
    if not done.changes:
        print(f"This project already has release {__version__}.")
        return
    print(f"Upgraded from release {done.old.release} to {__version__}.", *done.notes, sep="\n")
    print(
        "The change is staged: `git diff --staged` shows it, and `git reset --hard` undoes it. "
        "To keep it, run `git commit`, then `dvc repro`."
    )
    if done.tasks:
        print("\nLeft for you to do:", *done.tasks, sep="\n- ")
        raise typer.Exit(1)
