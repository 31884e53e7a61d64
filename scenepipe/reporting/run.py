"""Everything that the stages before the report recorded about one run."""

import heapq
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from scenepipe.data.spreadsheet import read_sheet
from scenepipe.evaluation.statistics import accuracy_interval
from scenepipe.files import Row, read_json, read_table

UNSURE_SHOWN = 12


@dataclass
class Run:
    summary: dict[str, Any]
    card: dict[str, Any]
    metrics: dict[str, Any]
    split: list[Row]
    history: list[Row]
    per_class: list[Row]
    test: list[Row]
    validation: list[Row]
    suspects: list[Row]
    skipped: list[list[str]]
    unlabelled: int
    unsure: list[Row]  # The least confident predictions on unlabelled pictures.

    @classmethod
    def load(cls, data: Path, reports: Path) -> Self:
        split = read_table(data / "03_model_input/split.csv")
        unlabelled = read_table(data / "02_intermediate/unlabelled.csv")
        hashes = {row["file_path"]: row["sha256"] for row in split + unlabelled}

        def named(cells: list[str], *columns: str) -> Row:
            row = dict(zip(("file_path", *columns), cells, strict=False))
            return row | {"sha256": hashes[row["file_path"]]}

        predictions = read_sheet(data / "05_model_output/predictions.csv")
        unsure = heapq.nsmallest(UNSURE_SHOWN, predictions, key=lambda cells: float(cells[2]))
        issues = read_sheet(data / "06_reporting/label_issues.csv")
        return cls(
            summary=read_json(data / "02_intermediate/summary.json"),
            card=read_json(data / "04_model/model.json"),
            metrics=read_json(reports / "metrics.json"),
            split=split,
            history=read_table(reports / "history.csv"),
            per_class=read_table(reports / "per_class.csv"),
            test=read_table(data / "05_model_output/test_predictions.csv"),
            validation=read_table(data / "05_model_output/validation_predictions.csv"),
            suspects=[named(cells, "given", "suggested", "score") for cells in issues],
            skipped=list(read_sheet(data / "02_intermediate/skipped.csv")),
            unlabelled=len(unlabelled),
            unsure=[named(cells, "predicted", "confidence") for cells in unsure],
        )

    @cached_property
    def sizes(self) -> dict[str, Counter[str]]:
        """The pictures of each class in each set."""
        return {
            name: Counter(row["class_name"] for row in self.split if row["split"] == name)
            for name in ("train", "validation", "test", "excluded")
        }

    @cached_property
    def confusion(self) -> Counter[tuple[str, str]]:
        return Counter((row["actual"], row["predicted"]) for row in self.test)

    @cached_property
    def mistakes(self) -> list[Row]:
        """The most confident first."""
        wrong = [row for row in self.test if row["actual"] != row["predicted"]]
        return sorted(wrong, key=lambda row: -float(row["confidence"]))

    @cached_property
    def confused_pairs(self) -> list[tuple[tuple[str, ...], int]]:
        pairs = (tuple(sorted((row["actual"], row["predicted"]))) for row in self.mistakes)
        return Counter(pairs).most_common()

    @property
    def interval(self) -> tuple[float, float]:
        return accuracy_interval(len(self.test) - len(self.mistakes), len(self.test))

    @property
    def baseline(self) -> tuple[str, float]:
        """The largest training class, and the test accuracy of always naming it."""
        name = max(sorted(self.sizes["train"]), key=self.sizes["train"].__getitem__)
        return name, self.sizes["test"][name] / len(self.test)

    def matrix_classes(self, limit: int = 16) -> list[str]:
        """All classes if a matrix of them can be read, and otherwise the most confused ones."""
        classes = self.card["classes"]
        if len(classes) <= limit:
            return classes
        confused = [name for pair, _ in self.confused_pairs for name in pair]
        return list(dict.fromkeys([*confused, *self.sizes["test"], *classes]))[:limit]

    def examples(self, count: int) -> list[Row]:
        """Training pictures, taken from each class in turn."""
        seen: Counter[str] = Counter()
        turns = []
        for row in sorted(self.split, key=lambda row: row["sha256"]):
            if row["split"] == "train":
                seen[row["class_name"]] += 1
                turns.append((seen[row["class_name"]], row["class_name"], row))
        return [turn[2] for turn in heapq.nsmallest(count, turns, key=lambda turn: turn[:2])]


def outcomes(predictions: list[Row]) -> tuple[list[float], list[bool]]:
    """Each prediction's confidence, and whether it was right."""
    confidence = [float(row["confidence"]) for row in predictions]
    return confidence, [row["actual"] == row["predicted"] for row in predictions]
