"""Chooses the images whose labels would teach most.

Each pick is the image that brings a label nearest to the most images, where an image counts
more the less sure its suggestion is. Without labels, that gives a typical image of each cluster.
A pick covers its neighbours, so no two picks are alike, and a lone oddity is never worth one.
"""

import numpy as np

from scenepipe.models.calibration import Floats

FOCUS = 4  # The least sure image counts e ** FOCUS times as much as the surest.


def most_telling(pool: Floats, sureness: Floats | None, covered: Floats, count: int) -> list[int]:
    """Rows of `pool`. `covered` are the images that have had their turn."""
    weights = np.ones(len(pool), np.float32)
    if sureness is not None:
        ranks = sureness.argsort(kind="stable").argsort() / len(pool)
        weights = np.exp(-FOCUS * ranks, dtype=np.float32)
    # [i, j] is how much nearer a label would be to image j if image i had one.
    gains = pool @ pool.T - (pool @ covered.T).max(axis=1, initial=-1)
    picks: list[int] = []
    for _ in range(min(count, len(pool))):
        worth = np.maximum(gains, 0, out=gains) @ weights
        worth[picks] = -1
        picks.append(int(worth.argmax()))
        gains -= gains[picks[-1]].copy()
    return picks
