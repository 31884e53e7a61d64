"""Finds the copies of each image, then their mirror images, then turned and cropped versions.

Each step proposes a few partners for each image from the fingerprints, and only those pairs
are decoded again and compared. A few partners can close into a small circle, so a step searches
again from what it has just joined, until nothing more joins.
"""

import hashlib
from collections.abc import Callable, Collection
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.groups import Clusters, Link
from scenepipe.core.parallel import chunks, parallel_map
from scenepipe.data.duplicates.alignment import MAX_PAIRS, aligned
from scenepipe.data.duplicates.judge import PACKAGES, Judge, Read, identity
from scenepipe.data.duplicates.likeness import (
    LUMA,
    Floats,
    Indices,
    could_look_alike,
    plainly_flipped,
)
from scenepipe.data.duplicates.search import (
    LOOKALIKE_PARTNERS,
    Proposals,
    ViewIndex,
    guesses,
    lookalike_pairs,
    ranks,
)
from scenepipe.data.duplicates.views import FLIPS, VIEWS, Matrices, flipped_pixels
from scenepipe.data.inspection import FINGERPRINT_SIDE, Inspected
from scenepipe.images.source import Source

MIN_EDGE_AGREEMENT = 0.92  # Of two aligned fingerprints, for their files to be compared.
LARGEST_FAMILY = 100  # In different images, where a mirror image counts with its original.


class Kin(NamedTuple):
    copy_id: str  # Shared by copies: renamed, re-encoded or resized.
    family: str  # Shared by copies, and by mirrored, turned or cropped versions.


def find_copies(
    source: Source, files: list[Inspected], cache: Cache, unlabelled: Collection[str] = ()
) -> dict[str, Kin]:
    return kin_of(source.read_listed, files, cache, unlabelled)


def kin_of(
    read: Read, files: list[Inspected], cache: Cache, unlabelled: Collection[str] = ()
) -> dict[str, Kin]:
    """Each content hash's copies and versions. Names and order have no say.

    The `unlabelled` hashes come last, so that a new one renames no labelled image's family.
    """
    by_hash = {file.sha256: file for file in files}
    distinct = [by_hash[key] for key in sorted(by_hash, key=lambda key: (key in unlabelled, key))]
    if not distinct:
        return {}
    everything = hashlib.sha256("".join(map(identity, distinct)).encode()).hexdigest()
    found = cache.fetch_one(
        ("kin", code_version(__name__, *PACKAGES), everything),
        lambda: _first_of_kin(read, distinct, cache).tobytes(),
    )
    firsts = np.frombuffer(found, np.int64).reshape(-1, 2).tolist()
    return {
        file.sha256: Kin(distinct[copy].sha256[:16], distinct[family].sha256[:16])
        for file, (copy, family) in zip(distinct, firsts, strict=True)
    }


def _first_of_kin(read: Read, files: list[Inspected], cache: Cache) -> Indices:
    """[files, 2]: the first of each file's copies, and the first of its family."""

    def joined(firsts: Indices, step: Callable[[Floats, Judge], Indices]) -> Indices:
        """One image stands for all that earlier steps have joined to it."""
        chosen, places = np.unique(firsts, return_inverse=True)
        judge = Judge(read, [files[index] for index in chosen], cache)
        return chosen[step(greys[chosen], judge)][places]

    # The pieces of work are small and run side by side, so the libraries' threads would only spin.
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        greys = np.concatenate([_greys(batch) for batch in chunks(files, 4096)])
        copies = joined(np.arange(len(files)), _copies)
        families = joined(joined(copies, _mirror_images), _versions)
    return np.stack([copies, families], axis=1).astype(np.int64)


def _greys(files: list[Inspected]) -> Floats:
    prints = np.frombuffer(b"".join(file.fingerprint for file in files), np.uint8)
    return (prints.reshape(-1, 3) @ LUMA).reshape(-1, FINGERPRINT_SIDE, FINGERPRINT_SIDE)


def _copies(greys: Floats, judge: Judge) -> Indices:
    ids = pool = np.arange(len(greys))
    clusters = Clusters(ids.tolist())
    while len(pool):
        pairs = [(int(pool[a]), int(pool[b])) for a, b in lookalike_pairs(greys[pool], ids[pool])]
        used = judge.join_lookalikes(clusters, pairs, flips=[0] * len(pairs))
        ids = np.array(clusters.ids())
        # A few members speak for each cluster that grew, so no large one crowds out the rest.
        grown = np.isin(ids, ids[[first for first, _ in used]])
        pool = np.flatnonzero(grown & (ranks(ids) < LOOKALIKE_PARTNERS))
    return ids


def _mirror_images(greys: Floats, judge: Judge) -> Indices:
    """Mirror images and quarter turns: copies, once they are flipped back."""

    def join(clusters: Clusters, proposals: Proposals) -> list[Link]:
        flips = np.einsum("nij,fij->nf", guesses(proposals), FLIPS).argmax(axis=1)
        likely, certain = np.zeros((2, len(proposals)), np.bool_)
        for flip in range(1, len(FLIPS)):
            for rows in chunks(np.flatnonzero(flips == flip), 4096):
                originals, versions = (
                    greys[proposals[end][rows]] for end in ("original", "derived")
                )
                flipped = flipped_pixels(originals, flip)
                likely[rows] = could_look_alike(flipped, versions)
                certain[rows] = plainly_flipped(originals, flipped, versions)
        used = [pair for pair in _pairs(proposals[certain]) if clusters.join(*pair)]
        likely &= ~certain
        return used + judge.join_lookalikes(
            clusters, _pairs(proposals[likely]), flips[likely].tolist()
        )

    return _grown(ViewIndex(greys, views=1), join)


def _versions(greys: Floats, judge: Judge) -> Indices:
    def align(batch: Proposals) -> tuple[Proposals, Matrices]:
        views, agreement = aligned(
            greys[batch["original"]], greys[batch["derived"]], guesses(batch)
        )
        return batch[agreement > MIN_EDGE_AGREEMENT], views[agreement > MIN_EDGE_AGREEMENT]

    def join(clusters: Clusters, proposals: Proposals) -> list[Link]:
        batches = np.array_split(proposals, 1 + len(proposals) // MAX_PAIRS)
        likely, views = map(np.concatenate, zip(*parallel_map(align, batches), strict=True))
        return judge.join_views(clusters, _pairs(likely), views)

    ids = _grown(ViewIndex(greys, views=len(VIEWS)), join)
    # So many views of one scene come from a camera that shakes a little, not from one photo.
    # Kept together, they would leave nothing to train on or nothing to test on.
    largest = np.clip(len(ids) // 2, 16, LARGEST_FAMILY)
    return np.where(np.bincount(ids)[ids] > largest, np.arange(len(ids)), ids)


def _grown(index: ViewIndex, join: Callable[[Clusters, Proposals], list[Link]]) -> Indices:
    ids = seekers = np.arange(len(index))
    clusters = Clusters(ids.tolist())
    while len(seekers) and len(proposals := index.proposals(seekers, ids)):
        seekers = np.unique([original for original, _ in join(clusters, proposals)])
        ids = np.array(clusters.ids())
    return ids


def _pairs(proposals: Proposals) -> list[Link]:
    return list(zip(proposals["original"].tolist(), proposals["derived"].tolist(), strict=True))
