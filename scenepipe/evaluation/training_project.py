"""The project that trained a model, which knows the images that cannot test it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.params import load_params
from scenepipe.core.records import Assignment, ImageRecord, SplitName
from scenepipe.data.params import DataParams
from scenepipe.images.params import project_bands, project_source
from scenepipe.images.source import Source
from scenepipe.inference.card import Card, digest_of

LEARNT = (SplitName.TRAIN, SplitName.VALIDATION)  # The model that ships is fitted to both.


@dataclass(frozen=True)
class TrainingProject:
    root: Path
    split: list[Assignment]

    @property
    def trained(self) -> list[Assignment]:
        return [row for row in self.split if row.split in LEARNT]

    def params_for(self, data: Path) -> DataParams | None:
        """How the project reads `data`, if that is its source."""
        params = load_params(self.root, "data", DataParams)
        return params if (self.root / params.source).resolve() == data.resolve() else None

    def labelled_by_corrections(self, source: Source) -> list[ImageRecord]:
        """The images that the project's source itself gives no label."""
        there = set(source.files)
        rows = (row for row in self.split if row.supplied_split == SplitName.UNLABELLED)
        return [row for row in rows if row.file_path in there]

    def rows_of(self, images: Sequence[ImageRecord]) -> dict[str, Assignment]:
        """The split's row for each image that is a file of the source, or of a copy of it."""
        by_content = defaultdict(list)
        for row in sorted(self.split, key=lambda row: -len(row.file_path)):  # The closest last.
            by_content[row.sha256].append(row)
        return {
            image.file_path: row
            for image in images
            for row in by_content.get(image.sha256, ())
            if f"/{row.file_path}".endswith(f"/{image.file_path}")
        }

    def seen(self, source: Source, images: Sequence[ImageRecord]) -> set[str]:
        """The paths of those that the model learnt from, and of their copies and versions."""
        from scenepipe.data.duplicates.seen import seen_in_training  # It loads OpenCV.

        return seen_in_training(
            source,
            images,
            home=project_source(self.root),
            trained=self.trained,
            known=self.split,
            cache=project_cache(self.root),
            bands=project_bands(self.root),
        )


def as_in_run(image: ImageRecord, row: Assignment) -> ImageRecord:
    """With what the run knew: its correction, its group, and its copies and versions."""
    labels = row.labels if row.corrected_in else image.labels
    group = image.group or row.group
    return replace(image, labels=labels, group=group, copy_id=row.copy_id, family=row.family)


def find_training_project(model: Path, card: Card) -> TrainingProject | None:
    """The project around the model or the working folder, if its split is the model's."""
    for root in _projects_around(model.resolve(), Path.cwd() / model.name):
        with suppress(OSError):  # It may not have run on this machine.
            home = TrainingProject(root, paths.SPLIT.read(root))
            if digest_of(home.trained) == card.trained_on:
                return home
    return None


def _projects_around(*files: Path) -> Iterator[Path]:
    for folder in dict.fromkeys(folder for file in files for folder in file.parents):
        if os.path.exists(folder / paths.PARAMS):
            yield folder
