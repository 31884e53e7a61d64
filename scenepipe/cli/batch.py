"""Classifies the files, folders and zips of a command line, and goes on past bad ones."""

import io
import os
import re
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from scenepipe.cli.sorting import Sorter
from scenepipe.core.errors import PictureError, ScenepipeError, printable
from scenepipe.core.parallel import parallel_map, progress, two_step_map
from scenepipe.images.decoding import SIGNATURE, NotAnImageError, Pixels, named_like_an_image
from scenepipe.images.source import Archive, Source, open_source, read_file
from scenepipe.inference.classifier import Classifier
from scenepipe.inference.prediction import Prediction

DEFAULT_STEP = 1.0  # Seconds between the frames of a video.
FRAME_QUALITY = 95
VIDEO = re.compile(r"\.(mp4|m4v|mov|3gp|avi|mkv|webm|mpe?g|m2?ts|wmv|flv|ogv)\Z", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Entry:
    """A file that a command line names, directly or through a folder or a zip."""

    source: Source | None  # None for a file that was named directly.
    path: str

    @property
    def shown(self) -> str:
        return f"{self.source.location.as_posix()}/{self.path}" if self.source else self.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_video(self) -> bool:
        return bool(VIDEO.search(self.path))

    @property
    def on_disk(self) -> Path | None:
        return None if isinstance(self.source, Archive) else Path(self.shown)

    def read(self) -> bytes:
        return self.source.read(self.path) if self.source else read_file(self.path)

    def should_be_an_image(self, error: PictureError) -> bool:
        """By its name or its signature. A DICOM file is often named by its UID."""
        if named_like_an_image(self.path):
            return True
        try:
            return not isinstance(error, NotAnImageError) and bool(SIGNATURE.match(self.read()))
        except PictureError:
            return False

    def open(self) -> io.BufferedIOBase:
        """For a video, which on disk may be larger than memory."""
        if self.on_disk is None or not self.on_disk.is_file():  # Reading says what else it is.
            return io.BytesIO(self.read())
        try:
            return self.on_disk.open("rb")
        except OSError as error:
            raise PictureError(f"cannot be read: {error.strerror}") from None


@dataclass
class _Item:
    """An image or a video's frame."""

    entry: Entry
    result: Pixels | Prediction | PictureError
    time: float | None = None
    jpeg: bytes | None = None  # Of a frame that is to be sorted.


class Batch:
    def __init__(
        self, inputs: list[Path], every: float | None = None, sorter: Sorter | None = None
    ) -> None:
        """`failures` starts with the inputs that do not exist or cannot be listed."""
        self.failures = 0
        self.predicted = 0
        self._every, self._sorter = every, sorter
        self._entries: list[Entry] = []
        for path in inputs:
            try:
                self._entries += self._entries_of(path)
            except ScenepipeError as error:
                self._report(str(error))
            except OSError as error:
                self._report(f"{error.filename or path}: cannot be read ({error.strerror})")
        self.path_width = max((len(entry.shown) for entry in self._entries), default=0)
        self.has_video = any(entry.is_video for entry in self._entries)

    def _entries_of(self, path: Path) -> Iterator[Entry]:
        if not stat.S_ISDIR(path.stat().st_mode) and path.suffix.lower() != ".zip":
            yield Entry(None, str(path))
            return
        source = open_source(path)
        names = self._without_sorted(path, source.files)
        if source.notice:
            self._report(source.notice, failure=False)
        for entry in (Entry(source, name) for name in names):
            if entry.is_video and self._every is None:  # Phones keep clips among their photos.
                self._report(f"Skipped {entry.shown}: a video; --every 1 reads it", failure=False)
            else:
                yield entry

    def _without_sorted(self, folder: Path, names: list[str]) -> list[str]:
        """Where the copies go into an input, another run must not take them for new images."""
        root = folder.resolve()
        targets = [target.resolve() for target in self._sorter.folders] if self._sorter else []
        inside = tuple(f"{t.relative_to(root).as_posix()}/" for t in targets if root in t.parents)
        kept = [name for name in names if not name.startswith(inside)]
        if left_out := len(names) - len(kept):
            note = f"Skipped {left_out:,} files of {folder} that are in the folders of --sort-into."
            self._report(note, failure=False)
        return kept

    def _report(self, message: str, failure: bool = True) -> None:
        self.failures += failure
        tqdm.write(printable(f"Error: {message}" if failure else message), sys.stderr)

    def predict(self, classifier: Classifier, show_progress: bool) -> Iterator[Prediction]:
        with progress("Predicting", len(self) if show_progress else 0, leave=False) as bar:
            if self.has_video:  # Nobody knows how many frames are to come.
                bar.total = None
            for item in self._classified(classifier):
                bar.update()
                if isinstance(item.result, Prediction):
                    self.predicted += 1
                    self._sort(item, item.result)
                    yield item.result
                elif isinstance(item.result, PictureError):
                    self._report_unread(item.entry, item.result)
        if not self.predicted and not self.failures:
            self._report("no images were found.")

    def _classified(self, classifier: Classifier) -> Iterator[_Item]:
        def read(entry: Entry) -> _Item:
            try:
                return _Item(entry, classifier.pixels(entry.read()))
            except PictureError as error:
                return _Item(entry, error)

        def classify(item: _Item) -> _Item:
            if not isinstance(item.result, Prediction | PictureError):
                prediction = classifier.classify(item.result, item.entry.shown)
                item.result = replace(prediction, time=item.time)
            return item

        for are_videos, group in groupby(self._entries, lambda entry: entry.is_video):
            if are_videos:
                yield from parallel_map(classify, self._frames(classifier, list(group)))
            else:
                yield from two_step_map(read, classify, list(group))

    def _frames(self, classifier: Classifier, videos: Sequence[Entry]) -> Iterator[_Item]:
        """Each is shrunk at once, so that no queue of whole frames fills the memory."""
        from scenepipe.inference.video import sampled_frames  # Images need no OpenCV.

        every = DEFAULT_STEP if self._every is None else self._every
        for entry in videos:
            try:
                with entry.open() as file:
                    for time, frame in sampled_frames(file, every):
                        kept = _jpeg(frame) if self._sorter else None
                        yield _Item(entry, classifier.pixels(frame), time, kept)
            except PictureError as error:
                yield _Item(entry, error)

    def _sort(self, item: _Item, prediction: Prediction) -> None:
        if self._sorter is None:
            return
        entry = item.entry
        if item.jpeg:
            name = f"{Path(entry.name).stem}-{item.time:09.3f}s.jpg"
            self._sorter.place(prediction, name, item.jpeg, None)
            return
        try:
            self._sorter.place(prediction, entry.name, entry.read(), entry.on_disk)
        except PictureError as error:  # It has gone since it was classified.
            self._report_unread(entry, error)

    def _report_unread(self, entry: Entry, error: PictureError) -> None:
        if entry.source is None or entry.is_video or entry.should_be_an_image(error):
            self._report(f"{entry.shown}: {error}")
        else:  # Notes and sidecar files lie in most folders of photos.
            self._report(f"Skipped {entry.shown}: {error}", failure=False)

    def __len__(self) -> int:
        return len(self._entries)


def _jpeg(frame: Pixels) -> bytes:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=FRAME_QUALITY)
    return file.getvalue()
