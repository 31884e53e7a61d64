"""Draws a small six-class data set, so that a fresh clone runs."""

from scenepipe.core.stage import run_stage
from scenepipe.data.sample import draw_sample

if __name__ == "__main__":
    run_stage(draw_sample)
