"""Tells which images of another source a project's model has trained on, in any version."""

from collections.abc import Sequence

from scenepipe.core.cache import Cache
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import File, ImageRecord
from scenepipe.data.duplicates.find import kin_of
from scenepipe.data.inspection import Inspected, inspect_files
from scenepipe.images.source import Source


def seen_in_training(
    source: Source,
    images: Sequence[File],
    *,
    home: Source,
    trained: Sequence[ImageRecord],
    known: Sequence[ImageRecord],
    cache: Cache,
    bands: tuple[int, ...] | None,
) -> set[str]:
    """The paths of the `images` that are a trained image of `home`, or its copy or version.

    The families of the `known` images are already on record, so only other files are decoded.
    """
    family_of = {image.sha256: image.family for image in (*trained, *known)}
    families = {family_of[image.sha256] for image in trained} - {""}
    seen = {image.sha256 for image in trained}
    seen |= {sha256 for sha256, family in family_of.items() if family in families}

    if new := [image.file_path for image in images if image.sha256 not in family_of]:
        outside = [file for file in inspect_files(source, new, cache, bands) if not file.problem]
        inside = _unchanged(home, trained, cache, bands)
        hashes = {file.sha256 for file in outside}

        def read(file: File) -> bytes:
            return (source if file.sha256 in hashes else home).read_listed(file)

        kin = kin_of(read, inside + outside, cache)
        reached = {kin[file.sha256].family for file in inside}
        seen |= {file.sha256 for file in outside if kin[file.sha256].family in reached}
    return {image.file_path for image in images if image.sha256 in seen}


def _unchanged(
    home: Source, trained: Sequence[ImageRecord], cache: Cache, bands: tuple[int, ...] | None
) -> list[Inspected]:
    files = inspect_files(home, [image.file_path for image in trained], cache, bands)
    pairs = zip(files, trained, strict=True)
    if lost := [file.path for file, then in pairs if file.problem or file.sha256 != then.sha256]:
        raise ScenepipeError(
            f"Training images in {home.location} are gone or changed: {some(lost, 3)}. "
            "Put them back, or run `dvc repro`."
        )
    return files
