"""Assigns images to train, validation and test. It copies none."""

from scenepipe.core.stage import run_stage
from scenepipe.data.splits.split import split

if __name__ == "__main__":
    run_stage(split)
