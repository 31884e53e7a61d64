"""Sources whose images are only names, so that many cases stay quick."""

from pathlib import Path

from scenepipe.data.labels.finding import find_layout
from scenepipe.data.params import Reading
from scenepipe.images.source import Source


class Listed(Source):
    def __init__(self, images, tables):
        super().__init__(Path("photos"))
        self._texts = dict.fromkeys(images, "") | tables

    @property
    def _listing(self):
        return self._texts

    def read(self, path):
        text = self._texts[path]
        return text if isinstance(text, bytes) else text.encode()


def layout_of(images, tables, **params):
    reading = Reading(**{"max_missing": 0.05} | params)
    return find_layout(Listed(images, tables), sorted(images), reading)


def labels_by_path(layout):
    """None for an unlabelled image."""
    places = layout.placements.items()
    return {path: tuple(sorted(p.labels)) if p.is_labelled else None for path, p in places}
