"""How much a score, or a difference between two, owes to the luck of the test set.

Each function takes a value for every image, and the number of its group. Images of one group tend
to be right or wrong together, which lowers the effective sample size. Where every group is one
image, the results are Wilson's interval, Agresti and Min's, and McNemar's exact test.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

CHANCE = 0.05  # That an interval misses the truth.
# A set with few mistakes cannot show whether mistakes come together. This many assumed ones,
# which do, keep the interval wide until real ones outweigh them.
PRIOR_ERRORS = 2
# In folds, each image helps to fit the models that score the others, so two images' results
# are tied both ways. Where there is nothing to learn, that can double the variance.
FOLD_VARIANCE = 2


class Estimate(NamedTuple):
    """A score between 0 and 1 that is no plain share of the images, such as an AUC."""

    value: float
    influence: NDArray[np.float64]  # How far each image moves it, to first order.
    cases: float  # It is at least as steady as a share of this many independent images.


class Mean:
    """Of the classes' estimates. It keeps only sums, since there may be thousands."""

    def __init__(self, images: int) -> None:
        self.count = 0
        self._total, self._rarity, self._influence = 0.0, 0.0, np.zeros(images)

    def add(self, estimate: Estimate) -> None:
        self.count += 1
        self._total += estimate.value
        self._rarity += 1 / estimate.cases
        self._influence += estimate.influence

    def estimate(self) -> Estimate:
        cases = min(self.count**2 / self._rarity, len(self._influence))
        return Estimate(self._total / self.count, self._influence / self.count, cases)


def accuracy_interval(
    right: ArrayLike, groups: ArrayLike, chance: float = CHANCE, in_folds: bool = False
) -> tuple[float, float]:
    """Wilson's interval, which stays sensible at 100% and on small sets."""
    values = np.asarray(right, np.float64)
    return _wilson(float(values.mean()), _effective_size(values, groups, in_folds, chance), chance)


def estimate_interval(
    estimate: Estimate, groups: ArrayLike, in_folds: bool = False
) -> tuple[float, float]:
    """Wilson's interval for the share that would vary as much. An AUC's variance is DeLong's."""
    value, influence, cases = estimate
    deviations = influence * cases  # On the scale of right and wrong answers.
    as_share, seen = value * (1 - value) * cases, float(deviations @ deviations)
    size = cases * (as_share + PRIOR_ERRORS) / (seen + PRIOR_ERRORS)
    independent = _effective_size(deviations, groups, in_folds) / len(deviations)
    return _wilson(value, size * independent, CHANCE)


def _wilson(share: float, size: float, chance: float) -> tuple[float, float]:
    z = NormalDist().inv_cdf(1 - chance / 2)
    centre = (share * size + z**2 / 2) / (size + z**2)
    margin = z * math.sqrt(max(share * (1 - share), 0) * size + z**2 / 4) / (size + z**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def paired_interval(
    gains: ArrayLike, groups: ArrayLike, in_folds: bool = False
) -> tuple[float, float]:
    """Agresti and Min's interval for the gain in accuracy: Wald's, with 0.5 in each cell.

    An image's gain is 1 if the second model fixed it, -1 if it broke it, and otherwise 0.
    A multi-label image's may lie in between.
    """
    values = np.asarray(gains, np.float64)
    size = _effective_size(values, groups, in_folds)
    gain, changed = size * float(values.mean()), size * float((values**2).mean()) + 1
    margin = NormalDist().inv_cdf(1 - CHANCE / 2) * math.sqrt(changed - gain**2 / (size + 2))
    return max(-1.0, (gain - margin) / (size + 2)), min(1.0, (gain + margin) / (size + 2))


def paired_p(gains: ArrayLike, groups: ArrayLike, in_folds: bool = False) -> float:
    """The exact two-sided chance of so large a gain, if each group's could as well be a loss."""
    nets = _group_sums(np.asarray(gains, np.float64), groups).astype(np.int64)
    smaller_side = min(nets[nets > 0].sum(), -nets[nets < 0].sum())
    # chances[n] is the chance that the groups which fall on one side add up to n.
    chances = np.zeros(smaller_side + 1)
    chances[0] = 1
    for size in np.abs(nets[nets != 0]):
        chances /= 2
        chances[size:] += chances[:-size]
    tail = min(0.5, float(chances.sum()))
    if in_folds and tail:  # As many standard errors from no gain as the wider spread makes it.
        tail = NormalDist().cdf(NormalDist().inv_cdf(tail) / math.sqrt(FOLD_VARIANCE))
    return 2 * tail


def holm(ps: list[float]) -> list[float]:
    """Raises the p-values of several tests, so that any false finding is as rare as with one."""
    order = np.argsort(ps)
    raised = np.maximum.accumulate(np.take(ps, order) * np.arange(len(ps), 0, -1))
    return raised.clip(max=1)[order.argsort()].tolist()


def _group_sums(values: NDArray[np.float64], groups: ArrayLike) -> NDArray[np.float64]:
    positions = np.unique(groups, return_inverse=True)[1]
    return np.bincount(positions, values).astype(np.float64)


def _effective_size(
    values: NDArray[np.float64], groups: ArrayLike, in_folds: bool, chance: float = CHANCE
) -> float:
    """How many independent images would tell as much, after Korn and Graubard."""
    total, sizes = len(values), _group_sums(np.ones_like(values), groups)
    discount = FOLD_VARIANCE if in_folds else 1
    if len(sizes) in (1, total):
        return len(sizes) / discount
    from scipy.special import stdtrit  # Only a set with groups waits for it.

    # The spread is itself a guess when groups are few, which Student's t allows for.
    equal_groups = total**2 / (sizes**2).sum()  # As many of one size would weigh the same.
    many, few = stdtrit([total - 1, max(equal_groups - 1, 1)], 1 - chance / 2)
    size = total / _design_effect(values - values.mean(), groups, sizes) * (many / few) ** 2
    return float(max(size, equal_groups)) / discount  # At worst, a group counts as one image.


def _design_effect(
    deviations: NDArray[np.float64], groups: ArrayLike, sizes: NDArray[np.float64]
) -> float:
    """The variance of the mean, over what it would be with independent images."""
    total = len(deviations)
    usual_size = (sizes**2).sum() / total  # Of the group that an image is in.
    squared_sums, summed_squares = (
        _group_sums(deviations, groups) ** 2,
        _group_sums(deviations**2, groups),
    )
    # A large group pulls the mean towards itself, which hides part of its own deviation.
    seen = (squared_sums / (1 - sizes / total)).sum()
    # The large groups may have been lucky: the correlation within all groups says what to expect.
    correlation = ((squared_sums - summed_squares) / np.maximum(sizes - 1, 1)).sum()
    independent = summed_squares.sum()
    expected = independent + (usual_size - 1) * correlation
    variance = max(seen, expected, independent)
    return (variance + PRIOR_ERRORS * usual_size) / (independent + PRIOR_ERRORS)
