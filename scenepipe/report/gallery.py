"""The images that a report shows: which it has room for, their thumbnails and their heat maps."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.parallel import parallel_map
from scenepipe.core.records import File, ImageRecord, Scored
from scenepipe.images.decoding import LIBRARIES, Pixels
from scenepipe.images.source import Source
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.heatmap import HeatMap, draw_heat_map
from scenepipe.report.results import Claim, Results

SIDE = 256
MOST_BYTES = 12_000  # The limits below add up to about 500 images, so a page stays under 10 MB.
TABLE_IMAGES = 300  # Behind all the counts in the table of mistakes.
ROW_IMAGES = 12  # Of each short list, such as the most confident mistakes.
SUSPECTS = 24
EXAMPLES = 18
CONFLICTS, OTHER_DUPLICATES = 20, 8  # Sets, of up to four images.
HEAT_MAPS = 2  # Of right predictions, and as many of wrong ones.
MIDDLING = 0.85  # A surer prediction seldom rests on one part, and a low one has little to lose.


def shared_fairly[K](cells: dict[K, list[Any]], room: int = TABLE_IMAGES) -> dict[K, list[Any]]:
    """A small cell keeps all its images, and the large ones share what room is left."""
    kept = {}
    for done, cell in enumerate(sorted(cells, key=lambda cell: len(cells[cell]))):
        kept[cell] = cells[cell][: room // (len(cells) - done)]
        room -= len(kept[cell])
    return kept


def worth_explaining(claims: Iterable[Claim]) -> Iterator[Claim]:
    """Of right predictions and then of wrong ones, each for another class and another image."""
    ranked = sorted(claims, key=lambda claim: (abs(claim.probability - MIDDLING), claim.row.sha256))
    for right in (True, False):
        chosen: dict[str, Claim] = {}
        for claim in ranked:
            if claim.row.right == right and all(claim.row != old.row for old in chosen.values()):
                chosen.setdefault(claim.class_name, claim)
            if len(chosen) == HEAT_MAPS:
                break
        yield from chosen.values()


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
        """Each image's labels, and the model's input."""

        def seen(row: ImageRecord) -> tuple[str, Pixels]:
            return row.class_name, self.classifier.pixels(self.source.read_listed(row))

        return list(parallel_map(seen, rows))

    def heat_maps(self, results: Results) -> list[tuple[Scored, HeatMap]]:
        read, classifier = self.source.read_listed, self.classifier
        claims = results.claims(lambda row: classifier.predict(read(row)).probabilities)
        return [
            (row, draw_heat_map(classifier, read(row), class_name, SIDE, cells=6))
            for row, class_name, _ in worth_explaining(claims)
        ]
