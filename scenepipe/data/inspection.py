"""Reads every file: its content hash, and its fingerprint or why it is no image."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from functools import partial

from joblib import Parallel, delayed
from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.errors import PictureError, ScenepipeError, printable, some
from scenepipe.core.parallel import chunks, cores, parallel_map, progress
from scenepipe.core.records import File
from scenepipe.data.names import stem
from scenepipe.images.decoding import (
    LIBRARIES,
    SIGNATURE,
    NotAnImageError,
    named_like_an_image,
    with_decoded,
)
from scenepipe.images.intensity import Decoding, shared_bands, shared_range, too_few_bands
from scenepipe.images.memory import BUDGET, OutOfMemoryError
from scenepipe.images.source import Source
from scenepipe.images.viewing import PLAIN, Viewed

FINGERPRINT_SIDE = 16
# Small images spend most of their time holding the GIL. This many repay starting processes.
MANY_FILES = 4000
_GOOD, _NO_IMAGE, _DEFERRED = b"+", b"-", b"?"
COMPANION = re.compile(
    r"\.(?:txt|md|rst|pdf|docx?|rtf|html?|log|ini|cfg|toml|ya?ml|py|ipynb|sh|names"  # Notes
    r"|csv|tsv|tab|lst|list|xlsx?|ods|xml|(?:nd|geo)?jsonl?|xmp|aae|mat"  # Annotations
    r"|mp4|m4v|mov|avi|mkv|webm|wmv|flv|ogv|mpe?g|m2?ts|3gp|wav|mp3|m4a)$"  # Video and sound
    r"|(?:^|/)(?:readme|licen[cs]e)[^/]*$",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Inspected:
    path: str
    sha256: str = ""
    fingerprint: bytes = b""  # The image squashed to a tiny RGB square.
    problem: str = ""
    is_image: bool = False  # It was decoded, or its signature says that it should have been.
    levels: tuple[float, ...] = ()  # The intensity range, if the image has high bit depth.
    bands: tuple[int, ...] = ()  # The first bands that are not blank, if it is a TIFF of bands.
    band_count: int = 0
    more_frames: bool = False
    tags: dict[str, str] = field(default_factory=dict)  # Hashes of a DICOM file's identifiers.
    # The one behind the fingerprint. It has no intensity range, so each image keeps its contrast.
    decoding: Decoding = field(default_factory=Decoding)


def inspect_files(
    source: Source, paths: list[str], cache: Cache, bands: tuple[int, ...] | None = None
) -> list[Inspected]:
    recipe = "inspection", bands, code_version(__name__, *LIBRARIES)
    inspector = _Inspector(source, cache, recipe, Decoding(bands=bands), BUDGET // cores())
    workers = Parallel(
        cores(),
        prefer="processes" if len(paths) >= MANY_FILES else "threads",
        return_as="generator",
    )
    groups = chunks(paths, min(256, 1 + len(paths) // (16 * cores())))
    inspected, deferred = [], []
    with progress("Checking", len(paths)) as bar:
        for files in workers(delayed(inspector.in_worker)(group) for group in groups):
            left = [file for file in files if not file.fingerprint and not file.problem]
            inspected += files
            deferred += left
            bar.update(len(files) - len(left))
        for _ in parallel_map(inspector.in_main_process, deferred):
            bar.update()

    if used := bands or shared_bands([file.bands for file in inspected]):
        for file in inspected:
            if 0 < file.band_count < max(used):
                file.problem = str(too_few_bands(file.band_count, used))
    return inspected


@dataclass(frozen=True)
class _Inspector:
    """Workers may be processes, which share no budget of memory, so each keeps to its share.

    They leave larger images, and all that fail, to the main process. No failure of a decoder
    is kept in the cache: it may come from this machine and not from the file.
    """

    source: Source
    cache: Cache
    recipe: object
    decoding: Decoding
    share: int

    def in_worker(self, paths: list[str]) -> list[Inspected]:
        files = [Inspected(path, decoding=self.decoding) for path in paths]
        for file in files:
            try:
                data = self.source.read(file.path)
                file.sha256 = hashlib.sha256(data).hexdigest()
                file.is_image = bool(SIGNATURE.match(data))
            except PictureError as error:
                file.problem = str(error)
        readable = [file for file in files if not file.problem]
        results = self.cache.fetch(
            self.recipe, readable, lambda file: file.sha256, partial(map, self._result_in_worker)
        )
        for file, result in zip(readable, results, strict=True):
            _fill_in(file, result)
        return files

    def in_main_process(self, file: Inspected) -> None:
        try:
            recipe = self.recipe, "large", file.sha256
            _fill_in(file, self.cache.fetch_one(recipe, lambda: self._result(file, None)))
        except OutOfMemoryError as error:
            raise ScenepipeError(f"{printable(file.path)}: {error}") from None
        except PictureError as error:
            file.problem = str(error)

    def _result_in_worker(self, file: Inspected) -> bytes:
        try:
            return self._result(file, self.share)
        except NotAnImageError as error:
            return _NO_IMAGE + str(error).encode()
        except PictureError:
            return _DEFERRED

    def _result(self, file: Inspected, share: int | None) -> bytes:
        # Reading again keeps memory flat, and the system still has these files at hand.
        data = self.source.read_listed(File(file.path, file.sha256))
        return with_decoded(data, 4 * FINGERPRINT_SIDE, self.decoding, _serialised, share)


def _serialised(viewed: Viewed) -> bytes:
    square = (FINGERPRINT_SIDE, FINGERPRINT_SIDE)
    result = _GOOD + viewed.image.resize(square, Image.Resampling.BILINEAR).tobytes()
    contents = viewed.contents
    if viewed.levels or contents != PLAIN:
        result += json.dumps([viewed.levels, *astuple(contents)]).encode()
    return result


def _fill_in(file: Inspected, result: bytes) -> None:
    if result.startswith(_NO_IMAGE):
        file.problem, file.is_image = result[1:].decode(), False
    elif result.startswith(_GOOD):
        end = 1 + 3 * FINGERPRINT_SIDE**2
        file.fingerprint, file.is_image = result[1:end], True
        if facts := result[end:]:
            levels, file.band_count, bands, file.more_frames, file.tags = json.loads(facts)
            file.levels, file.bands = tuple(levels), tuple(bands)


def companions(unreadable: Iterable[str], images: Iterable[str]) -> set[str]:
    """Notes and sidecar files. Any other may be an image in a format that we cannot read."""
    others = [path for path in unreadable if not named_like_an_image(path)]
    if not others:
        return set()
    # A sidecar is named after its image, as `1.pts` and `1.jpg.pts` are after `1.jpg`.
    names = {name for path in images for name in (path, stem(path))}
    return {path for path in others if stem(path) in names or COMPANION.search(path)}


def inspection_notices(files: list[Inspected]) -> list[str]:
    """What a user should know about how these images are read."""
    images = [file for file in files if not file.problem]
    notices = [*_about_bands(images), *_about_ranges(images)]
    if several := [file.path for file in images if file.more_frames]:
        notices.append(f"Only the first page or frame is used of {some(several, 3)}.")
    return notices


def _about_bands(images: list[Inspected]) -> Iterator[str]:
    banded = [file for file in images if file.band_count]
    chosen = images[0].decoding.bands if images else None
    if not banded:
        if chosen:
            yield "data.bands changes nothing, because no image is a TIFF with those bands."
        return
    used = chosen or shared_bands([file.bands for file in banded]) or (1,)
    counts = some(map(str, sorted({file.band_count for file in banded})), separator=" or ")
    colours = ("grey", "red and green", "red, green and blue")[len(used) - 1]
    why = "as data.bands says" if chosen else "the first that are not blank; data.bands chooses"
    yield (
        f"{len(banded):,} of the images have {counts} bands. The model sees {_listed(used)} "
        f"as {colours} ({why})."
    )
    if blank := sorted(set(used) - {band for file in banded for band in file.bands}):
        yield f"Every image is blank in {_listed(tuple(blank))}. Choose again with data.bands."


def _listed(bands: tuple[int, ...]) -> str:
    *first, last = map(str, bands)
    return f"bands {', '.join(first)} and {last}" if first else f"band {last}"


def _about_ranges(images: list[Inspected]) -> Iterator[str]:
    if not (levels := shared_range([file.levels for file in images])):
        return
    high_depth, (black, white) = [file for file in images if file.levels], levels
    yield (
        f"{len(high_depth):,} of the images have more than 8 bits. One intensity range, from "
        "those that are trained on, is shown as black to white."
    )

    def loses_its_contrast(low: float, high: float) -> bool:
        return low < high and min(high, white) - max(low, black) < (white - black) / 64

    if flat := [file.path for file in high_depth if loses_its_contrast(*file.levels)]:
        yield (
            f"In the range of the whole set ({black:g} to {white:g}), these look blank: "
            f"{some(flat, 3)}. If they are on another scale, convert them to that of the rest."
        )
