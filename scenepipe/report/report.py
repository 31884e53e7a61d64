"""Draws the figures and the report page."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.files import write_bytes
from scenepipe.images.params import project_source
from scenepipe.inference.classifier import Classifier
from scenepipe.report.gallery import Gallery
from scenepipe.report.project import ProjectPage
from scenepipe.report.run import Run
from scenepipe.report.selection import EXAMPLES


def report(root: Path) -> None:
    run = Run.load(root)
    gallery = Gallery(project_source(root), project_cache(root), Classifier.load(paths.MODEL))
    examples = gallery.as_seen(run.examples(EXAMPLES))
    page = ProjectPage.of(run, examples)
    charts, caveat = page.charts, " (drawn sample)" if run.summary.sample else ""
    # Loading matplotlib and drawing keep only one core busy. The heat maps use the others.
    with ThreadPoolExecutor(1) as pool:
        rendered = pool.submit(page.render, gallery)
        from scenepipe.report.figures import draw_figures

        figures = draw_figures(page.results, charts, examples, caveat)
    for name, png in figures.items():
        write_bytes(root / paths.FIGURES / f"{name}.png", png)
    write_bytes(root / paths.REPORT, rendered.result())
    print(f"Open {paths.REPORT.as_posix()}.")
