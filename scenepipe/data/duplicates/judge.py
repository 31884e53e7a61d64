"""Reads the images of proposed pairs, and keeps each verdict for later runs."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.groups import Clusters, Link
from scenepipe.core.parallel import chunks, cores, parallel_map, progress
from scenepipe.core.records import File
from scenepipe.data.duplicates.key_points import SIDE, shows_view, thumbnail
from scenepipe.data.duplicates.likeness import (
    DETAIL_SIDE,
    Indices,
    look_alike,
    same_content,
)
from scenepipe.data.duplicates.views import Matrices, flipped_pixels
from scenepipe.data.inspection import Inspected
from scenepipe.images.common_formats import FORMATS
from scenepipe.images.decoding import LIBRARIES, Pixels, decode

Read = Callable[[File], bytes]
PACKAGES = ("numpy", "opencv-python-headless", *LIBRARIES)
CONTENT_SIDE = 1024  # Duplicates are compared at up to this many pixels a side.
NOISE_SIDE = 128


class Details(NamedTuple):
    """What tells one shot of a still scene from the next."""

    pixels: bytes  # A hash.
    encoding: bytes  # A hash.
    grey: NDArray[np.int16]  # In 64ths of a level, since shrinking leaves noise of less than one.


def identity(file: Inspected) -> str:
    return f"{file.sha256}{file.decoding}{file.levels}"


def _encoding(data: bytes) -> str:
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            return f"{image.format} {image.size} {getattr(image, 'quantization', '')}"
    except OSError:  # DICOM, and the TIFFs that only tifffile reads.
        return ""


def _other_ranges(first: Inspected, second: Inspected) -> bool:
    """An image of high bit depth is shown in its own range, which hides a warmer scene."""
    if not (first.levels and second.levels):
        return False
    ranges = np.array([first.levels, second.levels])
    return bool(np.ptp(ranges, axis=0).max() > 0.1 * np.ptp(ranges, axis=1).max())


class Judge:
    """Joins the pairs that hold, and returns those that it used. Pairs are places in `files`."""

    def __init__(self, read: Read, files: list[Inspected], cache: Cache) -> None:
        self._read, self._files, self._cache = read, files, cache
        self._image = lru_cache(256)(partial(self._shrunk, side=3 * DETAIL_SIDE))
        self._large_image = lru_cache(16)(partial(self._shrunk, side=CONTENT_SIDE))
        self._thumbnail = lru_cache(2048)(self._read_thumbnail)

    def join_lookalikes(
        self, clusters: Clusters, pairs: Sequence[Link], flips: Sequence[int]
    ) -> list[Link]:
        """The second of each pair may look like the first, once that is flipped."""

        def holds(position: int) -> bool:
            return self._look_alike(pairs[position], flips[position])

        return self._join(clusters, pairs, holds, lambda position: f"flip {flips[position]}")

    def join_duplicates(self, clusters: Clusters, pairs: Sequence[Link]) -> list[Link]:
        def holds(position: int) -> bool:
            pair = pairs[position]
            return self._look_alike(pair) and same_content(*map(self._large_image, pair))

        return self._join(clusters, pairs, holds, lambda _: "duplicate")

    def join_views(self, clusters: Clusters, pairs: Sequence[Link], views: Matrices) -> list[Link]:
        """The second of each pair may show a view of the first."""
        steps = (views * 1024).round().astype(np.int64)  # Rounded, to name a kept verdict.

        def holds(position: int) -> bool:
            original, derived = map(self._thumbnail, pairs[position])
            return shows_view(original, derived, steps[position] / 1024)

        return self._join(clusters, pairs, holds, lambda position: f"{steps[position].tolist()}")

    def details(self, indices: Indices) -> list[Details]:
        kept = self._cache.fetch(
            ("details", code_version(__name__, *PACKAGES)),
            indices.tolist(),
            lambda index: identity(self._files[index]),
            partial(parallel_map, self._read_details),
        )
        return [
            Details(each[:32], each[32:64], np.frombuffer(each[64:], np.int16)) for each in kept
        ]

    def _look_alike(self, pair: Link, flip: int = 0) -> bool:
        if _other_ranges(*(self._files[index] for index in pair)):
            return False
        first, second = map(self._image, pair)
        return look_alike(Image.fromarray(flipped_pixels(np.asarray(first)[None], flip)[0]), second)

    def _join(
        self,
        clusters: Clusters,
        pairs: Sequence[Link],
        holds: Callable[[int], bool],
        claim: Callable[[int], str],
    ) -> list[Link]:
        recipe = "verdicts", code_version(__name__, *PACKAGES)

        def name(position: int) -> str:
            first, second = (identity(self._files[index]) for index in pairs[position])
            return f"{first} {second} {claim(position)}"

        def verdicts(positions: list[int]) -> Iterator[bytes]:
            # Neighbouring pairs share images, which two threads would each decode.
            runs = chunks(positions, min(32, 1 + len(positions) // (4 * cores())))
            judged = parallel_map(lambda run: [holds(position) for position in run], runs)
            with progress("Comparing", len(positions), leave=False, delay=2) as bar:
                for verdict in chain.from_iterable(judged):
                    bar.update()
                    yield bytes([verdict])

        def confirm(positions: list[int]) -> list[bool]:
            return [bool(kept[0]) for kept in self._cache.fetch(recipe, positions, name, verdicts)]

        return clusters.join_confirmed(pairs, confirm)

    def _decoded(self, index: int, size: int) -> Image.Image:
        file = self._files[index]
        return decode(self._read(File(file.path, file.sha256)), size, file.decoding)

    def _shrunk(self, index: int, side: int) -> Image.Image:
        image = self._decoded(index, side)
        size = min(image.width, side), min(image.height, side)
        return image.resize(size, Image.Resampling.LANCZOS)

    def _read_details(self, index: int) -> bytes:
        file = self._files[index]
        data = self._read(File(file.path, file.sha256))
        image = decode(data, 3 * NOISE_SIDE, file.decoding)
        pixels = hashlib.sha256(f"{image.size}{file.levels}".encode() + image.tobytes())
        grey = image.convert("F").resize((NOISE_SIDE, NOISE_SIDE), Image.Resampling.LANCZOS)
        steps = np.rint(64 * np.asarray(grey)).astype(np.int16)
        return pixels.digest() + hashlib.sha256(_encoding(data).encode()).digest() + steps.tobytes()

    def _read_thumbnail(self, index: int) -> Pixels:
        return thumbnail(self._decoded(index, 2 * SIDE))
