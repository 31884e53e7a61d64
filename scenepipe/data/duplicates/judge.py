"""Reads the images of proposed pairs, and keeps each verdict for later runs."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.groups import Clusters, Link
from scenepipe.core.parallel import chunks, cores, parallel_map, progress
from scenepipe.core.records import File
from scenepipe.data.duplicates.key_points import SIDE, shows_view, thumbnail
from scenepipe.data.duplicates.likeness import DETAIL_SIDE, look_alike
from scenepipe.data.duplicates.views import Matrices, flipped_pixels
from scenepipe.data.inspection import Inspected
from scenepipe.images.decoding import LIBRARIES, Pixels, decode

Read = Callable[[File], bytes]
PACKAGES = ("numpy", "opencv-python-headless", *LIBRARIES)


def identity(file: Inspected) -> str:
    return f"{file.sha256}{file.decoding}{file.levels}"


def _other_levels(first: Inspected, second: Inspected) -> bool:
    """Each deep image is shown in its own range, which hides that one scene was warmer."""
    if not (first.levels and second.levels):
        return False
    ranges = np.array([first.levels, second.levels])
    return bool(np.ptp(ranges, axis=0).max() > 0.1 * np.ptp(ranges, axis=1).max())


class Judge:
    """Joins the pairs that hold, and returns those that it used. Pairs are places in `files`."""

    def __init__(self, read: Read, files: list[Inspected], cache: Cache) -> None:
        self._read, self._files, self._cache = read, files, cache
        self._image = lru_cache(256)(self._read_image)
        self._thumbnail = lru_cache(2048)(self._read_thumbnail)

    def join_lookalikes(
        self, clusters: Clusters, pairs: Sequence[Link], flips: Sequence[int]
    ) -> list[Link]:
        """The second of each pair may be a copy of the first, once that is flipped."""

        def holds(position: int) -> bool:
            if _other_levels(*(self._files[index] for index in pairs[position])):
                return False
            first, second = map(self._image, pairs[position])
            flipped = flipped_pixels(np.asarray(first)[None], flips[position])[0]
            return look_alike(Image.fromarray(flipped), second)

        return self._join(clusters, pairs, holds, lambda position: f"copy {flips[position]}")

    def join_views(self, clusters: Clusters, pairs: Sequence[Link], views: Matrices) -> list[Link]:
        """The second of each pair may show a view of the first."""
        steps = (views * 1024).round().astype(np.int64)  # Rounded, to name a kept verdict.

        def holds(position: int) -> bool:
            original, derived = map(self._thumbnail, pairs[position])
            return shows_view(original, derived, steps[position] / 1024)

        return self._join(clusters, pairs, holds, lambda position: f"{steps[position].tolist()}")

    def _join(
        self,
        clusters: Clusters,
        pairs: Sequence[Link],
        holds: Callable[[int], bool],
        claim: Callable[[int], str],
    ) -> list[Link]:
        recipe = "copies", code_version(__name__, *PACKAGES)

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

    def _read_image(self, index: int) -> Image.Image:
        image = self._decoded(index, 3 * DETAIL_SIDE)
        sides = min(image.width, 3 * DETAIL_SIDE), min(image.height, 3 * DETAIL_SIDE)
        return image.resize(sides, Image.Resampling.LANCZOS)

    def _read_thumbnail(self, index: int) -> Pixels:
        return thumbnail(self._decoded(index, 2 * SIDE))
