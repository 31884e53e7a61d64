"""Finds, decodes, checks and hashes every image."""

from pathlib import Path

from scenepipe.core.stage import run_stage
from scenepipe.data.annotations import build_annotations
from scenepipe.project.git import ignore_source
from scenepipe.project.importing import keep_import_updatable


def main(root: Path) -> None:
    ignore_source(root)
    keep_import_updatable(root)
    build_annotations(root)


if __name__ == "__main__":
    run_stage(main)
