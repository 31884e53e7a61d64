"""The page of `scenepipe evaluate`: any model on any labelled data, with no project."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.evaluation.scores import Evaluation
from scenepipe.images.source import Source
from scenepipe.inference.classifier import Classifier
from scenepipe.report.findings import Familiarity
from scenepipe.report.gallery import Gallery
from scenepipe.report.page import Page
from scenepipe.report.scored_split import OUTSIDE, ScoredSplit
from scenepipe.report.tasks import RESULTS
from scenepipe.report.thresholds import Thresholds


@dataclass
class ExternalPage(Page):
    template = "external.html"

    data_name: str
    notices: Sequence[str]


def external_page(
    result: Evaluation, classifier: Classifier, source: Source, notices: Sequence[str]
) -> bytes:
    card, scored = classifier.description, ScoredSplit(OUTSIDE, result.scores, result.predictions)
    results = RESULTS[card.task](
        card, [scored], result.per_class, result.curves, result.label_errors, scored.sizes
    )
    files = {row.file_path: row for row in scored.rows}
    familiarity, name = [Familiarity(scored.place, scored.rows)], source.location.resolve().name
    page = ExternalPage(results, Thresholds(scored), familiarity, files, name, notices)
    return page.render(Gallery(source, Cache(Path(), CacheParams(limit_gb=0)), classifier))
