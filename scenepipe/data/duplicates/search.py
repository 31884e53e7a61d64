"""The neighbour search. It proposes a few partners for each image, in about n log n time."""

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.groups import Link
from scenepipe.core.parallel import parallel_map
from scenepipe.data.duplicates.similarity import Floats, Indices, could_look_alike
from scenepipe.data.duplicates.views import (
    FLIPS,
    FREQUENCIES,
    VIEWS,
    Matrices,
    flipped,
    nearly_standard,
    signatures,
    standard_flips,
)

LEAF_SIZE = 400
HALF = 0.62  # More than half: what lies near a cut goes to both of its sides.
BATCH = 4096
LOOKALIKE_PARTNERS, VIEW_PARTNERS = 4, 2
MAX_DISTANCE = 8.0  # Root mean square, in grey levels, between the fingerprints of lookalikes.
MIN_SCORE = 0.84  # Of a view's signature with that of a middle.
# `derived`, after FLIPS[flip], may show VIEWS[view] of `original` after FLIPS[view_flip].
PROPOSAL = np.dtype(
    [
        *[(name, np.int32) for name in ("original", "derived")],
        *[(name, np.uint8) for name in ("view", "view_flip", "flip")],
        ("score", np.float32),
    ]
)
Proposals = NDArray[np.void]


class SpillTree:
    """A k-d tree whose halves overlap. Level n cuts each node at the median of its nth keys."""

    def __init__(self, keys: Floats, points: Floats) -> None:
        self._points = points
        self._cuts: list[Floats] = []
        nodes = np.arange(len(keys))[None]
        while (size := nodes.shape[1]) > LEAF_SIZE:
            values = keys[nodes, len(self._cuts)]
            nodes = np.take_along_axis(nodes, np.argsort(values, axis=1, kind="stable"), axis=1)
            self._cuts.append(np.median(values, axis=1))
            half = round(HALF * size)
            nodes = np.stack([nodes[:, :half], nodes[:, -half:]], axis=1).reshape(-1, half)
        self._leaves = nodes

    def nearest(
        self, keys: Floats, queries: Floats, own: Indices, clusters: Indices, count: int = 1
    ) -> tuple[Indices, Floats]:
        """[count, queries]: the points with the largest inner products, and those products.

        `clusters` has an entry for each point, and no query finds a point of its `own`.
        """
        leaves = np.zeros(len(keys), np.int64)
        for level, cuts in enumerate(self._cuts):
            leaves = 2 * leaves + (keys[:, level] > cuts[leaves])
        order = np.argsort(leaves)
        found = np.zeros((count, len(keys)), np.int64)
        scores = np.zeros(found.shape, np.float32)
        for rows in np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1):
            members, each = self._leaves[leaves[rows[0]]], np.arange(len(rows))
            products = queries[rows] @ self._points[members].T
            for rank in range(count):
                best = products.argmax(axis=1)
                # Most queries are nearest to another cluster, so only the rest are masked.
                again = np.flatnonzero(clusters[members[best]] == own[rows])
                is_own = clusters[members] == own[rows[again], None]
                products[again] = np.where(is_own, -np.inf, products[again])
                best[again] = products[again].argmax(axis=1)
                found[rank, rows], scores[rank, rows] = members[best], products[each, best]
                products[each, best] = -np.inf
        return found, scores


def lookalike_pairs(greys: Floats, clusters: Indices) -> list[Link]:
    """Fingerprints of different clusters that could show one scene: a few for each."""
    flat = (greys - greys.mean(axis=0)).reshape(len(greys), -1)
    # The keys are broad patterns without a mean, which re-encoding hardly moves.
    patterns = np.random.default_rng(0).standard_normal((32, 4, 4), np.float32)
    patterns -= patterns.mean(axis=(1, 2), keepdims=True)
    block = np.ones((len(greys[0]) // 4,) * 2, np.float32)
    keys = flat @ np.kron(patterns, block).reshape(len(patterns), -1).T
    # With one more coordinate, the largest inner product is the smallest distance.
    squares = np.vecdot(flat, flat)
    tree = SpillTree(keys, np.column_stack([2 * flat, -squares]))
    queries = np.column_stack([flat, np.ones_like(squares)])
    found, scores = tree.nearest(keys, queries, clusters, clusters, LOOKALIKE_PARTNERS)

    close = squares - scores < MAX_DISTANCE**2 * flat.shape[1]
    pairs = np.unique(np.sort([close.nonzero()[1], found[close]], axis=0).T, axis=0)
    return [
        (first, second)
        for batch in np.array_split(pairs, 1 + len(pairs) // BATCH)
        for first, second in batch[could_look_alike(*greys[batch.T])].tolist()
    ]


class ViewIndex:
    """Finds the images whose middle looks most like a turned or cropped view of another."""

    def __init__(self, greys: Floats, views: int) -> None:
        """The first `views` of VIEWS are searched for."""
        self._greys, self._views = greys, views
        centres = signatures(greys, views=1)
        turned = np.stack([flipped(centres, flip) for flip in range(len(FLIPS))], axis=1)
        turned = turned.reshape(-1, len(FREQUENCIES))
        kept = np.flatnonzero(nearly_standard(turned))
        self._images, self._flips = np.divmod(kept, len(FLIPS))
        self._tree = SpillTree(turned[kept], turned[kept])

    def __len__(self) -> int:
        return len(self._greys)

    def proposals(self, queries: Indices, clusters: Indices) -> Proposals:
        """Likely near-duplicates of `queries` outside their own clusters, the best first."""
        batches = np.array_split(queries, 1 + len(queries) // BATCH)
        nearest = parallel_map(lambda batch: self._nearest(batch, clusters), batches)
        found = np.concatenate(list(nearest))
        found = found[np.argsort(-found["score"], kind="stable")]
        return found[np.minimum(ranks(found["original"]), ranks(found["derived"])) < VIEW_PARTNERS]

    def _nearest(self, queries: Indices, clusters: Indices) -> Proposals:
        """The nearest middle for each view, and of those the best for each pair of images."""
        vectors = signatures(self._greys[queries], self._views)
        found = np.zeros(len(vectors), PROPOSAL)
        found["original"] = np.repeat(queries, self._views)
        found["view"] = np.tile(np.arange(self._views), len(queries))
        found["view_flip"] = flips = standard_flips(vectors)
        for flip in range(1, len(FLIPS)):
            rows = np.flatnonzero(flips == flip)
            vectors[rows] = flipped(vectors[rows], flip)

        own = clusters[found["original"]]
        [entries], [found["score"]] = self._tree.nearest(
            vectors, vectors, own, clusters[self._images]
        )
        found["derived"], found["flip"] = self._images[entries], self._flips[entries]
        found = found[found["score"] > MIN_SCORE]
        found = found[np.argsort(-found["score"], kind="stable")]
        pairs = found["original"].astype(np.int64) * len(clusters) + found["derived"]
        return found[np.unique(pairs, return_index=True)[1]]


def proposed_views(proposals: Proposals) -> Matrices:
    """The view of each original that the derived image may show."""
    undone = FLIPS[proposals["flip"]].transpose(0, 2, 1)
    return VIEWS[proposals["view"]] @ FLIPS[proposals["view_flip"]] @ undone


def ranks(keys: Indices) -> Indices:
    """How many earlier items have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
