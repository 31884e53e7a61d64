"""What the stages record about images. `paths.py` says which file holds each record."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NewType

Labels = NewType("Labels", tuple[str, ...])
NO_LABELS = Labels(())


def one_label(name: str) -> Labels:
    return Labels((name,))


def in_words(labels: Labels) -> str:
    return ", ".join(labels)


class TaskName(StrEnum):
    SINGLE = "single"  # Each image has one label.
    MULTI = "multi"  # An image has any number of labels, or none.


class SplitName(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"
    UNLABELLED = "unlabelled"
    EXCLUDED = "excluded"


class Cause(StrEnum):
    """Why an image is excluded, or would be if a supplied test set did not stay whole."""

    COPY_OF_HELD_OUT = "copy_of_held_out"
    VERSION_OF_HELD_OUT = "version_of_held_out"
    GROUP_OF_HELD_OUT = "group_of_held_out"
    SPARE_COPY = "spare_copy"
    CONFLICTING_LABELS = "conflicting_labels"
    CORRECTION = "correction"


class DataKind(StrEnum):
    SAMPLE = "drawn sample"
    REAL = "real"


@dataclass(frozen=True, slots=True)
class File:
    """A file of data.source, and the content that it had when it was listed."""

    file_path: str
    sha256: str


@dataclass(frozen=True, slots=True)
class ImageRecord(File):
    labels: Labels = NO_LABELS
    supplied_split: SplitName = SplitName.TRAIN
    group: str = ""
    copy_id: str = ""  # Shared by duplicates: renamed, re-encoded or resized.
    family: str = ""  # Shared by duplicates and near-duplicates, such as mirror images.
    levels: tuple[float, ...] = ()  # The lowest and highest value, at a high bit depth.
    bands: tuple[int, ...] = ()  # The first bands that are not blank, if it is a TIFF of bands.

    @property
    def class_name(self) -> str:
        """The labels as people read them."""
        return in_words(self.labels)


def class_list(images: Iterable[ImageRecord]) -> list[str]:
    """The one order of classes, for the model, the tables and the figures."""
    return sorted({name for image in images for name in image.labels}, key=natural_order)


@dataclass(frozen=True, slots=True)
class Assignment(ImageRecord):
    """An image, with its corrected labels, and the split that it went to."""

    split: SplitName = SplitName.TRAIN
    causes: tuple[Cause, ...] = ()
    reason: str = ""  # The causes in words, for people alone.
    corrected_in: SplitName | None = None
    testable: bool = True  # False for a label that the model may have chosen or suggested.


@dataclass(frozen=True, slots=True)
class Stored(ImageRecord):
    """An image in a split's file of inputs."""

    bytes: int = 0


@dataclass(frozen=True, slots=True)
class Skipped:
    file_path: str
    reason: str


@dataclass(frozen=True)
class Summary:
    sample: bool
    skipped: int
    notices: list[str]


@dataclass(frozen=True)
class Labelling:
    """Apart from the summary, so that a new notice reruns no later stage."""

    task: TaskName


@dataclass(frozen=True, slots=True)
class Folded(File):
    """An image, and the fold that held it out."""

    fold: int


@dataclass(frozen=True, slots=True)
class Epoch:
    epoch: int
    train_loss: float
    train_accuracy: float
    train_pictures: int
    validation_loss: float
    validation_accuracy: float
    validation_balanced_accuracy: float
    validation_pictures: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Scored(File):
    """The model's answer for a labelled image."""

    labels: Labels
    answer: Labels
    confidence: float
    unit: int | None = None  # The number of its group. Release 0.1.0 recorded none.
    unfamiliar: bool = False

    @property
    def actual(self) -> str:
        return in_words(self.labels)

    @property
    def predicted(self) -> str:
        return in_words(self.answer)

    @property
    def right(self) -> bool:
        return set(self.labels) == set(self.answer)


@dataclass(frozen=True, slots=True)
class Answer:
    """The model's answer for an unlabelled image."""

    file_path: str
    answer: Labels
    confidence: float
    unfamiliar: bool = False

    @property
    def predicted(self) -> str:
        return in_words(self.answer)


@dataclass(frozen=True, slots=True)
class ClassScore:
    class_name: str
    accuracy: float
    precision: float
    recall: float
    f1: float
    support: int
    confidence: float | None = None  # The mean, over the images whose answer is this class.
    specificity: float | None = None
    roc_auc: float | None = None
    average_precision: float | None = None
    threshold: float | None = None  # The probability from which the model names this class.


@dataclass(frozen=True, slots=True)
class CurvePoint:
    """One threshold on a class's ROC and precision-recall curves."""

    class_name: str
    threshold: float
    false_positive_rate: float
    recall: float
    precision: float


@dataclass(frozen=True, slots=True)
class LabelError(File):
    """One of a label's worst misses or false alarms."""

    class_name: str
    missed: bool
    probability: float


@dataclass(frozen=True, slots=True)
class ConfusionCell:
    actual: str
    predicted: str
    count: int


@dataclass(frozen=True, slots=True)
class Suspect:
    """An image whose out-of-fold answer differs from its labels."""

    file_path: str
    labels: Labels
    answer: Labels
    score: float
    sha256: str = ""
    suspect: bool = True  # Its labels are more likely wrong than right.

    @property
    def given(self) -> str:
        return in_words(self.labels)

    @property
    def suggested(self) -> str:
        return in_words(self.answer)


@dataclass(frozen=True)
class AuditSummary:
    notice: str  # Why the audit could not tell, for some labels or for all. Empty if it could.


def natural_order(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A key that puts `2` before `10`. Names that tie, such as `1` and `001`, go by their text."""
    parts = re.split(r"([0-9]+)", name)  # Text at even positions, and digits at odd ones.
    return [_number(part) if position % 2 else part for position, part in enumerate(parts)], name


def _number(digits: str) -> tuple[int, str]:
    significant = digits.lstrip("0")
    return len(significant), significant
