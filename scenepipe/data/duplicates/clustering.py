"""Clusters images from duplicates to near-duplicates, without regard to their labels.

Each step proposes a few partners for each image from the fingerprints, and only those pairs
are decoded again and compared. An image's few nearest neighbours may all be in its own cluster, so
a step searches again from what it has just joined, until nothing more joins.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations, compress
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from scenepipe.core.cache import Cache
from scenepipe.core.groups import Clusters, Link
from scenepipe.core.parallel import chunks, parallel_map
from scenepipe.data.duplicates.search import (
    LOOKALIKE_PARTNERS,
    Proposals,
    ViewIndex,
    lookalike_pairs,
    proposed_views,
    ranks,
)
from scenepipe.data.duplicates.similarity import (
    LUMA,
    Floats,
    Indices,
    certainly_flipped,
    could_look_alike,
    shared_noise,
)
from scenepipe.data.duplicates.verification import VIEW_STEPS, Case, Details, Read, Verifier
from scenepipe.data.duplicates.views import (
    FLIPS,
    MAX_PAIRS,
    VIEWS,
    Matrices,
    aligned,
    flipped_pixels,
)
from scenepipe.data.inspection import FINGERPRINT_SIDE, Inspected

MIN_EDGE_AGREEMENT = 0.92  # Of two aligned fingerprints, for their files to be compared.
# An image is seldom saved in more ways than this. More lookalikes are likely separate shots.
FEW = 6
BLOCK = 1000  # Images whose noise is compared at once. The cost for each grows with this.


class Tiers(NamedTuple):
    """For each image, the first of its cluster. Each tier's clusters hold those before it."""

    duplicates: Indices
    likely_duplicates: Indices  # Or a few shots of a still scene: pixels cannot tell.
    lookalikes: Indices
    flips: Indices  # Mirror images and quarter turns.
    views: Indices  # Turned, cropped, brighter or darker.


def cluster(read: Read, files: list[Inspected], cache: Cache) -> Tiers:
    def joined(firsts: Indices, step: Callable[[Floats, Verifier], Indices]) -> Indices:
        """One image stands for all that earlier steps have joined to it."""
        chosen, places = np.unique(firsts, return_inverse=True)
        verifier = Verifier(read, [files[index] for index in chosen], cache)
        return chosen[step(greys[chosen], verifier)][places]

    with _single_threaded():
        greys = np.concatenate([_greys(batch) for batch in chunks(files, 4096)])
        lookalikes = joined(np.arange(len(files)), _cluster_lookalikes)
        flips = joined(lookalikes, _cluster_flips)
        views = joined(flips, _cluster_views)
        duplicates = _duplicates(greys, Verifier(read, files, cache), lookalikes, views)
    return Tiers(*duplicates, lookalikes, flips, views)


