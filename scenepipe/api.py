"""`fit` and `evaluate`: the pipeline from Python. Each loads its libraries when it is called."""

import base64
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, fields
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable, some, system_errors_explained
from scenepipe.core.files import read_json
from scenepipe.core.interrupts import interrupting_between_imports, restoring_environment
from scenepipe.core.records import Labels, SplitName, TaskName, in_words
from scenepipe.inference.classifier import Classifier

if TYPE_CHECKING:
    from pandas import DataFrame

type PathLike = str | os.PathLike[str]
type Data = "PathLike | DataFrame"
SHOWN_SCORES = ("accuracy", "f1_macro", "f1_micro", "roc_auc", "ece", "images")


@dataclass(frozen=True, eq=False)
class Run:
    """What `fit` returns. A notebook displays its scores and confusion matrix."""

    metrics: dict[str, Any] = field(repr=False)  # As in reports/metrics.json.
    classifier: Classifier = field(repr=False)
    # Each by a model not fitted to its image. Quoted, since `inspect.signature` evaluates it.
    predictions: "DataFrame" = field(repr=False)  # noqa: UP037
    report: Path
    _matrix: bytes = field(repr=False)  # A PNG.

    @classmethod
    def of(cls, root: Path, frame_paths: Mapping[str, Any], source: Path) -> Self:
        classifier = Classifier.load(root / paths.MODEL)
        return cls(
            read_json(root / paths.METRICS),
            classifier,
            _predictions(root, classifier.description.task == TaskName.MULTI, frame_paths, source),
            root / paths.REPORT,
            (root / paths.FIGURES / "confusion_matrix.png").read_bytes(),
        )

    def _scores(self) -> DataFrame:
        from pandas import DataFrame

        rows = {
            split: {name: scores[name] for name in SHOWN_SCORES if name in scores}
            for split in paths.SCORED
            if (scores := self.metrics.get(split))
        }
        return DataFrame.from_dict(rows, orient="index").rename(index=str).round(3)

    def __repr__(self) -> str:
        return f"{self._scores()}\nReport: {self.report}"

    def _repr_html_(self) -> str:
        image = f"data:image/png;base64,{base64.b64encode(self._matrix).decode()}"
        return (
            f'{self._scores().to_html()}<img src="{image}" alt="Confusion matrix" width="480">'
            f"<p>Report: <code>{escape(str(self.report))}</code></p>"
        )


def fit(
    data: Data,
    project: PathLike | None = None,
    params: Mapping[str, Any] | None = None,
    minutes: float | None = None,
) -> Run:
    """Train, score and export a classifier, with the stages that `dvc repro` runs.

    `data` is a folder, a zip, or a DataFrame with the columns `path`, `label`, and optionally
    `split` and `group`. `params` has dotted keys, such as {"train.epochs": 5}. With `project`,
    the work stays in that folder, as a DVC project. Without, it lies in a temporary folder.
    With `minutes`, it searches that long for a better model, as `scenepipe tune` does.
    """
    with _leaving_process_unchanged():
        from scenepipe.project.pipeline import run_stages
        from scenepipe.project.tuning.runners import PlainRunner
        from scenepipe.project.tuning.search import check_minutes, tune
        from scenepipe.project.workspace import workspace

        minutes = None if minutes is None else check_minutes(minutes)
        folder = None if project is None else Path(project).expanduser().resolve()
        with workspace(_source(data), folder, params or {}) as place:
            if minutes is None:
                run_stages(place.root)
            else:
                with tempfile.TemporaryDirectory(dir=place.root, prefix=".trials-") as store:
                    tune(PlainRunner(place.root, Path(store)), minutes, resume=False)
            return Run.of(place.root, place.frame_paths, place.source)


def evaluate(
    model: Classifier | PathLike, data: Data, *, whole: bool = False, **options: Any
) -> dict[str, Any]:
    """What `scenepipe evaluate --json` prints. Images that the model learnt from are left out.

    `whole` also scores what lies outside the data's test set. `options` are keys of the `data`
    section of params.yaml that say where the labels are, such as `label_column`.
    """
    with _leaving_process_unchanged(), ExitStack() as stack:
        from scenepipe.data.params import Reading
        from scenepipe.evaluation.external import score_external

        known = {each.name for each in fields(Reading)} - {"task", "classes", "root"}
        if unknown := options.keys() - known:
            raise ScenepipeError(
                f"evaluate has no {some(unknown)}. It has {some(sorted(known), 20)}."
            )
        if not isinstance(model, Classifier | str | os.PathLike):
            raise ScenepipeError("The model must be a Classifier, or the path of a model.onnx.")
        classifier = model if isinstance(model, Classifier) else Classifier.load(model)

        source, frame_paths = _source(data), {}
        if not isinstance(source, Path):
            from scenepipe.project.dataframes import FrameSource

            frame = FrameSource.of(source, options, folders_split=False)
            options = {key: value for key, value in frame.options.items() if key in known}
            frame_paths = frame.frame_paths
            source = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "DataFrame"
            frame.write(source)
        result = score_external(classifier, source, classifier.path, whole, **options)
        for notice in filter(None, [result.warning, *result.notices]):
            print(printable(notice))
        scores = json.loads(json.dumps(result.as_json()))
        for row in scores["skipped"]:
            row["file_path"] = str(frame_paths.get(row["file_path"], row["file_path"]))
        return scores


def _source(data: Data) -> Path | DataFrame:
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser().resolve()
    from pandas import DataFrame

    if isinstance(data, DataFrame):
        return data
    raise ScenepipeError(
        f"data must be a folder, a zip or a pandas DataFrame, but is a {type(data).__name__}."
    )


def _predictions(
    root: Path, multi_label: bool, frame_paths: Mapping[str, Any], source: Path
) -> DataFrame:
    from pandas import DataFrame

    def cell(labels: Labels | None) -> list[str] | str | None:
        return None if labels is None else list(labels) if multi_label else in_words(labels)

    scored = (SplitName.TEST, SplitName.VALIDATION, paths.CROSS_VALIDATION)
    found: list[tuple[str, Any]] = [(s, row) for s in scored for row in paths.SCORED[s].read(root)]
    found += [(SplitName.UNLABELLED, row) for row in paths.PREDICTIONS.read(root)]
    folder = source if source.is_dir() else Path()
    rows: dict[str, tuple[Any, ...]] = {}
    for split, row in found:
        path = frame_paths.get(row.file_path, str(folder / row.file_path))
        answer = cell(row.answer), row.confidence, row.unfamiliar
        rows.setdefault(
            row.file_path, (path, str(split), cell(getattr(row, "labels", None)), *answer)
        )
    columns = ["path", "split", "label", "predicted", "confidence", "unfamiliar"]
    return DataFrame(list(rows.values()), columns=columns)


@contextmanager
def _leaving_process_unchanged() -> Iterator[None]:
    """Undo what libraries do to the process as they load: DVC wraps the streams, for one."""
    with ExitStack() as stack:
        stack.enter_context(restoring_environment())
        stack.enter_context(interrupting_between_imports())
        stack.enter_context(system_errors_explained())
        stack.enter_context(redirect_stdout(sys.stdout))
        stack.enter_context(redirect_stderr(sys.stderr))
        import cv2

        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        yield
