"""Photo-like images, and the search for duplicates run on a folder of its own."""

from pathlib import Path

import numpy as np
from PIL import Image

from scenepipe.core.cache import Cache, CacheParams
from scenepipe.data.duplicates.find import find_duplicates
from scenepipe.data.inspection import inspect_files
from scenepipe.images.source import open_source
from tests.drawing import generator, write


def photo(seed, size=(150, 120)):
    """Like a photo, it has detail at every scale, and the finer the fainter."""
    random = generator(seed)
    levels = np.zeros((size[1], size[0], 3))
    for cells, strength in [(3, 40), (6, 30), (12, 18), (24, 12), (48, 8)]:
        noise = random.normal(128, 30, (cells, cells, 1)) + random.normal(0, 8, (cells, cells, 3))
        layer = Image.fromarray(noise.clip(0, 255).astype("u1")).resize(size)
        levels += (np.asarray(layer) - 128.0) * strength / 36
    return Image.fromarray((128 + levels).clip(0, 255).astype("u1"))


def searched(folder, files, labels=None, keep_gb=0):
    """The ids of these files' contents, in their order, and the notices.

    By default each has a class of its own, so that no cluster is parted for swallowing one.
    """
    paths = [str(number) for number in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        write(folder / "images", path, data)
    source, cache = open_source(folder / "images"), Cache(Path(), CacheParams(limit_gb=keep_gb))
    cache.path = folder / "cache.sqlite"
    inspected = inspect_files(source, paths, cache)
    classes = [[label] for label in labels or paths]
    ids, notices = find_duplicates(source.read_listed, inspected, classes, cache)
    return [ids[file.sha256] for file in inspected], notices


def ids_of(folder, files, **options):
    return searched(folder, files, **options)[0]