@contextmanager
def _single_threaded() -> Iterator[None]:
    """The pieces of work are small and run side by side, so libraries' threads would only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def _greys(files: list[Inspected]) -> Floats:
    prints = np.frombuffer(b"".join(file.fingerprint for file in files), np.uint8)
    return (prints.reshape(-1, 3) @ LUMA).reshape(-1, FINGERPRINT_SIDE, FINGERPRINT_SIDE)


def _cluster_lookalikes(greys: Floats, verifier: Verifier) -> Indices:
    ids = pool = np.arange(len(greys))
    clusters = Clusters(ids.tolist())
    while len(pool):
        pairs = [(int(pool[a]), int(pool[b])) for a, b in lookalike_pairs(greys[pool], ids[pool])]
        used = verifier.join(clusters, verifier.look_alike, pairs)
        ids = np.array(clusters.ids())
        # A few members represent each cluster that grew, so no large one crowds out the rest.
        grown = np.isin(ids, ids[[first for first, _ in used]])
        pool = np.flatnonzero(grown & (ranks(ids) < LOOKALIKE_PARTNERS))
    return ids


def _cluster_flips(greys: Floats, verifier: Verifier) -> Indices:
    """Mirror images and quarter turns: lookalikes, once they are flipped back."""

    def join(clusters: Clusters, proposals: Proposals) -> list[Link]:
        flips = np.einsum("nij,fij->nf", proposed_views(proposals), FLIPS).argmax(axis=1)
        likely, certain = np.zeros((2, len(proposals)), np.bool_)
        for flip in range(1, len(FLIPS)):
            for rows in chunks(np.flatnonzero(flips == flip), 4096):
                originals, derived = (
                    greys[proposals[end][rows]] for end in ("original", "derived")
                )
                flipped = flipped_pixels(originals, flip)
                likely[rows] = could_look_alike(flipped, derived)
                certain[rows] = certainly_flipped(originals, flipped, derived)
        used = [(a, b) for a, b in _cases(proposals[certain]) if clusters.join(a, b)]
        likely &= ~certain
        cases = _cases(proposals[likely], flips[likely])
        return used + verifier.join(clusters, verifier.look_alike, cases)

    return _grow_clusters(ViewIndex(greys, views=1), join)


def _cluster_views(greys: Floats, verifier: Verifier) -> Indices:
    def align(batch: Proposals) -> tuple[Proposals, Matrices]:
        views, agreement = aligned(
            greys[batch["original"]], greys[batch["derived"]], proposed_views(batch)
        )
        return batch[agreement > MIN_EDGE_AGREEMENT], views[agreement > MIN_EDGE_AGREEMENT]

    def join(clusters: Clusters, proposals: Proposals) -> list[Link]:
        batches = np.array_split(proposals, 1 + len(proposals) // MAX_PAIRS)
        likely, views = map(np.concatenate, zip(*parallel_map(align, batches), strict=True))
        steps = (views * VIEW_STEPS).round().astype(np.int64).reshape(-1, 9)
        return verifier.join(clusters, verifier.shows_view, _cases(likely, steps))

    return _grow_clusters(ViewIndex(greys, views=len(VIEWS)), join)


def _grow_clusters(index: ViewIndex, join: Callable[[Clusters, Proposals], list[Link]]) -> Indices:
    ids = queries = np.arange(len(index))
    clusters = Clusters(ids.tolist())
    while len(queries) and len(proposals := index.proposals(queries, ids)):
        queries = np.unique([original for original, _ in join(clusters, proposals)])
        ids = np.array(clusters.ids())
    return ids


def _cases(proposals: Proposals, *arguments: Indices) -> list[Case]:
    rows = np.column_stack([proposals["original"], proposals["derived"], *arguments])
    return list(map(tuple, rows.tolist()))


def _duplicates(
    greys: Floats, verifier: Verifier, lookalikes: Indices, views: Indices
) -> tuple[Indices, Indices]:
    """The lookalikes that have the same content: for certain, and most likely.

    Two shots of a still scene differ no more than an image and its re-encoding. What tells a
    duplicate is that it also has its original's noise.
    """
    clusters = Clusters(range(len(greys)))

    def alike(pairs: Iterable[Link]) -> list[Link]:
        return [(a, b) for a, b in pairs if lookalikes[a] == lookalikes[b]]

    certain: list[Link] = []
    small: list[list[int]] = []
    related = np.flatnonzero(np.isin(views, views[lookalikes != np.arange(len(greys))]))
    related = related[np.argsort(views[related], kind="stable")]
    for members in np.split(related, np.flatnonzero(np.diff(views[related])) + 1):
        if len(members) <= FEW:
            small.append(members.tolist())
            continue
        for distinct in _distinct_blocks(members, greys, verifier, clusters):
            if len(distinct) <= FEW:
                small.append(list(distinct))
            else:
                certain += alike(_sharing_noise(distinct))

    likely = alike(pair for few in small for pair in combinations(few, 2))
    shots = set(compress(likely, verifier.verdicts(verifier.could_be_shots, likely)))
    for few in small:
        pairs = alike(combinations(few, 2))
        if not shots.isdisjoint(pairs):  # One shot's re-encoding must not join it to the others.
            pairs = alike(_sharing_noise(dict(zip(few, verifier.details(few), strict=True))))
        certain += [pair for pair in pairs if pair not in shots]

    verifier.join(clusters, verifier.same_content, certain)
    duplicates = np.array(clusters.ids())
    verifier.join(clusters, verifier.same_content, sorted(set(likely) - set(certain)))
    return duplicates, np.array(clusters.ids())


def _distinct_blocks(
    members: Indices, greys: Floats, verifier: Verifier, clusters: Clusters
) -> Iterator[dict[int, Details]]:
    """Joins the members that have equal pixels, and yields the rest in blocks."""
    # Duplicates are about equally far from the median shot, so they seldom end in two blocks.
    distances = np.square(greys[members] - np.median(greys[members], axis=0)).sum(axis=(1, 2))
    ordered = members[np.argsort(distances, kind="stable")]
    first_with: dict[bytes, int] = {}
    for block in np.array_split(ordered, 1 + len(members) // BLOCK):
        distinct = {}
        for index, details in zip(block.tolist(), verifier.details(block.tolist()), strict=True):
            if not clusters.join(first_with.setdefault(details.pixels, index), index):
                distinct[index] = details
        yield distinct


def _sharing_noise(images: dict[int, Details]) -> list[Link]:
    _, encodings, greys = zip(*images.values(), strict=True)
    pairs = np.array(list(images))[shared_noise(np.array(greys), encodings)]
    return list(map(tuple, pairs.tolist()))
