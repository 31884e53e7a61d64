"""Builds a page: one HTML file, with every image inside it."""

import base64
import heapq
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from scenepipe.core.errors import printable, some
from scenepipe.core.groups import anonymous_path
from scenepipe.core.records import Answer, ImageRecord, Scored, SplitName, Suspect
from scenepipe.evaluation.text import TWO_CLASSES
from scenepipe.images.decoding import Pixels
from scenepipe.inference import heatmap
from scenepipe.report import gallery
from scenepipe.report.charts import Chart, curve_classes, history_chart, result_charts
from scenepipe.report.findings import USUALLY_FLAGGED, OodFlags, result_findings, run_findings
from scenepipe.report.gallery import ROW_IMAGES, Gallery
from scenepipe.report.results import TABLE_ROWS, Finding, Results, counted
from scenepipe.report.run import DuplicateSet, Run
from scenepipe.report.thresholds import Thresholds

SIGNATURE = b'<meta name="generator" content="scenepipe">'
TEMPLATES = Path(__file__).parent / "templates"


@dataclass
class Page:
    """A model's results on any labelled images. Templates know it as `page`."""

    template: ClassVar[str] = "results.html"

    title: str
    results: Results
    thresholds: Thresholds
    ood: list[OodFlags]
    images: Sequence[ImageRecord]
    notices: Sequence[str]  # From reading the data. They may name files.

    @cached_property
    def files(self) -> dict[str, ImageRecord]:
        return {image.file_path: image for image in self.images}

    @cached_property
    def anonymous(self) -> bool:
        """Groups are often patients, so the page then has no path."""
        return any(image.group for image in self.images)

    def name_of(self, row: Any) -> str:
        image = self.files[row.file_path]
        # An unlabelled image is some patient's too, although no table says whose.
        return anonymous_path(replace(image, group="unknown") if self.anonymous else image)

    def shown_notices(self, files: Sequence[str]) -> Sequence[str]:
        """With groups, those that name none of the source's files or folders."""
        if not self.anonymous:
            return self.notices
        groups = defaultdict(set)
        for image in self.images:
            groups[_top(image.file_path)].add(image.group)
        # A folder such as `images` identifies nobody, and its name is a word in many notices.
        shared = {top for top, inside in groups.items() if len(inside) > 1}
        private = set(map(_top, files)) - shared - {*SplitName, *self.results.card.classes}
        return [notice for notice in self.notices if not _has_a_path(notice, private)]

    @property
    def findings(self) -> list[Finding]:
        return result_findings(self.results, self.ood)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        return result_charts(self.results, self.thresholds)

    @cached_property
    def cells(self) -> dict[tuple[str, Any], list[Any]]:
        return gallery.shared_fairly(self.results.mistake_images)

    @property
    def worst(self) -> list[Scored]:
        return self.results.detailed.mistakes[:ROW_IMAGES]

    @cached_property
    def unfamiliar(self) -> list[tuple[OodFlags, list[Scored | Answer]]]:
        """Each set that has flagged images, with a random sample of them."""

        def content(row: Scored | Answer) -> str:
            return self.files[row.file_path].sha256

        return [
            (flags, heapq.nsmallest(ROW_IMAGES, flags.flagged, content))
            for flags in self.ood
            if flags.flagged
        ]

    def image_lists(self) -> list[Sequence[Any]]:
        """The records whose thumbnails the templates show."""
        return [self.worst, *self.cells.values(), *(rows for _, rows in self.unfamiliar)]

    def render(self, images: Gallery) -> bytes:
        heat_maps = images.heat_maps(self.results)
        rows = chain((row for row, _ in heat_maps), *self.image_lists())
        thumbnails = images.thumbnails([self.files[row.file_path] for row in rows])
        environment = _environment()
        # Macros see only global values.
        environment.globals.update(page=self, results=self.results, thumbnails=thumbnails)
        notices = self.shown_notices(images.source.files)
        text = environment.get_template(self.template).render(heat_maps=heat_maps, notices=notices)
        return text.encode(errors="replace")


@dataclass
class ProjectPage(Page):
    """The page of a project's run, which adds its audit, its data and its training."""

    template = "project.html"

    run: Run
    on_test: Thresholds | None  # To hold against those that were chosen elsewhere.
    examples: list[tuple[str, Image.Image]]

    @classmethod
    def of(cls, run: Run, examples: list[tuple[str, Pixels]]) -> Self:
        test = run.scored.get(SplitName.TEST)
        ood = [OodFlags(test.name, test.place, test.rows)] if test else []
        return cls(
            title="Classifier report",
            results=run.results,
            thresholds=Thresholds(run.for_choices),
            ood=[*ood, OodFlags(SplitName.UNLABELLED, "the unlabelled set", run.unlabelled)],
            images=run.images,
            notices=run.summary.notices,
            run=run,
            on_test=Thresholds(test) if test else None,
            examples=[(name, Image.fromarray(pixels)) for name, pixels in examples],
        )

    @property
    def caveat(self) -> str:
        """Follows the title of the page and of each figure."""
        return " (synthetic sample data)" if self.run.summary.sample else ""

    @property
    def findings(self) -> list[Finding]:
        return super().findings + run_findings(self.run)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        titles = {"loss": "Loss", "accuracy": self.results.accuracy_name.capitalize()}
        return result_charts(self.results, self.thresholds) | {
            measure: history_chart(self.run.history, self.run.card.best_epoch, measure, title)
            for measure, title in titles.items()
        }

    @property
    def suspects(self) -> list[Suspect]:
        return self.run.suspects[: gallery.SUSPECTS]

    @cached_property
    def unsure(self) -> list[Answer]:
        return heapq.nsmallest(ROW_IMAGES, self.run.unlabelled, lambda row: row.confidence)

    @property
    def conflicts(self) -> list[DuplicateSet]:
        return [each for each in self.run.duplicates if each.conflicts][: gallery.CONFLICTS]

    @property
    def other_duplicates(self) -> list[DuplicateSet]:
        others = [each for each in self.run.duplicates if not each.conflicts]
        return others[: gallery.OTHER_DUPLICATES]

    def image_lists(self) -> list[Sequence[Any]]:
        duplicates = [each.shown for each in self.conflicts + self.other_duplicates]
        return [*super().image_lists(), self.suspects, self.unsure, *duplicates]


def _top(path: str) -> str:
    return printable(path.partition("/")[0])


def _has_a_path(text: str, top_names: set[str]) -> bool:
    """A path has a slash, or is the name of something at the top of the source."""
    found = (name for name in top_names if name in text)
    return "/" in text or any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in found)


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        jpeg=gallery.small_jpeg,
        percent=_percent,
        decimal=lambda value: "·" if value is None else f"{value:.3f}",
        count=lambda number: f"{int(number):,}",
        counted=counted,
        labels=lambda names: some(names, 6) or "none",
        setting=_setting,
    )
    environment.globals.update(
        signature=SIGNATURE.decode(),
        curve_classes=curve_classes,
        heatmap=heatmap,
        table_rows=TABLE_ROWS,
        two_classes=TWO_CLASSES,
        usually_flagged=USUALLY_FLAGGED,
    )
    return environment


def _percent(share: float | None, digits: int = 1) -> str:
    """Only the whole reads as 100%."""
    if share is None:
        return "·"
    return f"{share if share >= 1 else min(share, 1 - 0.01 / 10**digits):.{digits}%}"


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key} {part}" for key, part in value.items()]
    if isinstance(value, list):
        value = ", ".join(map(str, value)) or None
    return "none" if value is None else str(value)
