"""The two reports: of a project's run, and of `scenepipe evaluate` on an external test set."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from scenepipe.core import paths
from scenepipe.core.cache import Cache, CacheParams, project_cache
from scenepipe.core.files import write_bytes
from scenepipe.images.params import project_source
from scenepipe.inference.classifier import Classifier
from scenepipe.report.findings import OodFlags
from scenepipe.report.gallery import EXAMPLES, Gallery
from scenepipe.report.page import Page, ProjectPage
from scenepipe.report.results import EXTERNAL, RESULTS, ScoredSplit
from scenepipe.report.run import Run
from scenepipe.report.thresholds import Thresholds

if TYPE_CHECKING:  # The stage has no need to load the label readers.
    from scenepipe.evaluation.external import ExternalResult


def report(root: Path) -> None:
    """Writes the page and the PNG figures."""
    run, classifier = Run.load(root), Classifier.load(root / paths.MODEL)
    gallery = Gallery(project_source(root), project_cache(root), classifier)
    examples = gallery.as_seen(run.examples(EXAMPLES))
    page = ProjectPage.of(run, examples)
    charts = page.charts
    # Loading matplotlib and drawing keep only one core busy. The heat maps use the others.
    with ThreadPoolExecutor(1) as pool:
        rendered = pool.submit(page.render, gallery)
        from scenepipe.report.figures import draw_figures

        figures = draw_figures(page.results, charts, examples, page.caveat)
    for name, png in figures.items():
        write_bytes(root / paths.FIGURES / f"{name}.png", png)
    write_bytes(root / paths.REPORT, rendered.result())
    print(f"Open {(root / paths.REPORT).as_posix()}.")


def external_page(external: ExternalResult, classifier: Classifier) -> bytes:
    card, result = classifier.description, external.evaluation
    scored = ScoredSplit(EXTERNAL, result.scores, result.predictions)
    page = Page(
        title=f"Evaluation on {external.source.location.resolve().name}",
        results=RESULTS[card.task](
            card, [scored], result.per_class, result.curves, result.label_errors
        ),
        thresholds=Thresholds(scored),
        ood=[OodFlags(scored.name, scored.place, scored.rows)],
        images=external.images,
        notices=external.notices,
    )
    no_cache = Cache(Path(), CacheParams(limit_gb=0))
    return page.render(Gallery(external.source, no_cache, classifier))
