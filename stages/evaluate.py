"""Scores the exported model on test, and fits that had not seen them on validation and folds."""

from scenepipe.core.stage import run_stage
from scenepipe.evaluation.evaluate import evaluate

if __name__ == "__main__":
    run_stage(evaluate)
