"""A linear classifier in closed form, which also tells how it would score each image unseen.

An image's out-of-fold scores are from a fit without its whole group, so duplicates and group mates
cannot vouch for it. The automatic settings, the head and the audit all rest on those scores.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from safetensors.numpy import load, save

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.groups import group_ids, strata
from scenepipe.core.records import ImageRecord
from scenepipe.data.dataset import Dataset, Indices
from scenepipe.models.calibration import Calibration, Floats
from scenepipe.models.task import Targets, Task

SAMPLE_IMAGES, SAMPLE_PER_CLASS = 1000, 20
# These keep a fit under 2 GB, and its time in proportion to the images.
MAX_VALUES, MAX_WIDTH = 160_000_000, 10_000
MAX_WEIGHTS = 8_000_000  # They are stored in the model's file.


@dataclass(frozen=True)
class Ridge:
    out_of_fold: Floats  # Each image's scores from a fit without its group or validation.
    mean: Floats  # These three are of the fit to all the images.
    weights: Floats
    bias: Floats

    def scores(self, features: Floats) -> Floats:
        return (features - self.mean) @ self.weights + self.bias

    def calibrated(self, calibration: Calibration) -> Ridge:
        """The same classifier, with logits for scores."""
        weights = self.weights / calibration.temperatures
        return Ridge(calibration(self.out_of_fold), self.mean, weights, calibration(self.bias))

    def to_bytes(self) -> bytes:
        return save(vars(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> Ridge:
        return cls(**load(data))


def affordable(images: int, width: int, classes: int, on_disk: bool) -> bool:
    """Features on disk can be read block by block, if they are narrow enough."""
    fits_memory = images * width <= MAX_VALUES or (on_disk and width <= MAX_WIDTH)
    return fits_memory and width * classes <= MAX_WEIGHTS


def probe_sample(images: Sequence[ImageRecord]) -> Indices:
    """The first images of the largest classes, without their duplicates or near-duplicates.

    Splits are in the order of their content hashes, so this is a random sample that stays nearly
    the same as the data grows.
    """
    firsts: dict[str, int] = {}
    for index, image in enumerate(images):
        firsts.setdefault(image.family or image.sha256, index)
    classes = {index: strata(images[index]) for index in firsts.values()}
    sizes = Counter(chain.from_iterable(classes.values()))
    largest = {name for name, _ in sizes.most_common(SAMPLE_IMAGES // SAMPLE_PER_CLASS)}
    chosen = [index for index, names in classes.items() if not largest.isdisjoint(names)]
    return np.array(chosen[:SAMPLE_IMAGES], np.int64)


def ridge_of(
    features: Floats, images: Sequence[ImageRecord], widths: list[int], task: Task
) -> Ridge:
    return _solved(features.__getitem__, images, len(images), widths, task)


def fit_ridge(train: Dataset, validation: Dataset, task: Task, cache: Cache | None) -> Ridge:
    data = train.joined(validation)

    def solve() -> Ridge:
        return _solved(data.take, data.images, len(train), data.description.feature_widths, task)

    if cache is None:
        return solve()
    recipe = "ridge", data.identity(), len(train), task, code_version(__name__, "torch")
    return Ridge.from_bytes(cache.fetch_one(recipe, lambda: solve().to_bytes()))


def fit_tuned_ridge(train: Dataset, validation: Dataset, task: Task) -> Ridge:
    """For a backbone that has learnt these labels, whose last layer looks better than it is."""
    data, widths = train.joined(validation), train.description.feature_widths
    return _solved(data.take, data.images, len(train), widths, task, equal_shares=True)


def weighted_ridge(
    features: Floats, sample_weights: Floats, penalty: float
) -> Callable[[Targets], Floats]:
    """A function from these rows' targets to [features + 1, classes] weights, with the bias last.

    The features are taken as they are, and factorised once for any number of calls.
    """
    from scenepipe.models import least_squares

    return least_squares.weighted_solver(features, sample_weights, penalty)


def _solved(
    take: Callable[[Indices], Floats],
    images: Sequence[ImageRecord],
    fitted: int,
    widths: list[int],
    task: Task,
    equal_shares: bool = False,
) -> Ridge:
    from scenepipe.models import least_squares  # A cached fit needs no torch.

    targets, sample = task.targets(images), probe_sample(images[:fitted])
    groups = np.array(group_ids(images[:fitted]), np.int64)
    weighting = least_squares.fit_weighting(take(sample), targets[sample], groups[sample], widths)
    if equal_shares:
        weighting = weighting.evened(1)
    elif not task.exclusive:  # One weighting serves all the labels, and each needs other features.
        weighting = weighting.evened(0.5)
    return Ridge(*least_squares.solve(take, targets, groups, widths, weighting))
