"""Places images in a small space, in which the product of two rows is their likeness."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from scenepipe.models.calibration import Floats

DIMENSIONS = 256  # 100,000 images then take 100 MB, whatever the backbone.
VARIANCE_FLOOR = 0.1  # Of the mean variance: a unit that was dead so far must not explode.


@dataclass(frozen=True)
class Projection:
    """Standardises features, and keeps their principal components."""

    mean: Floats
    axes: Floats

    @classmethod
    def of(cls, sample: Floats) -> "Projection":
        mean, variance = sample.mean(axis=0), sample.var(axis=0)
        deviation = np.sqrt(variance + VARIANCE_FLOOR * variance.mean() + 1e-12)
        standard = (sample - mean) / deviation
        # By images, not by features, of which there may be tens of thousands.
        _, mixes = eigh(standard @ standard.T)
        axes = _unit(mixes[:, ::-1][:, : min(DIMENSIONS, *sample.shape)].T @ standard)
        return cls(mean, (axes / deviation).T)

    def __call__(self, features: Floats) -> Floats:
        return _unit((features - self.mean) @ self.axes)


class Space:
    """A row for each image. One thread fills them in while others read the known ones."""

    def __init__(self, images: int) -> None:
        self.vectors: Floats = np.zeros((images, DIMENSIONS), np.float32)
        self.known = np.zeros(images, bool)
        self.size = 0
        self._projection: Projection | None = None

    def add(self, rows: list[int], features: Floats) -> None:
        """The first features that are added fix the axes."""
        self._projection = self._projection or Projection.of(features)
        vectors = self._projection(features)
        self.vectors[rows, : vectors.shape[1]] = vectors
        self.known[rows] = True
        self.size += len(rows)


def _unit(rows: Floats) -> Floats:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
