"""Draws a small six-class data set, so that a fresh clone runs."""

from pathlib import Path

from scenepipe.data.sample import write_sample
from scenepipe.data.sample_notice import point_to_own_data
from scenepipe.errors import plain_errors


def main() -> None:
    count = write_sample(Path("data/sample.zip"))
    print(f"Drew a sample of {count} pictures in data/sample.zip.")
    point_to_own_data(Path("data/01_raw"))


if __name__ == "__main__":
    with plain_errors():
        main()
