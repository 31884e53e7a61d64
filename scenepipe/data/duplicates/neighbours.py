"""Proposes a few likely copies of each image from the fingerprints, in n log n time."""

from collections.abc import Iterator

import numpy as np

from scenepipe.core.groups import Link
from scenepipe.data.duplicates.likeness import Floats, Indices, could_be_copies

TREES, LEAF_SIZE, PARTNERS = 6, 192, 4
MAX_DISTANCE = 8.0  # Root mean square, in grey levels, between the fingerprints of copies.


def similar_pairs(greys: Floats, clusters: Indices) -> list[Link]:
    """Fingerprints of different clusters that could be copies: at most PARTNERS for each."""
    points = greys.reshape(len(greys), -1)
    random = np.random.default_rng(0)
    found = []
    for _ in range(TREES if len(points) > LEAF_SIZE else 1):
        directions = random.standard_normal((24, points.shape[1]), np.float32)
        directions -= directions.mean(axis=1, keepdims=True)  # Re-encoding shifts brightness.
        leaves = _leaves(np.arange(len(points)), directions @ points.T)
        found += [_nearest_within(leaf, points[leaf], clusters[leaf]) for leaf in leaves]
    first, second, distance = (np.concatenate(column) for column in zip(*found, strict=True))

    _, once = np.unique(first * len(points) + second, return_index=True)
    order = once[np.lexsort((distance[once], first[once]))]
    first, second = first[order], second[order]
    nearest = np.arange(len(first)) - np.searchsorted(first, first) < PARTNERS
    pairs = np.unique(np.sort(np.stack([first, second], axis=1)[nearest], axis=1), axis=0)
    return [
        (first, second)
        for batch in np.array_split(pairs, 1 + len(pairs) // 4096)
        for first, second in batch[could_be_copies(greys[batch[:, 0]], greys[batch[:, 1]])].tolist()
    ]


def _leaves(members: Indices, projections: Floats) -> Iterator[Indices]:
    """Halve the images along one random direction after another. Copies rarely part."""
    if len(members) <= LEAF_SIZE:
        yield members
        return
    for half in np.array_split(members[np.argsort(projections[0, members], kind="stable")], 2):
        yield from _leaves(half, projections[1:])


def _nearest_within(
    members: Indices, points: Floats, clusters: Indices
) -> tuple[Indices, Indices, Floats]:
    points = points - points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    distances = (squares[:, None] + squares - 2 * points @ points.T) / points.shape[1]
    distances[clusters[:, None] == clusters] = np.inf
    rows = np.flatnonzero(distances.min(axis=1) < MAX_DISTANCE**2)
    columns = np.argsort(distances[rows], axis=1, kind="stable")[:, :PARTNERS]
    rows, columns = np.repeat(rows, columns.shape[1]), columns.ravel()
    close = distances[rows, columns] < MAX_DISTANCE**2
    return members[rows[close]], members[columns[close]], distances[rows, columns][close]
