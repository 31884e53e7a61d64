"""One script for each stage of dvc.yaml. Run one with `python -m stages.NAME`."""
