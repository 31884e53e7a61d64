"""Ranks the training and validation labels that are probably wrong."""

from pathlib import Path

from scenepipe.data.spreadsheet import write_sheet
from scenepipe.errors import plain_errors
from scenepipe.evaluation.audit import suspects
from scenepipe.features.store import Inputs

OUT = Path("data/06_reporting/label_issues.csv")


def main() -> None:
    sets = [Inputs(Path("data/03_model_input"), name) for name in ("train", "validation")]
    found = suspects(sets) if sets[0].frozen else []
    write_sheet(OUT, ("file_path", "given", "suggested", "score"), found)
    if sets[0].frozen:
        print(f"{len(found):,} suspect labels, worst first, are in {OUT.as_posix()}.")
    else:
        print("No labels were checked: the audit needs the features of a frozen backbone.")


if __name__ == "__main__":
    with plain_errors():
        main()
