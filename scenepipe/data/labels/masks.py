"""Stops at segmentation masks, which would otherwise be taken for images of a class."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

import numpy as np

from scenepipe.data.inspection import FINGERPRINT_SIDE
from scenepipe.data.labels.files import fitting
from scenepipe.data.labels.parsing import sample
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import parent
from scenepipe.data.params import Reading

MASK_FOLDER = re.compile(r"mask|seg(?!_)|ground.?truth|\bgt|_gt|label(?!l?ed)|annot|trimap", re.I)
# What follows the shared start in 17.jpg, 17_mask.png and 17_mask_1.png.
ENDING = re.compile(r"(?:[-_ ](?:[^\W\d_]+|mask_\d))?\.\w+$")
MAX_KINDS = 6  # Of files for one photo.
# A mask is mostly flat, and flatter than its photo, even if that has a black background.
MIN_FLAT, MIN_FLATTER = 0.5, 0.2
MIN_SHARE = 0.02  # Of the images. A rarer ending is chance, unless it says mask.
SAMPLE = 20  # Pairs to look at, for each way of naming.


def refuse_masks(images: list[str], fingerprint: Callable[[str], bytes], reading: Reading) -> None:
    """A mask has a few flat areas, and is named after a photo or lies in a folder of masks."""
    kept = (fitting(each[1:], images) for each in reading.exclude if each.startswith("!"))
    confirmed = set().union(*kept)
    flatness = cache(lambda path: _flatness(fingerprint(path)))

    def is_mask(path: str, photos: list[str]) -> bool:
        return flatness(path) >= max(MIN_FLAT, min(map(flatness, photos)) + MIN_FLATTER)

    patterns: list[str] = []
    masks: list[str] = []
    for pattern, photos in _possible_masks(images).items():
        paths = [path for path in photos if path not in confirmed]
        if len(paths) < (2 if "mask" in pattern else max(2, MIN_SHARE * len(images))):
            continue
        seen = [is_mask(path, photos[path]) for path in sample(paths, SAMPLE)]
        if sum(seen) > len(seen) / 2:
            also_fitting = fitting(pattern, images).difference(paths)
            is_exact = all(flatness(path) >= MIN_FLAT for path in also_fitting)
            patterns += [pattern] if is_exact else [f"/{glob.escape(path)}" for path in paths]
            masks += paths
    if masks:
        raise QuestionError(
            f"{len(masks):,} images look like masks of others, such as {masks[0]}",
            [
                choice("exclude", [*reading.exclude, *patterns], "leave them out"),
                choice("exclude", [*reading.exclude, *(f"!{p}" for p in patterns)], "use them"),
            ],
        )


def _possible_masks(images: list[str]) -> dict[str, dict[str, list[str]]]:
    """For each pattern of names that masks could have, the images that each could belong to."""
    mask_folders = {
        folder: next(filter(MASK_FOLDER.search, folder.split("/")[::-1]), "")
        for folder in set(map(parent, images))
    }
    some_images = sample(images, 100)
    outside = {
        name: [path for path in some_images if mask_folders[parent(path)] != name][::10]
        for name in set(mask_folders.values())
    }
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    by_base = defaultdict(list)
    for path in images:
        if (name := mask_folders[parent(path)]) and outside[name]:
            found[f"{glob.escape(name)}/"][path] = outside[name]
        else:
            by_base[ENDING.sub("", path)].append(path)
    for base, paths in by_base.items():
        for path in paths if 1 < len(paths) <= MAX_KINDS else ():
            found[f"*{glob.escape(path[len(base) :])}"][path] = [p for p in paths if p != path]
    return found


def _flatness(fingerprint: bytes) -> float:
    """The share of pixels that equal their neighbour. Zero for an image that cannot be read."""
    if not fingerprint:
        return 0
    pixels = np.frombuffer(fingerprint, np.uint8).reshape(FINGERPRINT_SIDE, FINGERPRINT_SIDE, 3)
    steps = np.abs(np.diff(pixels.astype(int), axis=1)).max(axis=2)
    return float((steps <= 1).mean())
