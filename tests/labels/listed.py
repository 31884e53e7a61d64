"""Sources whose images are only names, so that many cases stay quick."""

from pathlib import Path

import pytest
import yaml

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.labels.files import without_excluded
from scenepipe.data.labels.read import read_manifest
from scenepipe.data.manifest import QuestionError
from scenepipe.data.params import Reading
from scenepipe.images.source import Source


class Listed(Source):
    def __init__(self, images, tables):
        super().__init__(Path("/photos"))
        self._texts = dict.fromkeys(images, "") | tables

    @property
    def _listing(self):
        return self._texts

    def read(self, path):
        text = self._texts[path]
        return text if isinstance(text, bytes) else text.encode()


def lines_to_paste(error):
    """Each as a dict of the params under `data`."""
    lines = [
        yaml.load(line, yaml.BaseLoader)
        for line in str(error).splitlines()
        if line[:7] == "  data."
    ]
    return [{key.removeprefix("data."): value for key, value in line.items()} for line in lines]


def manifest_of(images, tables, tags=None, **params):
    """Whenever this stops with lines to paste, it has first checked that each one works."""
    typed = {"max_skipped": float(params.get("max_skipped", 0.05))}
    reading = Reading(**params | typed | {"exclude": tuple(params.get("exclude", ()))})
    wanted = without_excluded(sorted(images), reading.exclude)
    try:
        return read_manifest(Listed(images, tables), wanted, reading, tags)
    except ScenepipeError as error:
        _paste_each(error, images, tables, tags, params)
        raise


def _paste_each(error, images, tables, tags, params):
    lines = lines_to_paste(error)
    assert lines or not isinstance(error, QuestionError)
    for line in lines:
        assert params | line != params, f"{line} is set already: {error}"
        try:
            manifest_of(images, tables, tags, **params | line)
        except ScenepipeError as later:
            # A line may lead on to another question, whose lines have then been pasted too.
            if not lines_to_paste(later):
                pytest.fail(f"{line} gives: {later}")


def answers(images, tables, tags=None, **params):
    """The lines that the stop offers."""
    with pytest.raises(ScenepipeError) as error:
        manifest_of(images, tables, tags, **params)
    return lines_to_paste(error.value)


def places(manifest):
    """The split and labels of each labelled image."""
    return {p: (manifest.split_of(p), "|".join(own)) for p, own in manifest.labels.items()}
