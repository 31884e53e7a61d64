"""Finds, decodes, checks and hashes every image."""

from scenepipe.core.stage import run_stage
from scenepipe.data.annotations import build_annotations

if __name__ == "__main__":
    run_stage(build_annotations)
