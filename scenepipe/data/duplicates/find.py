"""Finds duplicates and near-duplicates.

Likeness only keeps images on one side of the split. It takes the same content to drop or relabel
one, so the two get separate ids.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.records import File, ImageRecord
from scenepipe.data.duplicates.clustering import FEW, Tiers, cluster
from scenepipe.data.duplicates.similarity import Indices
from scenepipe.data.duplicates.verification import PACKAGES, Read, identity
from scenepipe.data.inspection import Inspected, inspect_files
from scenepipe.images.source import Source

# A class that is mostly clusters of over this share could not be split. A few photos with many
# augmentations each are a real leak, so turned and cropped views must take up more.
LOOKALIKE_SHARE, VIEW_SHARE = 0.2, 0.4
MAX_VIEWS = 100  # Of one photo. More come from a camera that shakes a little.
# Of a class. Photos from the web have far fewer likely duplicates, so more are separate shots.
MAX_LIKELY_SHARE = 0.1
NO_LABEL = "(no label)"


class Ids(NamedTuple):
    copy_id: str  # Shared by duplicates: renamed, re-encoded or resized, and otherwise the same.
    family: str  # Shared by those and by near-duplicates.


def find_duplicates(
    read: Read, files: Sequence[Inspected], labels: Sequence[Sequence[str] | None], cache: Cache
) -> tuple[dict[str, Ids], list[str]]:
    """The ids of each content hash, and notices. Names and order have no say.

    `labels` has those of each file, or None if it is unlabelled.
    """
    classes_of: dict[str, set[str]] = defaultdict(set)
    for file, given in zip(files, labels, strict=True):
        if given is not None:
            classes_of[file.sha256].update(given)
    by_hash = {file.sha256: file for file in files}
    # The unlabelled come last, so that a new one changes no labelled image's ids.
    hashes = sorted(by_hash, key=lambda key: (key not in classes_of, key))
    if not hashes:
        return {}, []
    classes = defaultdict(list)
    for index, key in enumerate(hashes):
        for name in classes_of[key] or [NO_LABEL]:
            classes[name].append(index)

    ordered = [by_hash[key] for key in hashes]
    everything = hashlib.sha256("".join(map(identity, ordered)).encode()).hexdigest()
    found = cache.fetch_one(
        ("clusters", code_version(__name__, *PACKAGES), everything),
        lambda: np.array(cluster(read, ordered, cache), np.int64).tobytes(),
    )
    tiers = Tiers(*np.frombuffer(found, np.int64).reshape(-1, len(ordered)))
    tiers = tiers._replace(duplicates=_duplicates(tiers, classes))
    families, dominated = _families(tiers, classes)
    ids = {
        key: Ids(hashes[duplicate][:16], hashes[family][:16])
        for key, duplicate, family in zip(hashes, tiers.duplicates, families, strict=True)
    }
    notice = (
        f"Most images of {some(dominated)} look alike, as a fixed camera's shots do. That is no "
        "evidence of duplicates, so they are split one by one. If several show the same object, "
        "give them a group, or the scores will be too high."
    )
    return ids, [notice] if dominated else []


def _duplicates(tiers: Tiers, classes: dict[str, list[int]]) -> Indices:
    """Likely duplicates count as duplicates only where they are rare in their classes."""
    likely = tiers.likely_duplicates
    in_doubt = np.isin(likely, likely[likely != tiers.duplicates])
    shots = [
        row for rows in classes.values() if in_doubt[rows].mean() > MAX_LIKELY_SHARE for row in rows
    ]
    return np.where(np.isin(likely, likely[shots]), tiers.duplicates, likely)


def _families(tiers: Tiers, classes: dict[str, list[int]]) -> tuple[Indices, list[str]]:
    """Each image's loosest cluster that dominates no class, and the classes that one would."""
    still = _dominating(tiers.lookalikes, tiers.duplicates, classes, LOOKALIKE_SHARE, 2)
    shaken = _dominating(tiers.views, tiers.duplicates, classes, VIEW_SHARE, FEW)
    fixed_camera = shaken | np.isin(tiers.views, tiers.views[still])
    has_lookalikes = np.isin(
        tiers.lookalikes, tiers.lookalikes[tiers.lookalikes != tiers.duplicates]
    )
    too_many = np.bincount(tiers.views[np.unique(tiers.flips)])[tiers.views] > MAX_VIEWS
    # A camera mirrors no shot, so a mirror image stays with its original if that is known.
    families = np.select(
        [fixed_camera & has_lookalikes, fixed_camera | too_many],
        [tiers.duplicates, tiers.flips],
        tiers.views,
    )
    parted = np.isin(tiers.views, tiers.views[families != tiers.views])
    return families, sorted(name for name, rows in classes.items() if parted[rows].mean() > 0.5)


def _dominating(
    clusters: Indices, duplicates: Indices, classes: dict[str, list[int]], share: float, size: int
) -> NDArray[np.bool_]:
    """The images in clusters that each exceed `size` and `share`, and hold most of a class."""
    found: list[int] = []
    for rows in classes.values():
        distinct = np.unique(duplicates[rows])
        ids, sizes = np.unique(clusters[distinct], return_counts=True)
        large = sizes > max(size, share * len(distinct))
        if sizes[large].sum() > len(distinct) / 2:
            found += ids[large].tolist()
    return np.isin(clusters, found)


def seen_in_training(
    source: Source,
    images: Sequence[ImageRecord],
    *,
    home: Source,
    trained: Sequence[ImageRecord],
    known: Sequence[ImageRecord],
    cache: Cache,
    bands: tuple[int, ...] | None,
) -> set[str]:
    """The paths of the `images` that are trained images of `home`, or their near-duplicates.

    The families of the `known` images are already on record, so only other files are decoded.
    """
    family_of = {image.sha256: image.family for image in (*trained, *known)}
    families = {family_of[image.sha256] for image in trained} - {""}
    seen = {image.sha256 for image in trained}
    seen |= {sha256 for sha256, family in family_of.items() if family in families}

    if new := {image.file_path: image for image in images if image.sha256 not in family_of}:
        inspected = inspect_files(source, list(new), cache, bands)
        outside = [file for file in inspected if not file.problem]
        inside = inspect_files(home, [image.file_path for image in trained], cache, bands)
        pairs = zip(inside, trained, strict=True)
        if lost := [now.path for now, then in pairs if now.problem or now.sha256 != then.sha256]:
            raise ScenepipeError(
                f"Training images in {home.location} are gone or changed: {some(lost, 3)}. "
                "Put them back, or run `dvc repro`."
            )
        hashes = {file.sha256 for file in outside}

        def read(file: File) -> bytes:
            return (source if file.sha256 in hashes else home).read_listed(file)

        labels = [image.labels for image in (*trained, *(new[file.path] for file in outside))]
        ids, _ = find_duplicates(read, inside + outside, labels, cache)
        reached = {ids[file.sha256].family for file in inside}
        seen |= {file.sha256 for file in outside if ids[file.sha256].family in reached}
    return {image.file_path for image in images if image.sha256 in seen}
