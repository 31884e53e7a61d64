"""Assigns images to train, validation and test, so that nothing leaks between them."""

from collections import defaultdict
from collections.abc import Mapping

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.groups import distinct
from scenepipe.core.records import Assignment, Cause, ImageRecord, SplitName, TaskName, class_list
from scenepipe.data.corrections.decisions import Corrections, is_unlabelled
from scenepipe.data.splits.added_labels import place_added
from scenepipe.data.splits.notices import SEVERAL_LABELS, classes_in, listed
from scenepipe.data.splits.params import SplitParams
from scenepipe.data.splits.placing import (
    HELD_OUT,
    Rows,
    as_leaks,
    as_supplied,
    corrected,
    divided,
    excluded,
    held_out_side,
    moved,
    noted,
    rank,
    related,
)

LABEL_MORE = "`scenepipe review` lets you label images by looking at them."


def split_images(
    images: list[ImageRecord],
    params: SplitParams,
    corrections: Corrections,
    task: TaskName = TaskName.SINGLE,
) -> Rows:
    """A row for each labelled image, and for each that corrections label or exclude."""
    images = sorted(images, key=_path)
    labelled = [as_supplied(image) for image in images if not is_unlabelled(image)]
    shares = params.shares(labelled)
    rows = sorted(_cut(labelled, shares, params.seed, task), key=_path)
    # Corrections come after the cut, so that fixing a training label leaves the test set alone.
    unlabelled = list(filter(is_unlabelled, images))
    added = place_added(unlabelled, corrections, rows, shares, params.seed, task)
    rows = [corrected(row, corrections.get(row.file_path)) for row in rows]
    rows = _without_conflicts(sorted(rows + added, key=_path))
    rows = _with_new_classes_in_training(rows, set(class_list(labelled)), params.seed)
    rows = _without_spare_copies(rows)
    _check_classes(rows, task)
    _check_sets(rows, needs_test=SplitName.TEST in shares and not added)
    return rows


def _path(image: ImageRecord) -> str:
    return image.file_path


def _cut(rows: Rows, shares: Mapping[SplitName, float], seed: int, task: TaskName) -> Rows:
    placed: Rows = []
    free: list[Rows] = []
    for members in related(rows):
        if side := held_out_side(members):
            kept = [row for row in members if row.split == side]
            placed += kept + as_leaks([row for row in members if row.split != side], kept)
        else:
            free.append(members)
    return placed + divided(free, shares, seed, task)


def _with_new_classes_in_training(rows: Rows, supplied: set[str], seed: int) -> Rows:
    """A class that corrections add may first appear on held-out images. One of those trains."""
    untrained = classes_in(rows, *HELD_OUT) - classes_in(rows, SplitName.TRAIN) - supplied
    if not untrained:
        return rows
    units = [[row for row in unit if row.split in HELD_OUT] for unit in related(rows)]
    units = [unit for unit in units if unit and unit[0].supplied_split not in HELD_OUT]
    units.sort(key=lambda unit: (unit[0].split == SplitName.TEST, rank(unit, seed)))
    training: Rows = []
    for members in units:
        if brought := untrained.intersection(class_list(members)):
            training += moved(members, SplitName.TRAIN)
            untrained -= brought
    changed = {row.file_path: row for row in training}
    return [changed.get(row.file_path, row) for row in rows]


def _without_conflicts(rows: Rows) -> Rows:
    """Only copies can conflict: a mirrored arrow is rightly another class."""

    def has_a_say(row: Assignment) -> bool:
        """An added label that is kept out as a leak must not cost a test image its place."""
        kept_out = is_unlabelled(row) and row.split == SplitName.EXCLUDED
        return not kept_out and Cause.CORRECTION not in row.causes

    given: dict[str, set[frozenset[str]]] = defaultdict(set)
    for row in filter(has_a_say, rows):
        given[row.copy_id].add(frozenset(row.labels))

    def checked(row: Assignment) -> Assignment:
        if len(given[row.copy_id]) < 2 or not has_a_say(row):
            return row
        names = sorted(" + ".join(sorted(labels)) or "none" for labels in given[row.copy_id])
        mark = noted if row.supplied_split == SplitName.TEST else excluded
        return mark(
            row, Cause.CONFLICTING_LABELS, f"copies have different labels: {', '.join(names)}"
        )

    return [checked(row) for row in rows]


def _without_spare_copies(rows: Rows) -> Rows:
    """An image that was saved 60 times must not make up most of a score."""

    def counts_once(row: Assignment) -> bool:
        held_out = row.split in HELD_OUT
        return held_out and row.supplied_split != SplitName.TEST

    kept = {row.copy_id: row for row in distinct(filter(counts_once, rows))}

    def checked(row: Assignment) -> Assignment:
        if not counts_once(row) or kept[row.copy_id] is row:
            return row
        reason = f"counted once, as the {row.split} image {kept[row.copy_id].file_path}"
        return excluded(row, Cause.SPARE_COPY, reason)

    return [checked(row) for row in rows]


def _check_classes(rows: Rows, task: TaskName) -> None:
    trained = classes_in(rows, SplitName.TRAIN)
    lost = classes_in(rows, *HELD_OUT) - trained
    if not lost and len(trained) >= 2:
        return
    lost = lost or classes_in(rows, SplitName.EXCLUDED) - trained
    if not lost:
        found = f"The only class is {listed(trained)}" if trained else "No image has a label"
        raise ScenepipeError(f"{found}, and a model needs two classes. {LABEL_MORE}")
    examples = [row for row in rows if row.split == SplitName.EXCLUDED and lost & set(row.labels)]
    advice = "Add images that no other set or class has, or check corrections.csv."
    if task == TaskName.SINGLE and any(Cause.CONFLICTING_LABELS in row.causes for row in examples):
        advice += f" {SEVERAL_LABELS}"
    raise ScenepipeError(
        f"No training image is left for {listed(lost)}. {advice}\n  "
        + some((f"{row.file_path}: {row.reason}" for row in examples), 3, "\n  ")
    )


def _check_sets(rows: Rows, needs_test: bool) -> None:
    """Labels that the model chose give no test set, and are still worth training on."""
    for name in HELD_OUT if needs_test else (SplitName.VALIDATION,):
        if not any(row.split == name for row in rows):
            raise ScenepipeError(
                f"There are too few labelled images for a {name} set. A class needs at least "
                "three different images, from three groups if there is a group column. "
                + LABEL_MORE
            )
