"""Draws a small six-class data set, so that a fresh clone runs."""

from pathlib import Path

from scenepipe.data.sample import write_sample
from scenepipe.data.sample_notice import point_to_own_data
from scenepipe.data.settings import DataParams
from scenepipe.errors import plain_errors
from scenepipe.params import load_params

OUT = Path("data/sample.zip")


def main() -> None:
    print(f"Drew a sample of {write_sample(OUT)} pictures in {OUT.as_posix()}.")
    if Path(load_params("data", DataParams).source) == OUT:
        point_to_own_data(Path("data/01_raw"))


if __name__ == "__main__":
    with plain_errors():
        main()
