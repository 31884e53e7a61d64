"""Assigns pictures to sets. It copies none."""

from collections import Counter
from pathlib import Path

from scenepipe.data.corrections import read_corrections
from scenepipe.data.split import COLUMNS, SplitParams, split_notices, split_pictures
from scenepipe.errors import plain_errors
from scenepipe.files import read_table, write_table
from scenepipe.params import load_params

ANNOTATIONS = Path("data/02_intermediate")


def main() -> None:
    params = load_params("split", SplitParams)
    pictures = read_table(ANNOTATIONS / "train.csv") + read_table(ANNOTATIONS / "test.csv")
    rows = split_pictures(pictures, params, read_corrections(Path("corrections.csv"), pictures))
    write_table(Path("data/03_model_input/split.csv"), COLUMNS, rows)

    sizes = Counter(row["split"] for row in rows)
    names = ("train", "validation", "test", "excluded")
    print("Split: " + ", ".join(f"{sizes[name]:,} {name}" for name in names) + ".")
    if corrected := sum(bool(row["corrected_in"]) for row in rows):
        print(f"Applied {corrected:,} corrections from corrections.csv.")
    for notice in split_notices(rows):
        print(notice)


if __name__ == "__main__":
    with plain_errors():
        main()
