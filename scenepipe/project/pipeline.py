"""The function behind each stage of dvc.yaml, in the order in which they run."""

from collections.abc import Callable
from pathlib import Path

from scenepipe.data.annotations import build_annotations
from scenepipe.data.sample import draw_sample
from scenepipe.data.splits.split import split
from scenepipe.evaluation.audit import audit
from scenepipe.evaluation.evaluate import evaluate
from scenepipe.evaluation.predict import predict
from scenepipe.export.assembly import export
from scenepipe.features.featurize import featurize
from scenepipe.report.report import report
from scenepipe.training.cross_validate import cross_validate
from scenepipe.training.train import train

STAGES: dict[str, Callable[[Path], None]] = {
    "sample": draw_sample,
    "build_annotations": build_annotations,
    "split": split,
    "featurize": featurize,
    "cross_validate": cross_validate,
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
    "export": export,
    "audit": audit,
    "report": report,
}
