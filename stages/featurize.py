"""Runs the frozen part of the model once for each image."""

from scenepipe.core.stage import run_stage
from scenepipe.features.featurize import featurize

if __name__ == "__main__":
    run_stage(featurize)
