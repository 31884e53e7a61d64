"""The split stage: assigns images to train, validation and test, with no leak between them."""

from collections import Counter
from collections.abc import Set
from dataclasses import fields, replace
from operator import attrgetter
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import write_bytes
from scenepipe.core.groups import anonymous_path, grouped
from scenepipe.core.params import load_params
from scenepipe.core.records import Assignment, Cause, ImageRecord, SplitName, TaskName, class_list
from scenepipe.data.corrections.decisions import Corrections, Decision, is_unlabelled
from scenepipe.data.corrections.file import all_images, read_corrections
from scenepipe.data.splits.added_labels import split_added_labels
from scenepipe.data.splits.exclusions import (
    HELD_OUT,
    as_leaks,
    excluded_on_request,
    held_out_part,
    without_conflicts,
    without_held_out_duplicates,
)
from scenepipe.data.splits.notices import (
    MULTI_LABEL_HINT,
    classes_in,
    listed,
    share_notices,
    small_class_notices,
    split_notices,
)
from scenepipe.data.splits.stratified import (
    Rows,
    Shares,
    SplitParams,
    assigned,
    rank,
    stratified_group_split,
)

IMAGE_FIELDS = [field.name for field in fields(ImageRecord)]
FROZEN_TEST = Path("test_set.txt")  # A sha256 in each line. Paths could name patients.
BY_PATH = attrgetter("file_path")
LABEL_MORE = "`scenepipe review` lets you label images by looking at them."
ONE_CLASS_ADVICE = (
    f"A classifier needs at least two, such as a folder of each. {LABEL_MORE}\n"
    "If you have only good examples and want to find the odd ones, that is anomaly detection: "
    'see the recipe for `embed()` under "Anomaly detection" on the manual\'s Customise page.'
)


def split(root: Path) -> None:
    params = load_params(root, "split", SplitParams)
    images, task = all_images(root), paths.LABELLING.read(root).task
    corrections = read_corrections(root, images, task)
    frozen = _frozen_hashes(root)
    rows = split_images(images, params, corrections, task, frozen)
    paths.SPLIT.write(root, rows)

    sizes = Counter(row.split for row in rows)
    names = (name for name in SplitName if name != SplitName.UNLABELLED)
    print("Split: " + ", ".join(f"{sizes[name]:,} {name}" for name in names) + ".")
    if corrected := sum(row.corrected_in is not None for row in rows):
        print(f"Applied {corrected:,} corrections from corrections.csv.")
    if frozen:
        gone = len(frozen - {row.sha256 for row in rows})
        lost = f" Of its images, {gone:,} are no longer in the labelled data." if gone else ""
        print(f"The test set is frozen by {FROZEN_TEST}.{lost}")
    test = [row for row in rows if row.split == SplitName.TEST]
    notices = split_notices(rows) + share_notices(rows, params) + small_class_notices(rows, test)
    for notice in notices:
        print(notice)


def freeze_test_set(root: Path) -> int:
    """Lists the last split's test images, which later splits then keep to. Gives their number."""
    if _frozen_hashes(root):
        raise ScenepipeError(f"The test set is already frozen. To undo that, empty {FROZEN_TEST}.")
    rows = paths.SPLIT.read(root)
    if any(row.supplied_split == SplitName.TEST for row in rows):
        raise ScenepipeError("The data supplies its own test set, so no new image can join it.")
    test = {row.sha256 for row in rows if row.split == SplitName.TEST}
    if not test:
        raise ScenepipeError("There is no test set to freeze. Raise split.test.")
    # With those that corrections have excluded, which still count beside the score.
    excluded = (row for row in rows if row.split == SplitName.EXCLUDED)
    hashes = test | {row.sha256 for row in excluded if row.corrected_in == SplitName.TEST}
    write_bytes(root / FROZEN_TEST, "".join(f"{sha256}\n" for sha256 in sorted(hashes)).encode())
    return len(test)


def _frozen_hashes(root: Path) -> set[str]:
    path = root / FROZEN_TEST
    return set(path.read_text("utf-8-sig", "replace").split()) if path.exists() else set()


def split_images(
    images: list[ImageRecord],
    params: SplitParams,
    corrections: Corrections,
    task: TaskName = TaskName.SINGLE,
    frozen: Set[str] = frozenset(),
) -> Rows:
    """A row for each labelled image, and for each that corrections label or exclude.

    `frozen` has the hashes of a frozen test set.
    """
    supplied = _with_frozen_test(list(map(_as_supplied, sorted(images, key=BY_PATH))), frozen)
    labelled = [row for row in supplied if not is_unlabelled(row)]
    unlabelled = list(filter(is_unlabelled, supplied))
    shares, multi_label = params.shares(labelled), task == TaskName.MULTI
    if frozen:
        shares.pop(SplitName.TEST, None)

    # A frozen image that only corrections label must keep its group out of training too.
    frozen_added = [row for row in unlabelled if row.split == SplitName.TEST]
    rows = _split_source(labelled + frozen_added, shares, params.seed, multi_label)
    rows = sorted((row for row in rows if not is_unlabelled(row)), key=BY_PATH)
    added = split_added_labels(unlabelled, corrections, rows, shares, params.seed, multi_label)
    # Corrections come after the split, so that fixing a training label leaves the test set alone.
    rows = [_corrected(row, corrections.get(row.file_path)) for row in rows]
    rows = without_conflicts(sorted(rows + added, key=BY_PATH))
    rows = _with_new_classes_in_training(rows, set(class_list(labelled)), params.seed)
    rows = without_held_out_duplicates(rows)
    _check_classes(rows, unlabelled, multi_label)
    _check_splits(rows, needs_test=SplitName.TEST in shares and not added)
    return rows


