"""Counts what annotation found and skipped, in words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.frames import frame
from scenepipe.core.paths import SKIPPED
from scenepipe.core.records import ImageRecord, Skipped, SplitName, TaskName, class_list
from scenepipe.data.inspection import Inspected
from scenepipe.data.labels.layout import Layout


@dataclass
class Survey:
    """What a source holds, before anything is concluded from it."""

    images: list[Inspected]
    skipped: list[Skipped]
    lost_share: float  # Of the files in class and unlabelled folders, those that are skipped.
    layout: Layout


def _causes(skipped: list[Skipped]) -> str:
    """The commonest reasons, without the details that follow a colon."""
    counts = frame(skipped, "reason").reason.str.partition(":")[0].value_counts()
    return some((f"{count:,} {reason}" for reason, count in counts.items()), 5, "; ")


def check_skipped(found: Survey, max_skipped: float) -> None:
    if found.lost_share > max_skipped:
        raise ScenepipeError(
            f"{found.lost_share:.1%} of the files cannot be used ({_causes(found.skipped)}), which "
            f"is past data.max_skipped ({max_skipped:g}). {SKIPPED.path} lists them. "
            "Repair or remove them, or raise the limit."
        )


def label_notices(images: list[ImageRecord], task: TaskName) -> Iterator[str]:
    counts = [len(each.labels) for each in images if each.supplied_split != SplitName.UNLABELLED]
    if task == TaskName.MULTI and counts:
        yield (
            f"An image can have several labels (the task is {task}): of {len(counts):,} labelled "
            f"images, {sum(count > 1 for count in counts):,} have several and "
            f"{counts.count(0):,} have none."
        )
    spellings = defaultdict(list)
    for name in class_list(images):
        spellings[name.casefold()].append(name)
    # Single letters are often classes in both cases.
    alike = [" and ".join(names) for key, names in spellings.items() if names[1:] and key[1:]]
    if alike:
        yield f"These differ only in letter case, and count as different classes: {some(alike, 3)}."


def describe(images: list[ImageRecord], found: Survey) -> Iterator[str]:
    sizes = frame(images, "supplied_split").supplied_split.value_counts()
    yield f"Images: {', '.join(f'{sizes[name]:,} {name}' for name in SplitName if name in sizes)}."
    if classes := class_list(images):
        yield f"{len(classes):,} {'class' if len(classes) == 1 else 'classes'}: {some(classes)}."
    if skipped := found.skipped:
        yield f"Skipped {len(skipped):,} files ({_causes(skipped)}); see {SKIPPED.path}."
