"""Joins backbone and head in one ONNX file, and checks it on validation images."""

from scenepipe.core.stage import run_stage
from scenepipe.export.assembly import export

if __name__ == "__main__":
    run_stage(export)
