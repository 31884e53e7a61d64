"""Draws the figures and the report page."""

from pathlib import Path

from scenepipe.cache import Cache, CacheParams
from scenepipe.data.settings import DataParams
from scenepipe.data.source import open_source
from scenepipe.errors import plain_errors
from scenepipe.files import write_bytes
from scenepipe.inference.classifier import Classifier
from scenepipe.params import load_params
from scenepipe.reporting.figures import draw_figures
from scenepipe.reporting.gallery import Gallery
from scenepipe.reporting.page import render_page
from scenepipe.reporting.run import Run

OUT = Path("data/06_reporting")
EXAMPLES = 18


def main() -> None:
    run = Run.load(Path("data"), Path("reports"))
    gallery = Gallery(
        open_source(load_params("data", DataParams).source),
        Cache(load_params("cache", CacheParams)),
        Classifier.load("data/04_model/model.onnx"),
    )
    examples = gallery.as_seen(run.examples(EXAMPLES))
    figures = draw_figures(run, examples)
    for name, png in figures.items():
        write_bytes(OUT / f"{name}.png", png)
    write_bytes(OUT / "report.html", render_page(run, gallery, figures, examples))
    print(f"Open {OUT.as_posix()}/report.html.")


if __name__ == "__main__":
    with plain_errors():
        main()
