"""How many duplicates and near-duplicates of real photos are found, and what else is joined."""

import io
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image, ImageEnhance, ImageOps

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.core.parallel import parallel_map
from scenepipe.data.duplicates.find import Ids, find_duplicates
from scenepipe.data.inspection import inspect_files
from scenepipe.images.source import open_source

Change = Callable[[Image.Image, random.Random], Image.Image]
BILINEAR = Image.Resampling.BILINEAR
COPIES = 10


def _cut(photo: Image.Image, shares: Sequence[float]) -> Image.Image:
    """Without these shares of its left, top, right and bottom."""
    left, top, right, bottom = (round(s * n) for s, n in zip(shares, photo.size * 2, strict=True))
    return ImageOps.crop(photo, (left, top, right, bottom))


def _cut_up_to(photo: Image.Image, share: float, chance: random.Random) -> Image.Image:
    return _cut(photo, [chance.uniform(0, share) for _ in range(4)])


CHANGES: dict[str, Change] = {
    "mirrored": lambda photo, _: ImageOps.mirror(photo),
    "quarter_turn": lambda photo, _: photo.rotate(90, expand=True),
    "quarter_turn_in_its_frame": lambda photo, _: photo.rotate(90),
    "turned_15": lambda photo, _: photo.rotate(15, BILINEAR),
    "turned_up_to_30": lambda photo, chance: photo.rotate(chance.uniform(-30, 30), BILINEAR),
    "turned_up_to_20_in_a_wider_frame": lambda photo, chance: photo.rotate(
        chance.uniform(-20, 20), BILINEAR, expand=True
    ),
    "cropped_to_83": lambda photo, _: _cut(photo, (1 / 10, 1 / 15, 1 / 15, 1 / 10)),
    "cropped_up_to_15_a_side": lambda photo, chance: _cut_up_to(photo, 0.15, chance),
    "mirrored_corner_of_80": lambda photo, _: ImageOps.mirror(_cut(photo, (0.2, 0, 0, 0.2))),
    "turned_and_cropped": lambda photo, chance: _cut_up_to(
        photo.rotate(chance.uniform(-15, 15), BILINEAR), 0.1, chance
    ),
    "darker_by_20": lambda photo, _: ImageEnhance.Brightness(photo).enhance(0.8),
    "mirrored_and_brighter_by_10": lambda photo, _: ImageOps.mirror(
        ImageEnhance.Brightness(photo).enhance(1.1)
    ),
    "cropped_to_half": lambda photo, _: _cut(photo, [0.25] * 4),
}


def _jpeg(photo: Image.Image, **options: object) -> bytes:
    file = io.BytesIO()
    photo.save(file, "JPEG", **options)
    return file.getvalue()


def _derived(path: Path, kind: str, seed: int) -> list[bytes]:
    with Image.open(path) as file:
        photo = ImageOps.exif_transpose(file).convert("RGB")
    if kind in CHANGES:
        return [_jpeg(CHANGES[kind](photo, random.Random(seed)))]
    sizes = photo, photo.resize((photo.width // 2, photo.height // 2), Image.Resampling.LANCZOS)
    return [_jpeg(sizes[n % 2], quality=92, comment=f"export {n}") for n in range(1, COPIES)]


def _searched(folder: Path) -> tuple[dict[str, Ids], float]:
    """Each file's ids, and the CPU seconds of the search, with nothing kept from earlier runs."""
    source, cache = open_source(folder), Cache(Path(), CacheParams(limit_gb=1))
    cache.path = folder / ".cache.sqlite"
    files = [file for file in inspect_files(source, source.files, cache) if not file.problem]
    start = time.process_time()
    ids, _ = find_duplicates(source.read_listed, files, [None] * len(files), cache)
    return {file.path: ids[file.sha256] for file in files}, time.process_time() - start


def version_figures(folder: Path, each: int = 200) -> dict[str, float]:
    """The share of each kind of near-duplicate that is found among all the JPEGs in `folder`.

    Each kind is made from `each` photos of its own, so none can link through another.
    """
    photos = sorted(folder.rglob("*.jpg"))
    random.Random(0).shuffle(photos)
    kinds = [*CHANGES, "ten_copies"]
    each = min(each, len(photos) // len(kinds))
    plan = list(enumerate(kinds * each))
    with tempfile.TemporaryDirectory() as scratch:
        for number, photo in enumerate(photos):
            Path(scratch, f"{number}").write_bytes(photo.read_bytes())
        made = parallel_map(lambda job: _derived(photos[job[0]], job[1], job[0]), plan)
        for number, files in enumerate(made):
            for place, data in enumerate(files):
                Path(scratch, f"{number}-{place}").write_bytes(data)
        ids, seconds = _searched(Path(scratch))

    def found(number: int, kind: str) -> bool:
        if kind in CHANGES:
            return ids[f"{number}-0"].family == ids[f"{number}"].family
        return all(ids[f"{number}-{place}"] == ids[f"{number}"] for place in range(COPIES - 1))

    counts = Counter(kind for number, kind in plan if found(number, kind))
    originals = {ids[f"{number}"] for number in range(len(photos)) if f"{number}" in ids}
    sizes = Counter(original.family for original in originals).values()
    return {f"found_{kind}": counts[kind] / each for kind in kinds} | {
        "photos_for_each_kind": each,
        "images": len(ids),
        "originals_joined_to_another": sum(size for size in sizes if size > 1),
        "most_originals_in_a_family": max(sizes),
        "cpu_seconds": seconds,
    }
