"""Scores the model that ships on test, and fits that had not seen them on validation and folds."""

from pathlib import Path
from typing import Any

from scenepipe.core import paths
from scenepipe.core.files import write_json
from scenepipe.core.records import DataKind, SplitName
from scenepipe.data.dataset import open_split
from scenepipe.evaluation.scores import corrected_in_test, score_split
from scenepipe.evaluation.scoring import fold_outcomes, outcomes, trained_model, validation_outcomes
from scenepipe.evaluation.wording import stage_lines

FOLDS = paths.CROSS_VALIDATION


def evaluate(root: Path) -> None:
    (session, card), summary = trained_model(root), paths.SUMMARY.read(root)
    split = paths.SPLIT.read(root)
    folded = fold_outcomes(root, split)
    by_path = {row.file_path: row for row in split}  # Only the split knows groups and copies.
    sets: dict[str, list[Any]] = {
        FOLDS: folded,
        SplitName.VALIDATION: validation_outcomes(root),
        SplitName.TEST: list(outcomes(session, open_split(root, SplitName.TEST), "Test")),
    }
    results = {
        name: score_split(
            card, [(by_path[p.file_path], answer) for p, answer in rows], name == FOLDS
        )
        for name, rows in sets.items()
        if rows
    }

    for name, table in paths.SCORED.items():
        table.write(root, results[name].predictions if name in results else [])
    shown = results.get(SplitName.TEST) or results.get(FOLDS) or results[SplitName.VALIDATION]
    paths.PER_CLASS.write(root, shown.per_class)
    paths.CONFUSION.write(root, shown.confusion)
    paths.CURVES.write(root, shown.curves)
    paths.LABEL_ERRORS.write(root, shown.label_errors)

    metrics = {name: result.scores for name, result in results.items()}
    metrics.setdefault(SplitName.TEST, {"images": 0})["corrections"] = corrected_in_test(split)
    if folded:
        corrected = sum(bool(by_path[row.file_path].corrected_in) for row, _ in folded)
        metrics[FOLDS] |= {"folds": len({row.fold for row, _ in folded}), "corrections": corrected}
    print(*stage_lines(metrics, summary.sample), sep="\n")
    kind = DataKind.SAMPLE if summary.sample else DataKind.REAL
    write_json(root / paths.METRICS, metrics | {"data": {"kind": kind, "skipped": summary.skipped}})
