"""The evaluate stage. Every score comes from a model that was fitted without its images."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import load

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import write_json
from scenepipe.core.groups import distinct, with_group_keys
from scenepipe.core.records import Assignment, DataKind, File, Folded, SplitName
from scenepipe.data.dataset import open_split
from scenepipe.data.splits.notices import small_class_notices
from scenepipe.evaluation.predict import outcomes, trained_model
from scenepipe.evaluation.scores import score_split
from scenepipe.evaluation.text import baseline_warning, stage_lines
from scenepipe.inference.session import Outcome

FOLDS = paths.CROSS_VALIDATION


def evaluate(root: Path) -> None:
    (session, card), summary = trained_model(root), paths.SUMMARY.read(root)
    split = with_group_keys(paths.SPLIT.read(root))
    by_path = {row.file_path: row for row in split}
    folded, validation = _folded(root, split), paths.INPUT_LISTS[SplitName.VALIDATION].read(root)
    answered: dict[str, Sequence[tuple[File, Outcome]]] = {
        FOLDS: _stored_outcomes(folded, root / paths.FOLD_ANSWERS) if folded else [],
        # Train recorded these before the exported model learnt from the validation images.
        SplitName.VALIDATION: _stored_outcomes(validation, root / paths.HELD_OUT),
        SplitName.TEST: list(outcomes(session, open_split(root, SplitName.TEST), "Test")),
    }
    results = {
        name: score_split(
            card, [(by_path[file.file_path], outcome) for file, outcome in rows], name == FOLDS
        )
        for name, rows in answered.items()
        if rows
    }

    for name, table in paths.SCORED.items():
        table.write(root, results[name].predictions if name in results else [])
    for_tables = results.get(SplitName.TEST) or results.get(FOLDS) or results[SplitName.VALIDATION]
    paths.PER_CLASS.write(root, for_tables.per_class)
    paths.CONFUSION.write(root, for_tables.confusion)
    paths.CURVES.write(root, for_tables.curves)
    paths.LABEL_ERRORS.write(root, for_tables.label_errors)

    metrics = {name: result.scores for name, result in results.items()}
    metrics.setdefault(SplitName.TEST, {"images": 0})["corrections"] = _corrected_in_test(split)
    if folded:
        corrected = sum(bool(by_path[row.file_path].corrected_in) for row in folded)
        metrics[FOLDS] |= {"folds": len({row.fold for row in folded}), "corrections": corrected}
    kind = DataKind.SAMPLE if summary.sample else DataKind.REAL
    write_json(root / paths.METRICS, metrics | {"data": {"kind": kind, "skipped": summary.skipped}})

    headline = results.get(FOLDS, for_tables)
    lines = stage_lines(metrics, summary.sample) + small_class_notices(split, headline.predictions)
    if warning := baseline_warning(headline.scores, headline.predictions):
        lines.append(warning)
    print(*lines, sep="\n")


def _folded(root: Path, split: list[Assignment]) -> list[Folded]:
    """Empty without folds, and for someone who runs stages alone and skips cross_validate."""
    folded = paths.FOLDS.read(root) if (root / paths.FOLDS.path).exists() else []
    listed = {(row.file_path, row.sha256) for row in split}
    if not all((row.file_path, row.sha256) in listed for row in folded):
        raise ScenepipeError(
            f"{paths.FOLDS.path.as_posix()} is of other images than the split. Run `dvc repro`."
        )
    return folded


def _stored_outcomes(files: Sequence[File], path: Path) -> list[tuple[File, Outcome]]:
    stored = load(path.read_bytes())
    arrays = [stored[name] for name in Outcome._fields if name in stored]
    answers = zip(files, map(Outcome, *arrays, strict=True), strict=True)
    return sorted(answers, key=lambda answer: answer[0].file_path)


def _corrected_in_test(split: list[Assignment]) -> int:
    """Counted as the score counts: each file of a supplied test set, or else duplicates once."""
    corrected = [row for row in split if row.corrected_in == SplitName.TEST]
    supplied = any(row.supplied_split == SplitName.TEST for row in corrected)
    return len(corrected if supplied else distinct(corrected))
