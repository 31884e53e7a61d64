"""The commands that look after corrections.csv."""

import typer

from scenepipe.core.errors import printable

app = typer.Typer()
corrections = typer.Typer(invoke_without_command=True)
app.add_typer(corrections, name="corrections")


@corrections.callback()
def status(context: typer.Context) -> None:
    """List the decisions that corrections.csv has lost, or put them back."""
    if context.invoked_subcommand:
        return
    from scenepipe.data.corrections.file import CorrectionFile
    from scenepipe.data.corrections.keeping import missing_notice

    lost = CorrectionFile.of_project().missing()
    print(missing_notice(lost, len(lost)) if lost else "No decision is missing.")


@corrections.command()
def restore() -> None:
    """Put back the decisions that corrections.csv has lost."""
    from scenepipe.data.corrections.file import CorrectionFile
    from scenepipe.data.corrections.keeping import described

    restored = CorrectionFile.of_project().restore()
    for decision in restored:
        print(f"Restored {described(decision)}")
    print("Run `dvc repro`, and commit corrections.csv." if restored else "No decision is missing.")


@corrections.command()
def forget() -> None:
    """Accept corrections.csv as it is, and give up the decisions that it lacks."""
    from scenepipe.data.corrections.file import CorrectionFile
    from scenepipe.data.corrections.keeping import described

    lost, strayed = CorrectionFile.of_project().forget()
    for decision in lost:
        print(f"Forgot {described(decision)}")
    for row in strayed:
        print(printable(f"Line {row.line} now holds for the image that {row.entry.name} names."))
    if not lost and not strayed:
        print("There is nothing to forget.")


@corrections.command()
def tie() -> None:
    """Write each image's sha256 into its row, so that the row follows the image."""
    from scenepipe.data.corrections.file import CorrectionFile

    count = CorrectionFile.of_project().tie()
    print(f"Added a sha256 to {count:,} of the rows." if count else "Every row has its sha256.")
