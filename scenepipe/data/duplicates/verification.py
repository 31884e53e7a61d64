"""Verifies proposed pairs on their full images, and caches each verdict."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.JpegImagePlugin import get_sampling

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.groups import Clusters, Link
from scenepipe.core.parallel import chunks, cores, parallel_map, progress
from scenepipe.core.records import File
from scenepipe.data.duplicates.key_points import SIDE, shows_view, thumbnail
from scenepipe.data.duplicates.similarity import DETAIL_SIDE, look_alike, same_content
from scenepipe.data.duplicates.views import flipped_pixels
from scenepipe.data.inspection import Inspected
from scenepipe.images.common_formats import FORMATS
from scenepipe.images.decoding import LIBRARIES, decode

Read = Callable[[File], bytes]
Case = tuple[int, ...]  # A pair of images, and a test's further arguments.
PACKAGES = ("numpy", "opencv-python-headless", *LIBRARIES)
CONTENT_SIDE = 1024  # Duplicates are compared at up to this many pixels a side.
NOISE_SIDE = 128
VIEW_STEPS = 1024  # A view's matrix is rounded to these, to be part of a cache key.


class Details(NamedTuple):
    """What tells one shot of a still scene from the next."""

    pixels: bytes  # A hash.
    encoding: bytes  # A hash.
    grey: NDArray[np.int16]  # In 64ths of a level, since shrinking leaves noise of less than one.


def identity(file: Inspected) -> str:
    return f"{file.sha256}{file.decoding}{file.levels}"


def _encoding(data: bytes) -> dict[str, Any]:
    """The format and size, and a JPEG's settings, as Pillow's `save` takes them."""
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            tables = getattr(image, "quantization", None)
            jpeg = {"qtables": tables, "subsampling": get_sampling(image)} if tables else {}
            return {"format": image.format, "size": image.size, **jpeg}
    except OSError:  # DICOM, and the TIFFs that only tifffile reads.
        return {}


def _saved_again(image: Image.Image, encoding: dict[str, Any]) -> Image.Image:
    if encoding.get("format") != "JPEG":
        return image
    file = io.BytesIO()
    image.save(file, **encoding)
    return Image.open(file)


def _other_ranges(first: Inspected, second: Inspected) -> bool:
    """An image of high bit depth is shown in its own range, which hides a warmer scene."""
    if not (first.levels and second.levels):
        return False
    ranges = np.array([first.levels, second.levels])
    return bool(np.ptp(ranges, axis=0).max() > 0.1 * np.ptp(ranges, axis=1).max())


class Verifier:
    """Compares pairs of images, which are given as indices of `files`."""

    def __init__(self, read: Read, files: list[Inspected], cache: Cache) -> None:
        self._read, self._files, self._cache = read, files, cache
        self._image = lru_cache(256)(partial(self._downscaled, side=3 * DETAIL_SIDE))
        self._large_image = lru_cache(16)(partial(self._downscaled, side=CONTENT_SIDE))
        self._thumbnail = lru_cache(2048)(lambda index: thumbnail(self._decoded(index, 2 * SIDE)))

    def look_alike(self, first: int, second: int, flip: int = 0) -> bool:
        """Once the first is flipped."""
        if _other_ranges(self._files[first], self._files[second]):
            return False
        flipped = flipped_pixels(np.asarray(self._image(first))[None], flip)[0]
        return look_alike(Image.fromarray(flipped), self._image(second))

    def same_content(self, *pair: int) -> bool:
        return self.look_alike(*pair) and same_content(*map(self._large_image, pair))

    def shows_view(self, original: int, derived: int, *steps: int) -> bool:
        view = np.reshape(steps, (3, 3)) / VIEW_STEPS
        return shows_view(self._thumbnail(original), self._thumbnail(derived), view)

    def could_be_shots(self, *pair: int) -> bool:
        """Encoded alike, as one camera's shots are, and neither is the other saved again."""
        encoding, other = (_encoding(self._data(index)) for index in pair)
        if encoding != other:
            return False
        first, second = (self._decoded(index, CONTENT_SIDE) for index in pair)
        return first.tobytes() != second.tobytes() and not any(
            _saved_again(original, encoding).tobytes() == copy.tobytes()
            for original, copy in ((first, second), (second, first))
        )

    def verdicts(self, test: Callable[..., bool], cases: Sequence[Case]) -> list[bool]:
        """Of one of the methods above, in parallel and cached."""

        def key(case: Case) -> str:
            return f"{[identity(self._files[index]) for index in case[:2]]} {case[2:]}"

        def compute(missing: list[Case]) -> Iterator[bytes]:
            # Neighbouring pairs share images, which two threads would each decode.
            runs = chunks(missing, min(32, 1 + len(missing) // (4 * cores())))
            results = parallel_map(lambda run: [test(*case) for case in run], runs)
            with progress("Comparing", len(missing), leave=False, delay=2) as bar:
                for verdict in chain.from_iterable(results):
                    bar.update()
                    yield bytes([verdict])

        recipe = test.__name__, code_version(__name__, *PACKAGES)
        return [bool(kept[0]) for kept in self._cache.fetch(recipe, list(cases), key, compute)]

    def join(
        self, clusters: Clusters, test: Callable[..., bool], cases: Sequence[Case]
    ) -> list[Link]:
        """Joins the pairs that pass the test, and returns those that were needed."""
        return clusters.join_confirmed(
            [(case[0], case[1]) for case in cases],
            lambda positions: self.verdicts(test, [cases[position] for position in positions]),
        )

    def details(self, indices: list[int]) -> list[Details]:
        kept = self._cache.fetch(
            ("details", code_version(__name__, *PACKAGES)),
            indices,
            lambda index: identity(self._files[index]),
            partial(parallel_map, self._read_details),
        )
        return [
            Details(each[:32], each[32:64], np.frombuffer(each[64:], np.int16)) for each in kept
        ]

    def _data(self, index: int) -> bytes:
        return self._read(File(self._files[index].path, self._files[index].sha256))

    def _decoded(self, index: int, size: int) -> Image.Image:
        return decode(self._data(index), size, self._files[index].decoding)

    def _downscaled(self, index: int, side: int) -> Image.Image:
        image = self._decoded(index, side)
        size = min(image.width, side), min(image.height, side)
        return image.resize(size, Image.Resampling.LANCZOS)

    def _read_details(self, index: int) -> bytes:
        file, data = self._files[index], self._data(index)
        image = decode(data, 3 * NOISE_SIDE, file.decoding)
        pixels = hashlib.sha256(f"{image.size}{file.levels}".encode() + image.tobytes())
        encoding = hashlib.sha256(repr(_encoding(data)).encode())
        grey = image.convert("F").resize((NOISE_SIDE, NOISE_SIDE), Image.Resampling.LANCZOS)
        steps = np.rint(64 * np.asarray(grey)).astype(np.int16)
        return pixels.digest() + encoding.digest() + steps.tobytes()
