"""Out-of-distribution (OOD) detection: how far an embedding lies from the training images'.

The distance is Mahalanobis's, under a Gaussian whose covariance keeps its main directions and one
variance for all the others (probabilistic PCA). It reads no labels, so its size is the same for any
task and any number of classes.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from scenepipe.core.records import ImageRecord, Labels
from scenepipe.data.dataset import Dataset, Indices

DIRECTIONS, IMAGES_PER_DIRECTION = 64, 4
PRIOR_IMAGES = 5  # A feature that hardly varied in training must not explode where it does.
LENGTH_QUANTILE, TINY = 0.9, 1e-6
FOLDS = 4
FLAGGED_SHARE = 0.042  # Far enough under 5% that a test set seldom shows more by chance.
MARGIN_GROUPS = 3  # The threshold is a third higher for nine groups, and 1% for 300.
MEDIAN_TOLERANCE = 0.5  # For one group: over twice the relative standard error of a median.
MAX_WIDENING = 1.4
REFIT_MARGIN = 1.1  # A network that has learnt from validation gets a threshold 6% too low.


class Distance(nn.Module):
    """From [N, width] embeddings to [N, 1] distances."""

    mean: Tensor
    deviation: Tensor
    directions: Tensor

    def __init__(self, embeddings: Tensor) -> None:
        super().__init__()
        self.longest = max(embeddings.norm(dim=1).quantile(LENGTH_QUANTILE).item(), TINY)
        scaled = self._scaled(embeddings)
        count, mean = len(scaled), scaled.mean(0)
        centred = scaled.sub_(mean)
        variance = centred.square().mean(0)
        variance = variance.lerp(variance.mean(), PRIOR_IMAGES / (count + PRIOR_IMAGES))
        deviation = variance.sqrt().clamp(min=TINY)
        # Steady features get more than their equal share, since OOD images show most in them.
        deviation *= (deviation / deviation.mean()).sqrt()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)
        self.register_buffer("directions", _main_directions(centred.div_(deviation)))

    def _scaled(self, embeddings: Tensor) -> Tensor:
        """To unit length, unless unusually long: a blank image is faint, and would pass."""
        return embeddings / _squared_lengths(embeddings).sqrt().clamp(TINY, self.longest)

    def forward(self, embeddings: Tensor) -> Tensor:
        values = (self._scaled(embeddings) - self.mean) / self.deviation
        along = values @ self.directions
        unexplained = _squared_lengths(values) - _squared_lengths(along)
        return (unexplained.relu() / len(self.mean)).sqrt()


def _squared_lengths(rows: Tensor) -> Tensor:
    return (rows * rows).sum(1, keepdim=True)  # OpenCV 4 has no tensors of one dimension.


def _main_directions(values: Tensor) -> Tensor:
    """[width, directions], each as long as the share of a step along it that is discounted."""
    count, width = values.shape
    rank = max(1, min(DIRECTIONS, count // IMAGES_PER_DIRECTION, width // 2))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        _, sizes, directions = torch.svd_lowrank(values, q=rank)
    main = sizes.square()
    other = (values.square().sum() - main.sum()) / max(1, width - rank)
    return directions * (1 - other / main.clamp(min=1e-12)).clamp(0, 1).sqrt()


class Detector(nn.Module):
    def __init__(self, distance: Distance, threshold: float) -> None:
        super().__init__()
        self.distance, self.threshold = distance, threshold

    def forward(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The distances and the flags, as [N, 1]."""
        distances = self.distance(embeddings)
        return distances, distances > self.threshold


def stratified_sample(images: Sequence[ImageRecord], count: int) -> Indices:
    """From each class in turn, since a class that is hardly in the sample would look strange.

    Splits are in the order of their content hashes, so each class's first images are random.
    """
    seen: Counter[Labels] = Counter()
    turns = []
    for image in images:
        seen[image.labels] += 1
        turns.append(seen[image.labels])
    return np.sort(np.argsort(turns, kind="stable")[:count])


def fit_detector(
    train_embeddings: Tensor, train: Dataset, validation_embeddings: Tensor, validation: Dataset
) -> Detector:
    description, distance = train.description, Distance(train_embeddings)
    held_out, groups = distance(validation_embeddings), len(np.unique(validation.groups))
    train_groups = np.unique(train.groups, return_inverse=True)[1]
    # A trained network has seen the training images, so no fold can hold them out.
    if description.frozen and train_groups.max() > 0:
        out_of_fold = _out_of_fold_distances(train_embeddings, train_groups % FOLDS)
        # Folds add many images, but validation lying further off points to undeclared groups.
        if held_out.median() <= (1 + MEDIAN_TOLERANCE / math.sqrt(groups)) * out_of_fold.median():
            held_out = torch.cat([held_out, out_of_fold])
            groups += int(train_groups.max()) + 1
    # Where images of this kind end. The fewer groups that show it, the wider the margin.
    edge = (1 + MARGIN_GROUPS / groups) * held_out.quantile(1 - FLAGGED_SHARE).item()
    if description.learns_everything and not description.frozen:
        edge *= REFIT_MARGIN
    # Images of other kinds begin about as far off as the origin. Where the training images are
    # much alike that leaves a gap, half of which goes to new cameras and scanners.
    origin = distance(torch.zeros_like(train_embeddings[:1])).item()
    halfway = math.sqrt(edge * origin)
    return Detector(distance, round(min(max(edge, halfway), MAX_WIDENING * edge), 5))


def _out_of_fold_distances(embeddings: Tensor, folds: Indices) -> Tensor:
    parts = [torch.from_numpy(folds == fold) for fold in np.unique(folds)]
    return torch.cat([Distance(embeddings[~part])(embeddings[part]) for part in parts])
