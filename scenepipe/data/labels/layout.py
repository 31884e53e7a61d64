"""Where each image belongs, whether folders, file names or tables say so."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from scenepipe.core.records import NO_LABELS, Labels, Skipped, SplitName, TaskName

LAYOUTS = """Accepted, as a folder or a zip, also inside a wrapper folder:
  CLASS/image.jpg             one folder for each class
  train/CLASS/image.jpg       with optional val/ and test/ folders of the same form
  a table and the images      CSV, TSV, text or JSON, with a column that names the images
  CLASS_1.jpg                   the class at the start of each name"""
WITHOUT_LABELS = """\
Images without labels go in a folder called unlabelled, unlabeled, predict or seg_pred.
If no image has a label yet, set data.labels to none."""
ACCEPTED = f"{LAYOUTS}\n{WITHOUT_LABELS}"


class Placement(NamedTuple):
    split_name: SplitName
    labels: Labels = NO_LABELS
    group: str = ""

    @property
    def is_labelled(self) -> bool:
        """Also true for an image that is known to show none of the labels."""
        return self.split_name != SplitName.UNLABELLED


UNLABELLED = Placement(SplitName.UNLABELLED)


@dataclass
class Layout:
    placements: dict[str, Placement] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    class_parents: tuple[str, ...] = ()  # The folders whose sub-folders are classes.
    missing: list[Skipped] = field(default_factory=list)  # Named by a table, but not there.
    task: TaskName = TaskName.SINGLE
    copies_share_labels: bool = False  # An image in two class folders has both labels.

    def place(
        self, paths: Iterable[str], split_name: SplitName, labels: Labels = NO_LABELS
    ) -> None:
        self.placements.update(dict.fromkeys(paths, Placement(split_name, labels)))

    def validation_as_test(self) -> bool:
        """Where there is no test set but one for validation, make that the test set."""
        sets = {place.split_name for place in self.placements.values() if place.is_labelled}
        if sets != {SplitName.TRAIN, SplitName.VALIDATION}:
            return False
        for path, place in self.placements.items():
            if place.split_name == SplitName.VALIDATION:
                self.placements[path] = place._replace(split_name=SplitName.TEST)
        return True

    def training_classes(self) -> set[str]:
        places = set(self.placements.values())
        return {
            name for each in places if each.split_name == SplitName.TRAIN for name in each.labels
        }
