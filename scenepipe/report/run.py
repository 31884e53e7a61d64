"""Everything that the stages before the report recorded about one run."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from scenepipe.core import paths
from scenepipe.core.files import read_json
from scenepipe.core.frames import frame
from scenepipe.core.params import load_params
from scenepipe.core.records import (
    Answer,
    Assignment,
    Epoch,
    File,
    Skipped,
    SplitName,
    Summary,
    Suspect,
)
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.inference.card import Card
from scenepipe.report.results import Results
from scenepipe.report.scored_split import ScoredSplit
from scenepipe.report.tasks import RESULTS


@dataclass
class Run:
    root: Path
    summary: Summary
    card: Card
    split: list[Assignment]
    split_params: SplitParams
    history: list[Epoch]
    scored: dict[str, ScoredSplit]  # Without the sets that are empty.
    suspects: list[Suspect]
    skipped: list[Skipped]
    unlabelled: list[Answer]
    files: dict[str, File]  # Every image, by its path.

    @classmethod
    def load(cls, root: Path) -> Self:
        metrics, split = read_json(root / paths.METRICS), paths.SPLIT.read(root)
        images = [*paths.ANNOTATIONS[SplitName.UNLABELLED].read(root), *split]
        return cls(
            root=root,
            summary=paths.SUMMARY.read(root),
            card=Card.from_json(read_json(root / paths.CARD)),
            split=split,
            split_params=load_params(root, "split", SplitParams),
            history=paths.HISTORY.read(root),
            scored={
                name: ScoredSplit(name, metrics[name], rows)
                for name, table in paths.SCORED.items()
                if (rows := table.read(root))
            },
            suspects=paths.SUSPECTS.read(root),
            skipped=paths.SKIPPED.read(root),
            unlabelled=paths.PREDICTIONS.read(root),
            files={image.file_path: image for image in images},
        )

    def load_results(self) -> Results:
        names = [name for name in (paths.CROSS_VALIDATION, SplitName.TEST) if name in self.scored]
        return RESULTS[self.card.task](
            self.card,
            [self.scored[name] for name in names or [SplitName.VALIDATION]],
            paths.PER_CLASS.read(self.root),
            paths.CURVES.read(self.root),
            paths.LABEL_ERRORS.read(self.root),
            self.sizes[SplitName.TRAIN],
        )

    @property
    def for_choices(self) -> ScoredSplit:
        """The most images on which a threshold can be chosen without spoiling the test set."""
        return self.scored.get(paths.CROSS_VALIDATION) or self.scored[SplitName.VALIDATION]

    @cached_property
    def totals(self) -> Counter[SplitName]:
        """The images in each set."""
        return Counter(row.split for row in self.split)

    @cached_property
    def _labelled(self) -> pd.DataFrame:
        """A row for each label of each image, under the image's place in the split."""
        return frame(self.split, "split", "labels", "sha256").explode("labels").dropna()

    @cached_property
    def sizes(self) -> dict[SplitName, Counter[str]]:
        """The images of each class in each set."""
        rows = self._labelled
        return {
            name: Counter(rows.labels[rows.split == name].value_counts().to_dict())
            for name in SplitName
        }

    @cached_property
    def smallest_first(self) -> list[tuple[str, int]]:
        """Each class, with its number of training images."""
        train = self.sizes[SplitName.TRAIN]
        return [(name, train[name]) for name in sorted(self.card.classes, key=train.__getitem__)]

    def examples(self, count: int) -> list[Assignment]:
        """Training images, taken from each class in turn."""
        train = self._labelled[self._labelled.split == SplitName.TRAIN].sort_values("sha256")
        position = {name: index for index, name in enumerate(self.card.classes)}
        turns = train.assign(
            turn=train.groupby("labels").cumcount(), position=train.labels.map(position)
        )
        places = turns.sort_values(["turn", "position"]).index.unique()
        return [self.split[place] for place in places[:count]]
