"""Saves and undoes the review page's decisions, on top of whatever corrections.csv holds now."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError, printable
from scenepipe.core.records import NO_LABELS, File, ImageRecord, Labels, TaskName
from scenepipe.data.corrections import keeping
from scenepipe.data.corrections.decisions import (
    KEEP,
    ORIGINS,
    Catalogue,
    Decision,
    Edit,
    Mark,
    Wish,
    among_copies,
    is_unlabelled,
)
from scenepipe.data.corrections.edits import Draft
from scenepipe.data.corrections.file import CorrectionFile
from scenepipe.data.corrections.ledger import LedgerError


@dataclass(frozen=True, slots=True)
class Choice:
    file_path: str
    labels: Wish
    random: bool = False  # The image was drawn at random, and shown without a suggestion.


@dataclass(frozen=True)
class Batch:
    """Decisions that were saved together, and what it takes to undo them."""

    made: list[Decision]
    replaced: dict[str, Decision]
    histories: dict[File, list[Decision]]  # In the ledger, before.
    new_classes: list[str]


class Decider:
    """Threads may share one. It reads the file anew only when something else has changed it."""

    def __init__(self, images: list[ImageRecord], task: TaskName) -> None:
        self._catalogue = Catalogue(images, task)
        self._file = CorrectionFile(self._catalogue)
        self._turn = threading.Lock()  # A file lock alone would leave threads polling.
        self._data: bytes | None = None  # The content that the other fields stand for.
        self._problems: list[str] = []
        self._reached: dict[str, Decision] = {}

    def current(self) -> dict[str, Decision]:
        """By each image that a decision reaches, so also by copies."""
        with self._up_to_date():
            return self._reached.copy()

    def classes(self) -> list[str]:
        with self._up_to_date():
            return self._draft.vocabulary.names

    def lookalike(self, name: str) -> str | None:
        with self._up_to_date():
            vocabulary = self._draft.vocabulary
            return None if vocabulary.called(name) else vocabulary.lookalike(name)

    def problems(self) -> list[str]:
        """The bad rows, which stay in the file until someone mends them."""
        with self._up_to_date():
            return list(self._problems)

    def lost(self) -> list[Decision]:
        with self._up_to_date():
            return keeping.missing(self._reached, self._catalogue, self._file.ledger)

    def restore(self) -> list[Decision]:
        return self._file.restore()

    def decide(self, choices: Iterable[Choice]) -> Batch:
        """Save all of the choices, or none."""
        with self._up_to_date() as data:
            draft = self._draft
            try:
                made = list({c.file_path: self._decision(c) for c in choices}.values())
                used = dict.fromkeys(name for decision in made for name in decision.labels or ())
                new_classes = [name for name in used if not draft.vocabulary.called(name)]
                for name in new_classes:
                    draft.vocabulary.check_new(name)
            except LookupError as failure:
                raise ScenepipeError(printable(f"Nothing was saved: {failure}.")) from None
            decided = [decision.file_path for decision in made]
            replaced = {path: draft.decisions[path] for path in decided if path in draft.decisions}
            histories = self._file.ledger.histories(map(_file_of, made))
            with self._saving(data, decided):
                draft.put(made)
            newest = {
                _file_of(new): [*(old for old in histories[_file_of(new)] if old != new), new]
                for new in made
            }
            self._file.ledger.replace(newest)
            return Batch(made, replaced, histories, new_classes)

    def undo(self, batch: Batch) -> list[str]:
        """Returns the images. Those that were decided again since are left alone."""
        with self._up_to_date() as data:
            draft = self._draft
            standing = [made for made in batch.made if draft.decisions.get(made.file_path) == made]
            undone = [decision.file_path for decision in standing]
            # The ledger goes first: if we are killed in between, it learns from the file again.
            files = map(_file_of, standing)
            self._file.ledger.replace({file: batch.histories[file] for file in files})
            with self._saving(data, undone):
                draft.put([batch.replaced[path] for path in undone if path in batch.replaced])
                for path in undone:
                    if path not in batch.replaced:
                        draft.remove(path)
                draft.drop_unused(batch.new_classes)
            return undone

    @contextmanager
    def _up_to_date(self) -> Iterator[bytes]:
        try:
            with self._turn, self._file.locked() as data:
                if data != self._data:
                    self._load(data)
                yield data
        except OSError as error:
            raise ScenepipeError(
                f"{paths.CORRECTIONS} cannot be read or saved: {error}. Close it in other "
                "programs, and check that the project's folder is writable and has space."
            ) from None

    def _load(self, data: bytes) -> None:
        sheet, ledger = self._file.sheet(data), self._file.ledger
        try:
            strayed = keeping.as_problems(keeping.strayed(sheet, ledger))
            keeping.remember(sheet, ledger)
            self._problems = keeping.by_line(sheet.problems | strayed)
        except LedgerError as error:
            self._problems = [*keeping.by_line(sheet.problems), str(error)]
        self._draft, self._reached = Draft(sheet), sheet.corrections
        self._data = data

    @contextmanager
    def _saving(self, data: bytes, changed: list[str]) -> Iterator[None]:
        self._data = None  # After a failure the draft is ahead of the file, and must be read anew.
        yield
        written = self._file.write(self._draft, data) if changed else data
        for copies in self._catalogue.sets_of_copies(changed):
            for image in copies:
                self._reached.pop(image.file_path, None)
            self._reached |= among_copies(copies, self._draft.decisions)
        self._data = written

    def _decision(self, choice: Choice) -> Decision:
        path, vocabulary = choice.file_path, self._draft.vocabulary
        if not (image := self._catalogue.images.get(path)):
            raise LookupError(f"data.source has no image {path}")
        earlier = self._reached.get(path)
        if choice.labels == KEEP and is_unlabelled(image) and not _gives_a_label(earlier):
            return Decision(path, image.sha256, NO_LABELS, Mark.UNLABELLED | Mark.KEPT)
        now = earlier.labels if earlier else image.labels
        labels = vocabulary.granted(self._in_known_spelling(choice.labels), image, now)
        return Decision(path, image.sha256, labels, _marks(choice, labels, image, earlier))

    def _in_known_spelling(self, wish: Wish) -> Wish:
        def spelt(names: tuple[str, ...]) -> Labels:
            return Labels(tuple(self._draft.vocabulary.called(name) or name for name in names))

        if isinstance(wish, Edit):
            return Edit(spelt(wish.add), spelt(wish.remove))
        return wish and spelt(wish)


def _marks(
    choice: Choice, labels: Labels | None, image: ImageRecord, earlier: Decision | None
) -> Mark:
    """How an image first got its label never changes, since that decides if it may be a test."""
    if not is_unlabelled(image):
        return Mark.KEPT if labels == image.labels else Mark.CHANGED
    if not earlier:
        return Mark.RANDOM if choice.random else Mark.CHOSEN
    if choice.random and earlier.marks == Mark.RANDOM:
        return Mark.RANDOM  # A slip of the finger, mended while there is still no suggestion.
    origin = earlier.marks & ORIGINS
    if not origin and not _gives_a_label(earlier):
        return Mark.CHOSEN  # It was seen before, perhaps with a suggestion.
    stays = labels == earlier.labels and Mark.CHANGED not in earlier.marks
    return origin | (Mark.KEPT if stays else Mark.CHANGED)


def _gives_a_label(decision: Decision | None) -> bool:
    return bool(decision and decision.labels is not None and not decision.leaves_unlabelled)


def _file_of(decision: Decision) -> File:
    return File(decision.file_path, decision.sha256)
