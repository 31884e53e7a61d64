"""Runs the trained part of the model, as it ships, over a set's stored inputs."""

from collections.abc import Iterator

import numpy as np

from scenepipe.features.store import Inputs, batches_of
from scenepipe.files import Row
from scenepipe.model.runtime import Floats, Session
from scenepipe.parallel import parallel_map, progress


def score(session: Session, inputs: Inputs, label: str) -> Iterator[tuple[Row, Floats]]:
    """Each picture with its class probabilities, in the order of their paths."""
    order = sorted(range(len(inputs)), key=lambda index: inputs.rows[index]["file_path"])
    batches = batches_of(np.array(order, np.int64), 256 if inputs.frozen else 8)
    results = parallel_map(lambda batch: session(inputs.take(batch)), batches)
    with progress(label, len(inputs), delay=1) as bar:
        for batch, probabilities in zip(batches, results, strict=True):
            yield from zip((inputs.rows[index] for index in batch), probabilities, strict=True)
            bar.update(len(batch))
