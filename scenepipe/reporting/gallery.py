"""The pictures that the report shows, read from the source at the size that each needs."""

import io
from dataclasses import dataclass

from PIL import Image

from scenepipe.cache import Cache, code_version
from scenepipe.data import pictures
from scenepipe.data.source import Source
from scenepipe.files import Row
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.heatmap import draw_heat_map
from scenepipe.parallel import parallel_map

THUMBNAIL = 150


def jpeg(image: Image.Image) -> bytes:
    """Pixels only. A page that is sent on must not carry a photo's location or comments."""
    file = io.BytesIO()
    Image.frombytes("RGB", image.size, image.tobytes()).save(file, "JPEG", quality=70)
    return file.getvalue()


@dataclass(frozen=True)
class Gallery:
    source: Source
    cache: Cache
    classifier: Classifier

    def thumbnails(self, rows: list[Row]) -> dict[str, bytes]:
        """JPEGs by content hash."""

        def thumbnail(row: Row) -> bytes:
            image = pictures.decode(self.source.read_listed(row), THUMBNAIL)
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            return jpeg(image)

        recipe = "thumbnail", code_version([__name__], []), code_version(*pictures.CODE)
        made = self.cache.fetch(
            recipe, rows, lambda row: row["sha256"], lambda rest: parallel_map(thumbnail, rest)
        )
        return {row["sha256"]: data for row, data in zip(rows, made, strict=True)}

    def as_seen(self, rows: list[Row]) -> list[tuple[str, pictures.Pixels]]:
        def seen(row: Row) -> tuple[str, pictures.Pixels]:
            return row["class_name"], self.classifier.pixels(self.source.read_listed(row))

        return list(parallel_map(seen, rows))

    def heat_map(self, row: Row) -> bytes:
        data = self.source.read_listed(row)
        return jpeg(draw_heat_map(self.classifier, data, row["predicted"], 2 * THUMBNAIL, cells=6))
