"""Runs a stage as a program."""

from collections.abc import Callable
from pathlib import Path

from scenepipe.core.errors import plain_errors


def run_stage(stage: Callable[[Path], None]) -> None:
    """DVC starts a stage in the folder of its dvc.yaml, which is the project's root."""
    with plain_errors():
        stage(Path())
