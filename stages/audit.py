"""Ranks the training and validation labels that are probably wrong."""

from scenepipe.core.stage import run_stage
from scenepipe.evaluation.audit import audit

if __name__ == "__main__":
    run_stage(audit)
