"""Proposes, for each image, the few others whose middle looks most like one of its views."""

import numpy as np
from numpy.typing import NDArray

from scenepipe.core.parallel import parallel_map
from scenepipe.data.duplicates.likeness import Floats, Indices
from scenepipe.data.duplicates.views import (
    FLIPS,
    VIEWS,
    WAVES,
    Matrices,
    flipped,
    nearly_standard,
    signatures,
    standard_flips,
)

LEAF_SIZE = 400
HALF = 0.62  # More than half: what lies near a cut goes to both of its sides.
BATCH = 4096
PARTNERS = 2
MIN_SCORE = 0.84
# `version`, after FLIPS[flip], may show VIEWS[view] of `original` after FLIPS[view_flip].
PROPOSAL = np.dtype(
    [
        *[(name, np.int32) for name in ("original", "version")],
        *[(name, np.uint8) for name in ("view", "view_flip", "flip")],
        ("score", np.float32),
    ]
)
Proposals = NDArray[np.void]


class Index:
    """A tree of the images' middles. Level n cuts each node at the median of wave n."""

    def __init__(self, greys: Floats, views: int) -> None:
        """The first `views` of VIEWS are searched for."""
        self._greys, self._views = greys, views
        middles = signatures(greys, views=1)
        turned = np.stack([flipped(middles, flip) for flip in range(len(FLIPS))], axis=1)
        turned = turned.reshape(-1, len(WAVES))
        kept = np.flatnonzero(nearly_standard(turned))
        self._waves = turned[kept]
        self._images, self._flips = np.divmod(kept, len(FLIPS))

        self._cuts: list[Floats] = []
        nodes = np.arange(len(kept))[None]
        while (size := nodes.shape[1]) > LEAF_SIZE:
            values = self._waves[nodes, len(self._cuts)]
            nodes = np.take_along_axis(nodes, np.argsort(values, axis=1, kind="stable"), axis=1)
            self._cuts.append(np.median(values, axis=1))
            half = round(HALF * size)
            nodes = np.stack([nodes[:, :half], nodes[:, -half:]], axis=1).reshape(-1, half)
        self._leaves = nodes

    def __len__(self) -> int:
        return len(self._greys)

    def proposals(self, seekers: Indices, families: Indices) -> Proposals:
        """Likely versions of `seekers` outside their own families, the best first."""
        batches = np.array_split(seekers, 1 + len(seekers) // BATCH)
        nearest = parallel_map(lambda batch: self._nearest(batch, families), batches)
        found = np.concatenate(list(nearest))
        found = found[np.argsort(-found["score"], kind="stable")]
        return found[(ranks(found["original"]) < PARTNERS) | (ranks(found["version"]) < PARTNERS)]

    def _nearest(self, seekers: Indices, families: Indices) -> Proposals:
        """The nearest middle for each view, and of those the best for each pair of images."""
        waves = signatures(self._greys[seekers], self._views)
        found = np.zeros(len(waves), PROPOSAL)
        found["original"] = np.repeat(seekers, self._views)
        found["view"] = np.tile(np.arange(self._views), len(seekers))
        found["view_flip"] = flips = standard_flips(waves)
        for flip in range(1, len(FLIPS)):
            rows = np.flatnonzero(flips == flip)
            waves[rows] = flipped(waves[rows], flip)

        entries, found["score"] = self._search(waves, families[found["original"]], families)
        found["version"], found["flip"] = self._images[entries], self._flips[entries]
        found = found[found["score"] > MIN_SCORE]
        found = found[np.argsort(-found["score"], kind="stable")]
        pairs = found["original"].astype(np.int64) * len(families) + found["version"]
        return found[np.unique(pairs, return_index=True)[1]]

    def _search(self, waves: Floats, own: Indices, families: Indices) -> tuple[Indices, Floats]:
        leaves = np.zeros(len(waves), np.int64)
        for level, cuts in enumerate(self._cuts):
            leaves = 2 * leaves + (waves[:, level] > cuts[leaves])
        order = np.argsort(leaves)
        entry_families = families[self._images]
        entries, scores = np.zeros(len(waves), np.int64), np.zeros(len(waves), np.float32)
        for rows in np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1):
            members = self._leaves[leaves[rows[0]]]
            similarity = waves[rows] @ self._waves[members].T
            best = similarity.argmax(axis=1)
            # Few views are nearest to their own family, so only those are searched again.
            again = np.flatnonzero(entry_families[members[best]] == own[rows])
            similarity[again] *= entry_families[members] != own[rows[again], None]
            best[again] = similarity[again].argmax(axis=1)
            entries[rows], scores[rows] = members[best], similarity[np.arange(len(rows)), best]
        return entries, scores


def guesses(proposals: Proposals) -> Matrices:
    """The view of each original that its proposed version shows."""
    undone = FLIPS[proposals["flip"]].transpose(0, 2, 1)
    return VIEWS[proposals["view"]] @ FLIPS[proposals["view_flip"]] @ undone


def ranks(keys: Indices) -> Indices:
    """How many earlier items have the same key."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
