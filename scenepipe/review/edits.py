"""Turns what the user does on the page into changes to corrections.csv."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import NO_LABELS, ImageRecord, Labels
from scenepipe.data.corrections.classes import in_order
from scenepipe.data.corrections.decisions import (
    ORIGINS,
    Changes,
    Decision,
    Mark,
    is_unlabelled,
    with_duplicates,
)
from scenepipe.data.corrections.table import CorrectionTable

Action = Literal["label", "add", "remove", "keep", "exclude", "take back"]
# A test label that is taken back leaves a row, or labelling it anew would hide a correction.
TAKEN_BACK = Mark.RANDOM | Mark.UNLABELLED


@dataclass(frozen=True)
class Verdict:
    image: ImageRecord
    action: Action
    labels: Labels = NO_LABELS
    random: bool = False  # The image was drawn at random, and shown without a suggestion.
    continued: bool = False  # A further label of a multi-label image that was only just labelled.


@dataclass(frozen=True)
class SideEffect:
    """What would become of a duplicate that the user has not selected. None is excluded."""

    image: ImageRecord
    before: Labels | None
    after: Labels | None


def changes_for(verdicts: list[Verdict], table: CorrectionTable) -> dict[str, Decision | None]:
    now = _reached([verdict.image.file_path for verdict in verdicts], table)
    changes: dict[str, Decision | None] = {}
    for verdict in verdicts:
        path = verdict.image.file_path
        if verdict.action == "take back":  # Any row that is left would reach the image again.
            decided = filter(None, map(table.decisions.get, _with_duplicates([path], table)))
            changes |= {decision.file_path: _taken_back(decision) for decision in decided}
        else:
            changes[path] = _decision(verdict, now.get(path), table)
    return changes


def side_effects(selected: set[str], changes: Changes, table: CorrectionTable) -> list[SideEffect]:
    """Duplicates whose label the source gives, or that would lose theirs. Others simply follow."""
    before, after = _reached(changes, table), _reached(changes, table, changes)
    effects = []
    for path in _with_duplicates(changes, table):
        image = table.index.by_path[path]
        old, new = (_labels(image, each.get(path)) for each in (before, after))
        follows = is_unlabelled(image) and not (old and new is None)
        if path not in selected and old != new and not follows:
            effects.append(SideEffect(image, old, new))
    return effects


def sparing(effects: list[SideEffect], table: CorrectionTable) -> dict[str, Decision]:
    """Rows that keep these images, and their duplicates, as they are."""
    paths = _with_duplicates([effect.image.file_path for effect in effects], table)
    now, images = _reached(paths, table), map(table.index.by_path.__getitem__, paths)
    return {
        image.file_path: now.get(image.file_path) or _decision(Verdict(image, "keep"), None, table)
        for image in images
        if image.file_path not in table.decisions
    }


def class_edit(
    name: str, new_name: str | None, table: CorrectionTable
) -> tuple[Changes, list[str]]:
    """Rename, merge or with None remove a class. Also returns the classes that the file adds."""
    if name not in table.classes.names:
        raise ScenepipeError(f"There is no longer a class called {name}.")
    existing = new_name and table.classes.called(new_name)
    new_names = [existing or new_name] if new_name else []
    now = with_duplicates(table.decisions, table.index)
    changes: dict[str, Decision | None] = {}
    for path, image in table.index.by_path.items():
        earlier = now.get(path)
        if name not in (labels := _labels(image, earlier) or ()):
            continue
        after = in_order({*labels} - {name} | {*new_names})
        if earlier and new_names and not existing and name in table.classes.added:
            changes[path] = replace(earlier, labels=after)  # Only the spelling changes.
        elif after or (table.index.multi_label and not is_unlabelled(image)):
            changes[path] = _decision(Verdict(image, "label", after), earlier, table)
        elif name in image.labels:
            changes[path] = _decision(Verdict(image, "exclude"), earlier, table)
        else:
            changes[path] = _taken_back(earlier) if earlier else None
    # A renamed class keeps its place, and so its number key.
    successor = None if existing else new_name
    added = [successor if each == name else each for each in table.classes.added]
    return changes, list(filter(None, [*added, successor]))


def _decision(verdict: Verdict, earlier: Decision | None, table: CorrectionTable) -> Decision:
    image, before = verdict.image, _labels(verdict.image, earlier)
    has_label = not is_unlabelled(image) or _gives_a_label(earlier)
    if verdict.action == "keep" and not has_label:
        return Decision(image.file_path, image.sha256, NO_LABELS, Mark.UNLABELLED | Mark.KEPT)
    held = set(image.labels if before is None else before)
    named = {table.classes.called(name) or name for name in verdict.labels}
    wanted = {"label": named, "add": held | named, "remove": held - named, "keep": held}
    labels = None
    if (names := wanted.get(verdict.action)) is not None:
        if len(names) != 1 and not table.index.multi_label:
            raise ScenepipeError("An image needs exactly one label, unless data.task is multi.")
        labels = image.labels if names == set(image.labels) else in_order(names)
    return Decision(image.file_path, image.sha256, labels, _marks(verdict, labels, earlier))


def _marks(verdict: Verdict, labels: Labels | None, earlier: Decision | None) -> Mark:
    """How an image first got its label never changes, since that decides if it may be a test."""
    if not is_unlabelled(verdict.image):
        return Mark.KEPT if labels == verdict.image.labels else Mark.CHANGED
    if not earlier:
        return Mark.RANDOM if verdict.random else Mark.CHOSEN
    if verdict.continued and earlier.marks in (Mark.RANDOM, Mark.CHOSEN):
        return earlier.marks
    origin = earlier.marks & ORIGINS
    if not origin and not _gives_a_label(earlier):
        return Mark.CHOSEN  # It was seen before, perhaps with a suggestion.
    stays = labels == earlier.labels and not earlier.marks & (Mark.CHANGED | Mark.UNLABELLED)
    return origin | (Mark.KEPT if stays else Mark.CHANGED)


def _taken_back(decision: Decision) -> Decision | None:
    if Mark.RANDOM not in decision.marks:
        return None
    return replace(decision, labels=NO_LABELS, marks=TAKEN_BACK)


def _gives_a_label(decision: Decision | None) -> bool:
    return bool(decision and decision.labels is not None and not decision.leaves_unlabelled)


def _labels(image: ImageRecord, decision: Decision | None) -> Labels | None:
    return decision.labels if decision else image.labels


def _with_duplicates(paths: Iterable[str], table: CorrectionTable) -> list[str]:
    others = (image.file_path for images in table.index.duplicates(paths) for image in images)
    return list(dict.fromkeys([*paths, *others]))


def _reached(
    paths: Iterable[str], table: CorrectionTable, changes: Changes | None = None
) -> dict[str, Decision]:
    """The decisions that hold for these images and their duplicates, after any `changes`."""
    own = {path: table.decisions.get(path) for path in _with_duplicates(paths, table)}
    own |= changes or {}
    return with_duplicates({path: made for path, made in own.items() if made}, table.index)
