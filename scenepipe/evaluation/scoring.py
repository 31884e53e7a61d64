"""Runs the trained part of the model, as it ships, over a set's stored inputs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from safetensors.numpy import load

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import read_json
from scenepipe.core.parallel import parallel_map, progress
from scenepipe.core.records import File, Folded, ImageRecord, SplitName, Stored
from scenepipe.data.dataset import Dataset, batches_of
from scenepipe.inference.card import Card
from scenepipe.inference.session import Outcome, Session

F = TypeVar("F", bound=File)


def trained_model(root: Path) -> tuple[Session, Card]:
    return Session((root / paths.TRAINED).read_bytes()), Card.from_json(
        read_json(root / paths.CARD)
    )


def validation_outcomes(root: Path) -> list[tuple[Stored, Outcome]]:
    """The validation answers that train recorded before the model learnt from those images."""
    return _stored_outcomes(
        paths.INPUT_LISTS[SplitName.VALIDATION].read(root), root / paths.HELD_OUT
    )


def fold_outcomes(root: Path, split: Sequence[ImageRecord]) -> list[tuple[Folded, Outcome]]:
    """Empty without folds, and for someone who runs stages alone and skips cross_validate."""
    folded = paths.FOLDS.read(root) if (root / paths.FOLDS.path).exists() else []
    listed = {(row.file_path, row.sha256) for row in split}
    if not all((row.file_path, row.sha256) in listed for row in folded):
        raise ScenepipeError(
            f"{paths.FOLDS.path.as_posix()} is of other images than the split. Run `dvc repro`."
        )
    return _stored_outcomes(folded, root / paths.FOLD_ANSWERS) if folded else []


def _stored_outcomes(files: Sequence[F], path: Path) -> list[tuple[F, Outcome]]:
    stored = load(path.read_bytes())
    arrays = [stored[name] for name in Outcome._fields if name in stored]
    answers = zip(files, map(Outcome, *arrays), strict=True)
    return sorted(answers, key=lambda answer: answer[0].file_path)


def outcomes(session: Session, data: Dataset, label: str) -> Iterator[tuple[ImageRecord, Outcome]]:
    """Each image with the model's answer, in the order of their paths."""
    order = sorted(range(len(data)), key=lambda index: data.images[index].file_path)
    batches = batches_of(np.array(order, np.int64), 256 if data.frozen else 8)
    results = parallel_map(lambda batch: session.outcomes(data.take(batch)), batches)
    with progress(label, len(data), delay=1) as bar:
        for batch, answers in zip(batches, results, strict=True):
            yield from zip((data.images[index] for index in batch), answers, strict=True)
            bar.update(len(batch))
