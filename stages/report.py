"""Draws the figures and the report page."""

from scenepipe.core.stage import run_stage
from scenepipe.report.report import report

if __name__ == "__main__":
    run_stage(report)
