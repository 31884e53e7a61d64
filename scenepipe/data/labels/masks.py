"""Stops at segmentation masks, which would otherwise be taken for images of a class."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from scenepipe.data.inspection import FINGERPRINT_SIDE
from scenepipe.data.labels.files import matcher_of
from scenepipe.data.labels.parsing import sample
from scenepipe.data.manifest import QuestionError, choice
from scenepipe.data.names import parent, stem
from scenepipe.data.params import Reading

MASK_FOLDER = re.compile(r"mask|seg(?!_)|ground.?truth|\bgt|_gt|label(?!l?ed)|annot|trimap", re.I)
SUFFIX = re.compile(r"(.*?[^\W_]\)?)([-_. ]+[^\W\d_]\D*(?:_\d)?)")  # As in 17_mask and 17_mask_1.
# A mask is mostly flat, and flatter than its photo, even if that has a black background.
MIN_FLAT, MIN_FLATTER = 0.5, 0.2
SAMPLE = 20  # Pairs to look at, for each way of naming.


def refuse_masks(images: list[str], fingerprint: Callable[[str], bytes], reading: Reading) -> None:
    """A mask is named after a photo, and is made of a few flat areas."""
    is_confirmed = matcher_of(each[1:] for each in reading.exclude if re.match("!.", each))
    pairs = _named_after_others(images, is_confirmed)

    def is_mask(path: str, photo: str) -> bool:
        flat = _flatness(fingerprint(path))
        return flat >= MIN_FLAT and flat >= _flatness(fingerprint(photo)) + MIN_FLATTER

    patterns: list[str] = []
    masks: dict[str, str] = {}
    for pattern, photos in pairs.items():
        seen = [is_mask(*pair) for pair in sample(list(photos.items()), SAMPLE)]
        if len(photos) > 1 and sum(seen) > len(seen) / 2:
            fitting = set(filter(matcher_of([pattern]), images))
            is_exact = all(_flatness(fingerprint(p)) >= MIN_FLAT for p in fitting - photos.keys())
            patterns += [pattern] if is_exact else [f"/{glob.escape(path)}" for path in photos]
            masks |= photos
    if masks:
        path, photo = min(masks.items())
        raise QuestionError(
            f"{len(masks):,} images look like masks of others, as {path} does of {photo}",
            [
                choice("exclude", [*reading.exclude, *patterns], "leave them out"),
                choice("exclude", [*reading.exclude, *(f"!{p}" for p in patterns)], "use them"),
            ],
        )


def _named_after_others(
    images: list[str], is_confirmed: Callable[[str], bool]
) -> dict[str, dict[str, str]]:
    """For each pattern of names that masks could have, the photo that each is named after."""
    by_stem = defaultdict(list)
    for path in images:
        by_stem[stem(posixpath.basename(path))].append(path)
    folders = {
        folder: next(filter(MASK_FOLDER.search, folder.split("/")[::-1]), "")
        for folder in set(map(parent, images))
    }
    pairs: dict[str, dict[str, str]] = defaultdict(dict)
    for name, paths in by_stem.items():
        match = SUFFIX.fullmatch(name)
        base, suffix = match.groups() if match and match[1] in by_stem else (name, "")
        # By folder, since a thousand classes may each have a 1.jpg.
        photos = defaultdict(list)
        for photo in by_stem[base] if suffix or paths[1:] else ():
            photos[parent(photo)].append(photo)
        outside = [own[0] for folder, own in photos.items() if not folders[folder]]
        for path in paths if photos else ():
            folder = parent(path)
            if is_confirmed(path):
                continue
            if folders[folder] and outside:
                pairs[f"{glob.escape(folders[folder])}/"][path] = outside[0]
            elif beside := [photo for photo in photos.get(folder, ()) if photo != path]:
                ending = suffix + posixpath.splitext(path)[1]
                pairs[f"*{glob.escape(ending)}"][path] = beside[0]
    return pairs


def _flatness(fingerprint: bytes) -> float:
    """The share of pixels that equal their neighbour. Zero for an image that cannot be read."""
    if not fingerprint:
        return 0
    pixels = np.frombuffer(fingerprint, np.uint8).reshape(FINGERPRINT_SIDE, FINGERPRINT_SIDE, 3)
    steps = np.abs(np.diff(pixels.astype(int), axis=1)).max(axis=2)
    return float((steps <= 1).mean())
