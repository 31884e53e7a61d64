"""Trains what is not frozen, and calibrates it on validation."""

from scenepipe.core.stage import run_stage
from scenepipe.training.train import train

if __name__ == "__main__":
    run_stage(train)
