"""Scores a finished model on any labelled images, less those that it has learnt from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scenepipe.core.errors import PictureError, ScenepipeError, some
from scenepipe.core.parallel import progress, two_step_map
from scenepipe.core.records import ImageRecord, Labels, Skipped, SplitName, class_list
from scenepipe.data.external import list_labelled
from scenepipe.data.params import Reading
from scenepipe.evaluation.scores import Evaluation, score_split
from scenepipe.evaluation.training_project import TrainingProject, as_in_run, find_training_project
from scenepipe.images.decoding import Pixels
from scenepipe.images.source import Source, open_source
from scenepipe.inference.card import Card
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.session import Outcome
from scenepipe.models.task import task_of

READING_PARAMS = ("labels", "label_column", "group_column")


@dataclass
class LeftOut:
    """What is not scored, in figures for programs and in `notices` for people."""

    seen_in_training: int | None = None  # None where it could not be checked.
    unknown_classes: dict[str, int] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def score_external(
    classifier: Classifier, model: Path, data: Path, asked: Mapping[str, str], whole: bool
) -> tuple[Evaluation, LeftOut, Source]:
    """`asked` has the READING_PARAMS that the user gave. `whole` scores more than a test set."""
    if not data.exists():
        raise ScenepipeError(f"{data} does not exist. Give a folder or a zip of labelled images.")
    card, left_out = classifier.description, LeftOut()
    home = find_training_project(model, card)
    params = home.params_for(data) if home else None
    source = open_source(data.absolute(), params.zip_encoding if params else "utf-8")
    usual = {name: getattr(params, name) for name in READING_PARAMS} if params else {}
    options: dict[str, Any] = {**usual, **asked}
    found = list_labelled(source, Reading(task=card.task, classes=classifier.classes, **options))
    left_out.notices += found.notices
    listed = found.images + (home.labelled_by_corrections(source) if home and params else [])

    images = listed if whole else _test_set(listed, left_out)
    if home:
        images = _unseen(images, listed, source, home, left_out)
    else:
        left_out.notices.append(
            "Could not check for training images, which would raise the scores. That needs the "
            "project that trained this model, with the same split."
        )
    images = _of_known_classes(images, card, left_out) if images else []
    answers = list(_answered(classifier, source, images, left_out))
    if not answers:
        raise ScenepipeError(" ".join([f"{data} has no image left to score.", *left_out.notices]))
    return score_split(card, answers), left_out, source


def _test_set(images: list[ImageRecord], left_out: LeftOut) -> list[ImageRecord]:
    """The rest of a source that has a test set is there for training, and may have been used."""
    test = [image for image in images if image.supplied_split == SplitName.TEST]
    if 0 < len(test) < len(images):
        left_out.notices.append(
            f"Only the data's test set is scored: {len(test):,} of its {len(images):,} labelled "
            "images. --all scores the others too."
        )
    return test or images


def _unseen(
    images: list[ImageRecord],
    listed: list[ImageRecord],
    source: Source,
    home: TrainingProject,
    left_out: LeftOut,
) -> list[ImageRecord]:
    # Of the images that are not to be scored, only those are counted that need no search.
    chosen, known = {p.file_path for p in images}, {row.sha256 for row in home.split}
    checked = [p for p in listed if p.file_path in chosen or p.sha256 in known]
    try:
        seen = home.seen(source, checked)
        left_out.seen_in_training = len(seen)
        left_out.notices.append(
            f"Left out {len(seen):,} images that the model was trained on, or copies of them."
            if seen
            else "None of these is a training image, or a copy of one."
        )
    except ScenepipeError as error:
        trained = {row.sha256 for row in home.trained}
        seen = {image.file_path for image in checked if image.sha256 in trained}
        left_out.notices.append(
            f"Left out {len(seen):,} training images, but could not check for copies: {error}"
        )
    images = [image for image in images if image.file_path not in seen]
    rows = home.rows_of(images)
    if excluded := {path for path, row in rows.items() if row.split == SplitName.EXCLUDED}:
        left_out.notices.append(f"Left out {len(excluded):,} images that the split excludes.")
    if corrected := sum(bool(rows[path].corrected_in) for path in rows.keys() - excluded):
        left_out.notices.append(f"corrections.csv changes the labels of {corrected:,} images.")
    return [
        as_in_run(image, rows[image.file_path]) if image.file_path in rows else image
        for image in images
        if image.file_path not in excluded
    ]


def _of_known_classes(
    images: list[ImageRecord], card: Card, left_out: LeftOut
) -> list[ImageRecord]:
    """Classes are joined by name. Capitals matter only where they tell two classes apart."""
    alike = Counter(name.casefold() for name in card.classes)
    folded = {name.casefold(): name for name in card.classes if alike[name.casefold()] == 1}
    names, exact = class_list(images), set(card.classes)
    joined = {name: name if name in exact else folded.get(name.casefold()) for name in names}
    if names and not any(joined.values()):
        raise ScenepipeError(
            f"The model has none of the data's classes ({some(names)}). Name them as it does: "
            f"{some(card.classes)}."
        )
    exclusive = task_of(card).exclusive
    unknown = Counter(name for image in images for name in image.labels if not joined[name])
    if unknown:
        left_out.unknown_classes = dict(unknown.most_common())
        counted = some(f"{name} ({count:,})" for name, count in unknown.most_common())
        effect = "Their images, which it cannot get right," if exclusive else "Those labels"
        left_out.notices.append(f"The model lacks these classes: {counted}. {effect} are left out.")
    if absent := [name for name in card.classes if name not in joined.values()]:
        left_out.notices.append(f"No scored image has these classes: {some(absent)}.")
    renamed = (
        replace(p, labels=Labels(tuple(filter(None, map(joined.get, p.labels))))) for p in images
    )
    return [image for image in renamed if image.labels or not exclusive]


def _answered(
    classifier: Classifier, source: Source, images: Sequence[ImageRecord], left_out: LeftOut
) -> Iterator[tuple[ImageRecord, Outcome]]:
    def prepare(image: ImageRecord) -> Pixels | PictureError:
        try:
            return classifier.pixels(source.read(image.file_path))
        except PictureError as error:
            return error

    def finish(pixels: Pixels | PictureError) -> Outcome | PictureError:
        return pixels if isinstance(pixels, PictureError) else classifier.outcome(pixels)

    images = sorted(images, key=lambda image: image.file_path)
    with progress("Scoring", len(images), leave=False, delay=1) as bar:
        for image, result in zip(images, two_step_map(prepare, finish, images), strict=True):
            bar.update()
            if isinstance(result, PictureError):
                left_out.skipped.append(Skipped(image.file_path, str(result)))
            else:
                yield image, result
    if skipped := [f"{row.file_path} ({row.reason})" for row in left_out.skipped]:
        left_out.notices.append(f"Skipped {len(skipped):,} unreadable files: {some(skipped, 3)}.")
