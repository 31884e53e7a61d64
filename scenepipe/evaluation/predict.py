"""The predict stage, which runs the trained graph over a split's stored inputs."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scenepipe.core import paths
from scenepipe.core.files import read_json
from scenepipe.core.parallel import parallel_map, progress
from scenepipe.core.records import ImageRecord, SplitName
from scenepipe.core.sheets import write_sheet
from scenepipe.data.dataset import Dataset, batches_of, open_split
from scenepipe.inference.card import Card
from scenepipe.inference.prediction import Columns, Prediction
from scenepipe.inference.session import Outcome, Session


def predict(root: Path) -> None:
    (session, card), data = trained_model(root), open_split(root, SplitName.UNLABELLED)
    columns = Columns(card)
    rows = (
        columns.row(Prediction.of(outcome, card, image.file_path))
        for image, outcome in outcomes(session, data, "Unlabelled")
    )
    write_sheet(root / paths.PREDICTIONS.path, columns.header(), rows)
    print(f"Labelled {len(data):,} images in {paths.PREDICTIONS.path.as_posix()}.")


def trained_model(root: Path) -> tuple[Session, Card]:
    session = Session((root / paths.TRAINED).read_bytes())
    return session, Card.from_json(read_json(root / paths.CARD))


def outcomes(session: Session, data: Dataset, label: str) -> Iterator[tuple[ImageRecord, Outcome]]:
    """Each image with the model's answer, in the order of their paths."""
    order = sorted(range(len(data)), key=lambda index: data.images[index].file_path)
    batches = batches_of(np.array(order, np.int64), 256 if data.frozen else 8)
    results = parallel_map(lambda batch: session.outcomes(data.take(batch)), batches)
    with progress(label, len(data), delay=1) as bar:
        for batch, answers in zip(batches, results, strict=True):
            yield from zip((data.images[index] for index in batch), answers, strict=True)
            bar.update(len(batch))
