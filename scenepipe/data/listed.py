"""Reading a picture that an earlier stage listed."""

import hashlib
from collections.abc import Mapping

from scenepipe.data.source import Source
from scenepipe.errors import PictureError, ScenepipeError


def read_listed(source: Source, row: Mapping[str, str]) -> bytes:
    """The file of a table's row. Results are kept by content hash, so it must still match."""
    try:
        data = source.read(row["file_path"])
        if hashlib.sha256(data).hexdigest() == row["sha256"]:
            return data
        problem = "has changed"
    except PictureError as error:
        problem = f"is gone or unreadable ({error})"
    raise ScenepipeError(
        f"{row['file_path']} in {source.location} {problem} since build_annotations listed it. "
        "Run `dvc repro`."
    )
