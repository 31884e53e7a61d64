"""How much an accuracy, or a difference between two, owes to the luck of the test set."""

import math

Z95 = 1.959964


def accuracy_interval(right: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sensible at 100% and on small sets."""
    centre = (right + Z95**2 / 2) / (total + Z95**2)
    margin = Z95 * math.sqrt(right * (total - right) / total + Z95**2 / 4) / (total + Z95**2)
    return max(0.0, centre - margin), min(1.0, centre + margin)


def paired_interval(fixed: int, broken: int, total: int) -> tuple[float, float]:
    """Agresti and Min's 95% interval for the gain in accuracy: Wald's, with 0.5 in each cell."""
    changed, gain, size = fixed + broken + 1, fixed - broken, total + 2
    margin = Z95 * math.sqrt(changed - gain**2 / size)
    return max(-1.0, (gain - margin) / size), min(1.0, (gain + margin) / size)


def mcnemar_p(fixed: int, broken: int) -> float:
    """The exact two-sided chance of so uneven a split if neither model is better."""
    changed, tail, ways = fixed + broken, 0, 1
    for count in range(min(fixed, broken) + 1):
        tail += ways
        ways = ways * (changed - count) // (count + 1)
    return min(1.0, 2 * tail / 2**changed)
