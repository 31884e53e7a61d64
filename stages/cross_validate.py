"""Scores every image of a small set by a model that was fitted without its fold."""

from scenepipe.core.stage import run_stage
from scenepipe.training.cross_validate import cross_validate

if __name__ == "__main__":
    run_stage(cross_validate)
