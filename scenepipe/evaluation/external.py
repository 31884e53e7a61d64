"""Scores a finished model on an external test set, less the images that it has learnt from."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.errors import PictureError, ScenepipeError, some
from scenepipe.core.groups import anonymous_path, with_group_keys
from scenepipe.core.parallel import progress, two_step_map
from scenepipe.core.params import load_params
from scenepipe.core.records import Assignment, ImageRecord, Labels, Skipped, SplitName, class_list
from scenepipe.data.external import list_labelled
from scenepipe.data.params import DataParams, Reading
from scenepipe.evaluation.scores import Evaluation, score_split
from scenepipe.evaluation.text import baseline_warning
from scenepipe.images.decoding import Pixels
from scenepipe.images.params import project_bands, project_source
from scenepipe.images.source import Source, open_source
from scenepipe.inference.card import Card, digest_of
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.session import Outcome
from scenepipe.models.task import task_of

LEARNT = (SplitName.TRAIN, SplitName.VALIDATION)  # The exported model is fitted to both.


@dataclass
class Notes:
    """What was not scored, in figures for programs and in `notices` for people."""

    seen_in_training: int | None = None  # None where it could not be checked.
    unknown_classes: dict[str, int] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ExternalResult:
    evaluation: Evaluation
    notes: Notes
    source: Source
    images: list[ImageRecord]  # Those scored, with their groups.

    @property
    def notices(self) -> list[str]:
        return self.notes.notices

    @property
    def warning(self) -> str | None:
        return baseline_warning(self.evaluation.scores, self.evaluation.predictions)

    def as_json(self) -> dict[str, Any]:
        return {
            **self.evaluation.scores,
            **asdict(self.notes),
            "warning": self.warning,
            "per_class": [asdict(row) for row in self.evaluation.per_class],
            "confusion": [asdict(cell) for cell in self.evaluation.confusion],
        }


@dataclass(frozen=True)
class TrainingProject:
    """The project that trained a model, which knows the images that cannot test it."""

    root: Path
    split: list[Assignment]

    @property
    def trained(self) -> list[Assignment]:
        return [row for row in self.split if row.split in LEARNT]

    def params_for(self, data: Path) -> DataParams | None:
        """How the project reads `data`, if that is its source."""
        params = load_params(self.root, "data", DataParams)
        return params if (self.root / params.source).resolve() == data.resolve() else None

    def rows_of(self, images: Sequence[ImageRecord]) -> dict[str, Assignment]:
        """The split's row for each image that is a file of the source, or of a copy of it."""
        # `family` takes the whole group's key, which leaves `group` to the data that is scored.
        keyed = zip(self.split, with_group_keys(self.split), strict=True)
        rows = [replace(row, family=key.group) for row, key in keyed]
        by_content = defaultdict(list)
        for row in sorted(rows, key=lambda row: -len(row.file_path)):  # The closest last.
            by_content[row.sha256].append(row)
        return {
            image.file_path: row
            for image in images
            for row in by_content.get(image.sha256, ())
            if f"/{row.file_path}".endswith(f"/{image.file_path}")
        }

    def seen(self, source: Source, images: Sequence[ImageRecord]) -> set[str]:
        """The paths of those that the model learnt from, and of their near-duplicates."""
        from scenepipe.data.duplicates.find import seen_in_training  # It loads OpenCV.

        return seen_in_training(
            source,
            images,
            home=project_source(self.root),
            trained=self.trained,
            known=self.split,
            cache=project_cache(self.root),
            bands=project_bands(self.root),
        )


def score_external(
    classifier: Classifier,
    data: Path,
    model: Path | None = None,
    whole: bool = False,
    **label_options: Any,
) -> ExternalResult:
    """`model` is the classifier's file, near which its training project is looked for.

    `whole` scores more than the data's test set. `label_options` are fields of `Reading`.
    """
    if not data.exists():
        raise ScenepipeError(f"{data} does not exist. Give a folder or a zip of labelled images.")
    card = classifier.description
    project = _training_project(model, card)
    params = project.params_for(data) if project else None
    source = open_source(data.absolute(), params.zip_encoding if params else "utf-8")
    reading = params.reading(project.root) if project and params else Reading()
    reading = replace(reading, task=card.task, classes=classifier.classes, **label_options)
    found = list_labelled(source, reading)
    listed, notes = list(found.images), Notes(notices=list(found.notices))
    if project and params:
        files = set(source.files)
        added = (row for row in project.split if row.supplied_split == SplitName.UNLABELLED)
        listed += [row for row in added if row.file_path in files]

    images = listed if whole else _test_set(listed, notes)
    if project:
        images = _without_training_images(images, listed, source, project, notes)
        images = _with_run_corrections(images, project, notes)
        images = _without_training_groups(images, project, bool(params), notes)
    else:
        notes.notices.append(
            "Could not check for training images, which would raise the scores. That needs the "
            "project that trained this model, with the same split."
        )
    images = _of_known_classes(images, card, notes) if images else []
    answers = list(_predictions(classifier, source, images, notes))
    if not answers:
        raise ScenepipeError(" ".join([f"{data} has no image left to score.", *notes.notices]))
    scored = [image for image, _ in answers]
    return ExternalResult(score_split(card, answers), notes, source, scored)