def _as_supplied(image: ImageRecord) -> Assignment:
    values = {name: getattr(image, name) for name in IMAGE_FIELDS}
    return Assignment(**values, split=image.supplied_split)


def _with_frozen_test(rows: Rows, frozen: Set[str]) -> Rows:
    """Frozen images count as a supplied test set. Of identical files, only the first does."""
    firsts: dict[str, Assignment] = {}
    for row in sorted((row for row in rows if row.sha256 in frozen), key=is_unlabelled):
        supplied = SplitName.UNLABELLED if is_unlabelled(row) else SplitName.TEST
        firsts.setdefault(row.sha256, replace(row, split=SplitName.TEST, supplied_split=supplied))
    if frozen and not firsts:
        raise ScenepipeError(
            f"The data has none of the test images that {FROZEN_TEST} lists. Empty that file to "
            "draw a new test set."
        )
    by_path = {row.file_path: row for row in firsts.values()}
    return [by_path.get(row.file_path, row) for row in rows]


def _split_source(rows: Rows, shares: Shares, seed: int, multi_label: bool) -> Rows:
    done: Rows = []
    free: list[Rows] = []
    for members in grouped(rows):
        if kept := held_out_part(members):
            done += kept + as_leaks([row for row in members if row.split != kept[0].split], kept)
        else:
            free.append(members)
    return done + assigned(stratified_group_split(free, shares, seed, multi_label))


def _corrected(row: Assignment, decision: Decision | None) -> Assignment:
    if not decision or decision.labels == row.labels:
        return row
    row = replace(row, corrected_in=row.split)
    if decision.labels is None:
        return excluded_on_request(row)
    return replace(row, labels=decision.labels)


def _with_new_classes_in_training(rows: Rows, supplied: set[str], seed: int) -> Rows:
    """A class that corrections add may first appear on held-out images. One of those trains."""
    untrained = classes_in(rows, *HELD_OUT) - classes_in(rows, SplitName.TRAIN) - supplied
    if not untrained:
        return rows
    held_out = ([row for row in members if row.split in HELD_OUT] for members in grouped(rows))
    movable = [group for group in held_out if group and group[0].supplied_split not in HELD_OUT]
    movable.sort(key=lambda group: (group[0].split == SplitName.TEST, rank(group, seed)))
    moved = set()
    for members in movable:
        if brought := untrained.intersection(class_list(members)):
            moved.update(members)
            untrained -= brought
    return [replace(row, split=SplitName.TRAIN) if row in moved else row for row in rows]


def _check_classes(rows: Rows, unlabelled: Rows, multi_label: bool) -> None:
    trained = classes_in(rows, SplitName.TRAIN)
    lost = classes_in(rows, *HELD_OUT) - trained
    if not lost and len(trained) >= 2:
        return
    lost = lost or classes_in(rows, SplitName.EXCLUDED) - trained
    excluded = [row for row in rows if row.split == SplitName.EXCLUDED and lost & set(row.labels)]
    if len(trained) < 2 and not excluded:
        raise ScenepipeError(f"{_too_few_classes(trained, unlabelled)} {ONE_CLASS_ADVICE}")
    advice = "Add images that no other split or class has, or check corrections.csv."
    if not multi_label and any(Cause.CONFLICTING_LABELS in row.causes for row in excluded):
        advice += f" {MULTI_LABEL_HINT}"
    raise ScenepipeError(
        f"No training image is left for {listed(lost)}. {advice}\n  "
        + some((f"{anonymous_path(row)}: {row.reason}" for row in excluded), 3, "\n  ")
    )


def _too_few_classes(trained: set[str], unlabelled: Rows) -> str:
    if trained:
        return f"The training images have only one class, {listed(trained)}."
    folders = {row.file_path.rpartition("/")[0] for row in unlabelled}
    if len(folders) != 1:
        return "The images have no labels, so there are no classes."
    place = f"the folder {listed(folders)}" if folders != {""} else "one folder"
    return f"All {len(unlabelled):,} images lie in {place}, so they have only one class, or none."


def _check_splits(rows: Rows, needs_test: bool) -> None:
    """Labels that the model chose give no test set, and are still worth training on."""
    for name in HELD_OUT if needs_test else (SplitName.VALIDATION,):
        if not any(row.split == name for row in rows):
            raise ScenepipeError(
                f"There are too few labelled images for a {name} set. A class needs at least "
                f"three different images, from three groups if there are groups. {LABEL_MORE}"
            )
