"""The images that the report shows, read from the source at the size that each needs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.parallel import parallel_map
from scenepipe.core.records import File, ImageRecord, Scored
from scenepipe.images.decoding import LIBRARIES, Pixels
from scenepipe.images.source import Source
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.heatmap import HeatMap, draw_heat_map

SIDE = 256
MOST_BYTES = 12_000  # With the limits of selection.py, this keeps a page under 10 MB.


def jpeg(image: Image.Image, quality: int = 70) -> bytes:
    """Pixels only. A page that is sent on must not carry a photo's location or comments."""
    file = io.BytesIO()
    Image.frombytes("RGB", image.size, image.tobytes()).save(file, "JPEG", quality=quality)
    return file.getvalue()


def small_jpeg(image: Image.Image) -> bytes:
    small = image.copy()
    small.thumbnail((SIDE, SIDE))
    while len(data := jpeg(small)) > MOST_BYTES:
        small.thumbnail((max(small.size) * 7 // 8,) * 2)
    return data


@dataclass(frozen=True)
class Gallery:
    source: Source
    cache: Cache
    classifier: Classifier

    def thumbnails(self, rows: Sequence[File]) -> dict[str, bytes]:
        """JPEGs by path."""

        preprocess = self.classifier.description.preprocessing

        def thumbnail(row: File) -> bytes:
            return small_jpeg(preprocess.decode(self.source.read_listed(row), SIDE))

        recipe = "thumbnail", preprocess.decoding, code_version(__name__, *LIBRARIES)
        made = self.cache.fetch(
            recipe, rows, lambda row: row.sha256, lambda rest: parallel_map(thumbnail, rest)
        )
        return {row.file_path: data for row, data in zip(rows, made, strict=True)}

    def as_seen(self, rows: Sequence[ImageRecord]) -> list[tuple[str, Pixels]]:
        def seen(row: ImageRecord) -> tuple[str, Pixels]:
            return row.class_name, self.classifier.pixels(self.source.read_listed(row))

        return list(parallel_map(seen, rows))

    def heat_map(self, row: Scored) -> HeatMap:
        """For a label that was wrongly named, or else for the answer."""
        wrong = next((name for name in row.answer if name not in row.labels), None)
        return draw_heat_map(self.classifier, self.source.read_listed(row), wrong, SIDE, cells=6)
