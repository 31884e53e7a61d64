"""The commands that make and maintain a project."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from scenepipe import __version__
from scenepipe.core.errors import some

app = typer.Typer()


@app.command()
def init(
    directory: Annotated[Path, Argument(help="A new or empty folder.")],
    data: Annotated[
        Path | None, Option(help="Your folder or zip of images; by default a drawn sample.")
    ] = None,
    copy: Annotated[
        bool,
        Option("--copy", help="Train on a versioned copy of --data, which `dvc push` can share."),
    ] = False,
) -> None:
    """Make a git and DVC project with its own copy of the pipeline."""
    from scenepipe.project.scaffold import create_project

    create_project(directory, data, copy)
    print(f"Made a project in {directory}. Go there and run `dvc repro`.")


@app.command()
def upgrade() -> None:
    """Bring this project's code, graph and docs up to the installed release."""
    from scenepipe.project.upgrade.project import upgrade_project

    plan = upgrade_project(Path.cwd())
    if plan.changes:
        print(f"Upgraded from release {plan.old.release} to {__version__}.")
    else:
        print(f"This project already has release {__version__}.")
    if plan.merged:
        print(f"Merged with what you had: {some(plan.merged, 50)}.")
    for note in plan.notes:
        print(note)
    if plan.changes:
        print(
            "The change is staged: `git diff --staged` shows it, and `git reset --hard` undoes it. "
            "To keep it, run `git commit`, then `dvc repro`."
        )
    if plan.tasks:
        print("\nLeft for you to do:", *plan.tasks, sep="\n- ")
        raise typer.Exit(1)
