"""Every file that the pipeline reads or writes, relative to the project, with its columns."""

import os
from dataclasses import fields
from pathlib import Path

from platformdirs import user_cache_path

from scenepipe.core.records import (
    Answer,
    Assignment,
    AuditSummary,
    ClassScore,
    ConfusionCell,
    CurvePoint,
    Epoch,
    Folded,
    ImageRecord,
    LabelError,
    Labelling,
    Scored,
    Skipped,
    SplitName,
    Stored,
    Summary,
    Suspect,
)
from scenepipe.core.tables import Document, PlottedTable, Table


def _all_fields(record: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(record))


PARAMS = Path("params.yaml")
CORRECTIONS = Path("corrections.csv")
CUSTOM = Path("custom.py")
SAMPLE = Path("data/sample.zip")
RAW = Path("data/01_raw")
LABELS = Path("data/labels")  # For tables outside data.source. DVC sees it, and git does not.
RESUME = Path("data/.resume")  # No output, because DVC deletes those before a stage runs.
TUNING = Path("data/.tune.json")  # The trials so far.

_INTERMEDIATE = Path("data/02_intermediate")
ANNOTATIONS = {
    name: Table(
        _INTERMEDIATE / f"{name}.csv",
        ImageRecord,
        (
            *("file_name", "file_path", "class_name", "class_index"),
            *("sha256", "supplied_split", "group", "copy_id", "family", "levels", "bands"),
        ),
    )
    for name in (SplitName.TRAIN, SplitName.TEST, SplitName.UNLABELLED)
}
SKIPPED = Table(_INTERMEDIATE / "skipped.csv", Skipped, _all_fields(Skipped), for_people=True)
SUMMARY = Document(_INTERMEDIATE / "summary.json", Summary)
LABELLING = Document(_INTERMEDIATE / "task.json", Labelling)

_INPUT = Path("data/03_model_input")
SPLIT = Table(
    _INPUT / "split.csv",
    Assignment,
    (
        *("file_path", "class_name", "split", "sha256", "copy_id", "reason", "corrected_in"),
        *("causes", "supplied_split", "group", "family", "levels", "bands", "testable"),
    ),
)
_SPLITS = (SplitName.TRAIN, SplitName.VALIDATION, SplitName.TEST, SplitName.UNLABELLED)
INPUT_LISTS = {
    name: Table(
        _INPUT / f"{name}.csv",
        Stored,
        ("file_path", "class_name", "sha256", "bytes", "family", "group"),
    )
    for name in _SPLITS
}
INPUT_ARRAYS = {name: _INPUT / f"{name}.npy" for name in _SPLITS}
DESCRIPTION = _INPUT / "inputs.json"
ENCODER = _INPUT / "encoder.onnx"

_MODEL = Path("data/04_model")
WEIGHTS = _MODEL / "weights.safetensors"
HELD_OUT = _MODEL / "validation.safetensors"
CARD = _MODEL / "model.json"
TRAINED = _MODEL / "trained.onnx"
MODEL = _MODEL / "model.onnx"

_OUTPUT = Path("data/05_model_output")
FOLDS = Table(_OUTPUT / "folds.csv", Folded, _all_fields(Folded))  # Empty without folds.
FOLD_ANSWERS = _OUTPUT / "folds.safetensors"  # Probabilities and decisions, a row for each above.
CROSS_VALIDATION = "cross_validation"
SCORED: dict[str, Table[Scored]] = {
    name: Table(
        _OUTPUT / f"{name}_predictions.csv",
        Scored,
        ("file_path", "actual", "predicted", "confidence", "sha256", "unit", "unfamiliar"),
    )
    for name in (SplitName.VALIDATION, SplitName.TEST, CROSS_VALIDATION)
}
LABEL_ERRORS = Table(_OUTPUT / "label_errors.csv", LabelError, _all_fields(LabelError))
# A probability for each class stands between `confidence` and `unfamiliar`.
PREDICTIONS = Table(
    _OUTPUT / "predictions.csv",
    Answer,
    ("file_path", "predicted", "confidence", "unfamiliar"),
    for_people=True,
)

FIGURES = Path("data/06_reporting")
SUSPECTS = Table(
    FIGURES / "label_issues.csv",
    Suspect,
    ("file_path", "given", "suggested", "score", "sha256", "suspect"),
    for_people=True,
)
AUDIT = Document(FIGURES / "audit.json", AuditSummary)
REPORT = FIGURES / "report.html"

_REPORTS = Path("reports")
METRICS = _REPORTS / "metrics.json"
HISTORY = Table(_REPORTS / "history.csv", Epoch, _all_fields(Epoch))
PER_CLASS = PlottedTable(_REPORTS / "per_class.csv", ClassScore, _all_fields(ClassScore))
CONFUSION = PlottedTable(_REPORTS / "confusion.csv", ConfusionCell, _all_fields(ConfusionCell))
CURVES = PlottedTable(_REPORTS / "curves.csv", CurvePoint, _all_fields(CurvePoint))


def cache_folder() -> Path:
    folder = os.environ.get("SCENEPIPE_CACHE") or user_cache_path("scenepipe", appauthor=False)
    return Path(folder).expanduser()


def original_root(root: Path) -> Path:
    """The user's own project, also in the copy of it where a queued or --temp experiment runs."""
    here = root.resolve()
    # DVC_ROOT alone could come from an outer pipeline that calls this one.
    outer = Path(os.environ.get("DVC_ROOT", here)).resolve()
    if not here.is_relative_to((outer / ".dvc").resolve()):
        return here
    # The project may be a sub-folder of the DVC repository.
    copy = next(folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir())
    return outer if copy == outer else outer / here.relative_to(copy)