def _training_project(model: Path | None, card: Card) -> TrainingProject | None:
    """The project around the model or the working folder, if its split is the model's."""
    around_model = model.resolve().parents if model else ()
    for root in dict.fromkeys([*around_model, Path.cwd(), *Path.cwd().parents]):
        if os.path.exists(root / paths.PARAMS):
            with suppress(OSError):  # It may not have run on this machine.
                project = TrainingProject(root, paths.SPLIT.read(root))
                if digest_of(project.trained) == card.trained_on:
                    return project
    return None


def _test_set(images: list[ImageRecord], notes: Notes) -> list[ImageRecord]:
    """The rest of a source that has a test set is there for training, and may have been used."""
    test = [image for image in images if image.supplied_split == SplitName.TEST]
    if 0 < len(test) < len(images):
        notes.notices.append(
            f"Only the data's test set is scored: {len(test):,} of its {len(images):,} labelled "
            "images. --all scores the others too."
        )
    return test or images


def _without_training_images(
    images: list[ImageRecord],
    listed: list[ImageRecord],
    source: Source,
    project: TrainingProject,
    notes: Notes,
) -> list[ImageRecord]:
    # Of the images that are not to be scored, only those are counted that need no search.
    chosen, known = {image.file_path for image in images}, {row.sha256 for row in project.split}
    checked = [image for image in listed if image.file_path in chosen or image.sha256 in known]
    try:
        seen = project.seen(source, checked)
        notes.seen_in_training = len(seen)
        notes.notices.append(
            f"Left out {len(seen):,} images that the model was trained on, or near-duplicates."
            if seen
            else "None of these is a training image, or a near-duplicate of one."
        )
    except ScenepipeError as error:
        trained = {row.sha256 for row in project.trained}
        seen = {image.file_path for image in checked if image.sha256 in trained}
        notes.notices.append(
            f"Left out {len(seen):,} training images, but could not check for near-duplicates: "
            f"{error}"
        )
    return [image for image in images if image.file_path not in seen]


def _with_run_corrections(
    images: list[ImageRecord], project: TrainingProject, notes: Notes
) -> list[ImageRecord]:
    """The run's own files take its exclusions, corrections and groups."""
    rows, kept, corrected = project.rows_of(images), [], 0
    for image in images:
        row = rows.get(image.file_path)
        if not row:
            kept.append(image)
        elif row.split != SplitName.EXCLUDED:
            labels = row.labels if row.corrected_in else image.labels
            known = replace(image, labels=labels, copy_id=row.copy_id, family=row.family)
            kept.append(replace(known, group=image.group or row.group))
            corrected += bool(row.corrected_in)
    if excluded := len(images) - len(kept):
        notes.notices.append(f"Left out {excluded:,} images that the split excludes.")
    if corrected:
        notes.notices.append(f"corrections.csv changes the labels of {corrected:,} images.")
    return kept


def _without_training_groups(
    images: list[ImageRecord], project: TrainingProject, own_source: bool, notes: Notes
) -> list[ImageRecord]:
    """In other data, a group of the same name may be someone else: every hospital has a `p01`."""
    trained = {row.group for row in project.trained} - {""}
    others = [image for image in images if image.group not in trained]
    if count := len(images) - len(others):
        notes.notices.append(
            f"Left out {count:,} images of groups that the model was trained on."
            if own_source
            else f"{count:,} images are in groups that have the name of a training group. If "
            "those are the same groups, the scores are too high."
        )
    return others if own_source else images


def _of_known_classes(images: list[ImageRecord], card: Card, notes: Notes) -> list[ImageRecord]:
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
        notes.unknown_classes = dict(unknown.most_common())
        counted = some(f"{name} ({count:,})" for name, count in unknown.most_common())
        effect = "Their images, which it cannot get right," if exclusive else "Those labels"
        notes.notices.append(f"The model lacks these classes: {counted}. {effect} are left out.")
    if absent := [name for name in card.classes if name not in joined.values()]:
        notes.notices.append(f"No scored image has these classes: {some(absent)}.")
    renamed = (
        replace(p, labels=Labels(tuple(filter(None, map(joined.get, p.labels))))) for p in images
    )
    return [image for image in renamed if image.labels or not exclusive]


def _predictions(
    classifier: Classifier, source: Source, images: Sequence[ImageRecord], notes: Notes
) -> Iterator[tuple[ImageRecord, Outcome]]:
    def prepare(image: ImageRecord) -> Pixels | PictureError:
        try:
            return classifier.pixels(source.read(image.file_path))
        except PictureError as error:
            return error

    def finish(pixels: Pixels | PictureError) -> Outcome | PictureError:
        return pixels if isinstance(pixels, PictureError) else classifier.outcome(pixels)

    images = sorted(images, key=lambda image: image.file_path)
    unreadable = []
    with progress("Scoring", len(images), leave=False, delay=1) as bar:
        for image, result in zip(images, two_step_map(prepare, finish, images), strict=True):
            bar.update()
            if isinstance(result, PictureError):
                notes.skipped.append(Skipped(image.file_path, str(result)))
                unreadable.append(f"{anonymous_path(image)} ({result})")
            else:
                yield image, result
    if unreadable:
        notes.notices.append(
            f"Skipped {len(unreadable):,} unreadable files: {some(unreadable, 3)}."
        )
