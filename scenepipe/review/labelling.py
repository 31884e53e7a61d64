"""The views for labelling. An image of the reserve is handed out only by drawing it."""

import numpy as np

from scenepipe.data.dataset import Indices
from scenepipe.review.chooser import most_telling
from scenepipe.review.screens import Group
from scenepipe.review.standing import Standing

CHOSEN, DRAWN = 10, 2  # On a screen of `teaching`.
# A sample this large stands for all images, and the least sure of the rest join it.
POOL, DOUBTFUL, MAX_COVERED = 2000, 500, 4000
MAX_SCORES = 5_000_000  # With many classes, suggestions come from a part of the images at a time.
SIMILAR = 480


def teaching(standing: Standing, seen: list[int]) -> list[Group]:
    """The images that would teach most, and a few that are drawn at random."""
    chosen = _chosen(standing, seen)
    random = np.setdiff1d(_reserve(standing), seen)[: DRAWN + CHOSEN - len(chosen)]
    return [Group("", chosen + random.tolist())]


def _chosen(standing: Standing, seen: list[int]) -> list[int]:
    rows = np.setdiff1d(_scored(standing), seen)
    if not len(rows):  # Without features there is nothing to choose by.
        others = np.flatnonzero(standing.open & ~standing.undrawn)
        return np.setdiff1d(others, seen)[:CHOSEN].tolist()
    pool, sureness = np.arange(min(POOL, len(rows))), None
    if standing.learners:
        _, sureness = standing.learners[0].guess(standing.vectors[rows])
        pool = np.union1d(pool, sureness.argsort()[:DOUBTFUL])
        sureness = sureness[pool]
    passed = [*seen, *np.flatnonzero(standing.excluded), *standing.teaching]
    covered = [row for row in passed if not standing.library.reserved[row]][:MAX_COVERED]
    vectors = standing.vectors
    picks = most_telling(vectors[rows[pool]], sureness, vectors[covered], CHOSEN)
    return rows[pool[picks]].tolist()


def drawn(standing: Standing) -> list[Group]:
    return [Group("", _reserve(standing))]


def suggested(standing: Standing) -> list[Group]:
    """For each class, the images that it is suggested for, surest first."""
    if not standing.learners:
        return []
    rows = _scored(standing)
    answers, sureness = standing.learners[1].guess(standing.vectors[rows])
    order = np.argsort(-sureness)
    rows, answers = rows[order], answers[order]
    return [Group(name, rows[its]) for name, its in zip(standing.taught, answers.T, strict=True)]


def unlabelled(standing: Standing) -> list[Group]:
    return [Group("", np.flatnonzero(standing.open & ~standing.undrawn))]


def labelled(standing: Standing) -> list[Group]:
    return [Group(name, rows) for name, rows in standing.members.items()]


def decided(standing: Standing) -> list[Group]:
    newest_first = list(reversed(standing.decisions))
    excluded = [row for row in newest_first if standing.excluded[row]]
    return [Group("All", newest_first), Group("Excluded", excluded)]


def similar(standing: Standing, row: int) -> list[Group]:
    """The image, and then its neighbours. Those of a blind one must not show its class."""
    if not standing.known[row]:
        return []
    allowed = standing.suggestible if standing.blind[row] else ~standing.blind & standing.known
    nearest = np.argsort(-(standing.vectors @ standing.vectors[row]))
    return [Group("", [row, *nearest[allowed[nearest] & (nearest != row)][:SIMILAR].tolist()])]


def _scored(standing: Standing) -> Indices:
    return np.flatnonzero(standing.suggestible)[: MAX_SCORES // max(1, len(standing.taught))]


def _reserve(standing: Standing) -> Indices:
    """In the order of their hashes, on which no model has any influence."""
    return np.flatnonzero(standing.undrawn)


VIEWS = {view.__name__: view for view in (suggested, drawn, unlabelled, labelled, decided)}
