"""Reads every file once: its content hash, and its fingerprint or why it is no picture."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image

from scenepipe.cache import Cache, code_version
from scenepipe.data import pictures
from scenepipe.data.source import Source
from scenepipe.errors import PictureError
from scenepipe.parallel import chunks, cores, parallel_map, progress

FINGERPRINT_SIDE = 16
_GOOD, _BAD = b"+", b"-"


@dataclass(slots=True)
class Inspected:
    path: str
    sha256: str = ""
    fingerprint: bytes = b""  # The picture squashed to a tiny RGB square.
    problem: str = ""


def inspect_files(source: Source, paths: list[str], cache: Cache) -> list[Inspected]:
    recipe = "inspection", code_version([__name__], []), code_version(*pictures.CODE)

    def fingerprints(files: list[Inspected]) -> Iterator[bytes]:
        return parallel_map(lambda file: _fingerprint(source.read(file.path)), files)

    inspected = []
    with progress("Checking", len(paths)) as bar:
        # A chunk's second read, for the files that are new, comes from the system's memory.
        for chunk in chunks(paths, 64 * cores()):
            files = list(parallel_map(lambda path: _hashed(source, path), chunk))
            readable = [file for file in files if not file.problem]
            results = cache.fetch(recipe, readable, lambda file: file.sha256, fingerprints)
            _record(readable, results)
            inspected += files
            bar.update(len(chunk))
    return inspected


def _hashed(source: Source, path: str) -> Inspected:
    try:
        return Inspected(path, hashlib.sha256(source.read(path)).hexdigest())
    except PictureError as error:
        return Inspected(path, problem=str(error))


def _fingerprint(data: bytes) -> bytes:
    try:
        image = pictures.decode(data, 4 * FINGERPRINT_SIDE)
    except PictureError as error:
        return _BAD + str(error).encode()
    square = (FINGERPRINT_SIDE, FINGERPRINT_SIDE)
    return _GOOD + image.resize(square, Image.Resampling.BILINEAR).tobytes()


def _record(files: Sequence[Inspected], results: list[bytes]) -> None:
    for file, result in zip(files, results, strict=True):
        if result.startswith(_GOOD):
            file.fingerprint = result[1:]
        else:
            file.problem = result[1:].decode()
