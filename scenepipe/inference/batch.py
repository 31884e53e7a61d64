"""Classifies the files, folders and zips of a command line, and goes on past bad ones."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from scenepipe.data.pictures import named_like_a_picture
from scenepipe.data.source import Source, open_source, read_file
from scenepipe.errors import PictureError, ScenepipeError, printable
from scenepipe.inference.classifier import Classifier, Prediction
from scenepipe.parallel import parallel_map, progress

Entry = tuple[Source | None, str]  # A path in a folder or a zip, or a file named directly.


def _shown(entry: Entry) -> str:
    source, path = entry
    return f"{source.location.as_posix()}/{path}" if source else path


class Batch:
    def __init__(self, inputs: list[Path]) -> None:
        self.failures = 0
        self._entries: list[Entry] = []
        for path in inputs:
            if not path.is_dir() and not (path.suffix.lower() == ".zip" and path.exists()):
                self._entries.append((None, str(path)))
                continue
            try:
                source = open_source(path)
                self._entries += [(source, name) for name in source.files]
            except (ScenepipeError, OSError) as error:
                self._report(str(error))
        self.path_width = max((len(_shown(entry)) for entry in self._entries), default=0)

    def _report(self, message: str, failure: bool = True) -> None:
        self.failures += failure
        tqdm.write(printable(f"Error: {message}" if failure else message), sys.stderr)

    def predict(self, classifier: Classifier, show_progress: bool) -> Iterator[Prediction]:
        def attempt(entry: Entry) -> Prediction | PictureError:
            source, path = entry
            try:
                data = source.read(path) if source else read_file(path)
                return replace(classifier.predict(data), file_path=_shown(entry))
            except PictureError as error:
                return error

        found = False
        with progress("Predicting", len(self._entries) if show_progress else 0, leave=False) as bar:
            for entry, result in zip(
                self._entries, parallel_map(attempt, self._entries), strict=True
            ):
                bar.update()
                if isinstance(result, Prediction):
                    found = True
                    yield result
                elif entry[0] is None or named_like_a_picture(entry[1]):
                    self._report(f"{_shown(entry)}: {result}")
                else:  # Notes and sidecar files lie in most folders of photos.
                    self._report(f"Skipped {_shown(entry)}: {result}", failure=False)
        if not found and not self.failures:
            self._report("no pictures were found.")

    def __len__(self) -> int:
        return len(self._entries)
