"""Lists the images in NEW that lie far from every image in GOOD. Arguments: MODEL GOOD NEW.

A frozen model's embeddings are the backbone's own, so one trained on any images will do.
"""

import sys
from pathlib import Path

import numpy as np

from scenepipe import Classifier

model = Classifier(sys.argv[1])


def embed(paths):
    vectors = model.embed(paths)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


good = embed(sorted(Path(sys.argv[2]).glob("[!.]*")))
similarity = good @ good.T
np.fill_diagonal(similarity, -1)  # An image is not its own neighbour.
threshold = np.quantile(1 - similarity.max(axis=1), 0.95)  # 5% of good parts lie past it.

new = sorted(Path(sys.argv[3]).glob("[!.]*"))
distances = 1 - (embed(new) @ good.T).max(axis=1)
for path, distance in zip(new, distances, strict=True):
    if distance > threshold:
        print(f"{path}: {distance:.3f}")
