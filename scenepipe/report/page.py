"""Builds a page: one file, with every image inside it. A section is a template."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from scenepipe.core.errors import some
from scenepipe.core.records import Answer, File, Scored
from scenepipe.evaluation.text import TWO_CLASSES
from scenepipe.inference import heatmap
from scenepipe.report import selection
from scenepipe.report.charts import Chart, curve_classes, result_charts
from scenepipe.report.findings import USUALLY_FLAGGED, Familiarity, Finding, findings
from scenepipe.report.gallery import Gallery, small_jpeg
from scenepipe.report.results import Results
from scenepipe.report.scored_split import counted
from scenepipe.report.thresholds import Thresholds

SIGNATURE = b'<meta name="generator" content="scenepipe">'
TEMPLATES = Path(__file__).parent / "templates"
TABLE_ROWS = 1000


@dataclass
class Page:
    """The sections on a model's results. Templates know it as `page`."""

    template: ClassVar[str]

    results: Results
    thresholds: Thresholds
    familiarity: list[Familiarity]
    files: Mapping[str, File]  # By path.

    @property
    def findings(self) -> list[Finding]:
        return findings(self.results, self.familiarity)

    @cached_property
    def charts(self) -> dict[str, Chart]:
        return result_charts(self.results, self.thresholds)

    @cached_property
    def cells(self) -> dict[tuple[str, Any], list[Any]]:
        return selection.shared_fairly(self.results.mistake_images)

    @property
    def worst(self) -> list[Scored]:
        return self.results.detailed.mistakes[: selection.ROW_IMAGES]

    @property
    def strangers(self) -> list[tuple[Familiarity, list[Scored | Answer]]]:
        """Each set that has unfamiliar images, with some of them."""
        sets = [each for each in self.familiarity if each.flagged]
        return [(each, each.flagged[: selection.ROW_IMAGES]) for each in sets]

    def image_lists(self) -> list[Sequence[Any]]:
        """The records whose thumbnails the templates show."""
        return [self.worst, *self.cells.values(), *(rows for _, rows in self.strangers)]

    def render(self, gallery: Gallery) -> bytes:
        explained = list(selection.explained(self.results.detailed))
        heat_maps = [(row, gallery.heat_map(row)) for row in explained]
        shown = [self.files[row.file_path] for row in chain(explained, *self.image_lists())]
        environment = _environment(self.results.card.task)
        environment.globals.update(  # Macros see only global values.
            page=self, results=self.results, thumbnails=gallery.thumbnails(shown)
        )
        text = environment.get_template(self.template).render(heat_maps=heat_maps)
        return text.encode(errors="replace")


def _environment(task: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([TEMPLATES, TEMPLATES / task]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        jpeg=small_jpeg,
        percent=_percent,
        decimal=lambda value: "·" if value is None else f"{value:.3f}",
        count=lambda number: f"{int(number):,}",
        counted=counted,
        labels=_labels,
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


def _labels(names: Sequence[str]) -> str:
    return some(names, 6) or "no label"


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        value = ", ".join(map(str, value)) or None
    return "none" if value is None else str(value)
