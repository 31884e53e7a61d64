"""The page of a project's run, which adds its training, its audit and its data."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from PIL import Image

from scenepipe.core.records import Answer, SplitName, Suspect
from scenepipe.images.decoding import Pixels
from scenepipe.report import selection
from scenepipe.report.charts import Chart, history_chart, result_charts
from scenepipe.report.findings import Familiarity, Finding
from scenepipe.report.page import Page
from scenepipe.report.run import Run
from scenepipe.report.run_findings import run_findings
from scenepipe.report.thresholds import Thresholds


@dataclass
class ProjectPage(Page):
    template = "project.html"

    run: Run
    on_test: Thresholds | None  # To hold against those that were chosen elsewhere.
    examples: list[tuple[str, Image.Image]]

    @classmethod
    def of(cls, run: Run, examples: list[tuple[str, Pixels]]) -> Self:
        test = run.scored.get(SplitName.TEST)
        familiarity = [Familiarity(test.place, test.rows)] if test else []
        return cls(
            run.load_results(),
            Thresholds(run.for_choices),
            [*familiarity, Familiarity("the unlabelled set", run.unlabelled)],
            run.files,
            run,
            Thresholds(test) if test else None,
            [(name, Image.fromarray(pixels)) for name, pixels in examples],
        )

    @property
    def findings(self) -> list[Finding]:
        return super().findings + run_findings(self.run, self.results)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        titles = {"loss": "Loss", "accuracy": self.results.accuracy_name.capitalize()}
        return result_charts(self.results, self.thresholds) | {
            measure: history_chart(self.run.history, self.run.card.best_epoch, measure, title)
            for measure, title in titles.items()
        }

    @property
    def suspects(self) -> list[Suspect]:
        return self.run.suspects[: selection.SUSPECTS]

    @cached_property
    def unsure(self) -> list[Answer]:
        answers = self.run.unlabelled
        return heapq.nsmallest(selection.ROW_IMAGES, answers, key=lambda row: row.confidence)

    @cached_property
    def copies(self) -> list[selection.CopySet]:
        return selection.copy_sets(self.run.split)

    @property
    def shown_copies(self) -> list[selection.CopySet]:
        return self.copies[: selection.COPY_SETS]

    def image_lists(self) -> list[Sequence[Any]]:
        copies = [each.shown for each in self.shown_copies]
        return [*super().image_lists(), self.suspects, self.unsure, *copies]
