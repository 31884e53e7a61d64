"""Parquet files with embedded images, as Hugging Face publishes data sets, read in place.

They appear as a folder would: row 17 of `data/train-00000-of-00002.parquet` is the file
`data/train/0000017-cat.jpg`, and the other columns of all rows are a table, `labels.csv`.
"""

import csv
import io
import json
import posixpath
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from scenepipe.core.errors import PictureError, ScenepipeError, first_line, some
from scenepipe.images.source import Source

TABLE = "labels.csv"
SHARD_ENDING = re.compile(r"(?:-\d+-of-\d+.*|(?:^|/)\d+)?\.parquet$", re.IGNORECASE)
CACHE_BYTES = 256_000_000  # A row group is read whole, so the latest ones are kept.


class Place(NamedTuple):
    shard: Path
    row_group: int
    row: int


class Parquet(Source):
    def __init__(self, location: Path, shards: list[Path]) -> None:
        super().__init__(location)
        self._shards = sorted(shards)
        self._row_groups: dict[tuple[Path, int], Any] = {}
        self._lock = threading.Lock()

    @property
    def _listing(self) -> Collection[str]:
        return [*self._places, TABLE]

    def read(self, path: str) -> bytes:
        if path == TABLE:
            return self._table
        if not (place := self._places.get(path)):
            raise PictureError("cannot be read: no such row in the Parquet files")
        with self._lock:
            data = self._images(place.shard, place.row_group)[place.row].as_py()
        if not data:
            raise PictureError("cannot be read: its row holds no image")
        return data

    @cached_property
    def _places(self) -> dict[str, Place]:
        places: dict[str, Place] = {}
        rows_in = Counter[str]()
        top = self.location if self.location.is_dir() else self.location.parent
        for shard in self._shards:
            folder = SHARD_ENDING.sub("", shard.relative_to(top).as_posix())
            with _opened(shard) as file:
                column = _image_column(file, shard)
                for group in range(file.num_row_groups):
                    names = file.read_row_group(group, [f"{column}.path"]).flatten()[0].to_pylist()
                    for row, name in enumerate(names):
                        ending = f"-{posixpath.basename(name)}" if name else ""
                        path = posixpath.join(folder, f"{rows_in[folder]:07}{ending}")
                        places[path] = Place(shard, group, row)
                        rows_in[folder] += 1
        return places

    def _images(self, shard: Path, group: int) -> Any:
        kept = self._row_groups
        if (shard, group) not in kept:
            while sum(images.nbytes for images in kept.values()) > CACHE_BYTES:
                del kept[next(iter(kept))]
            with _opened(shard) as file:
                column = f"{_image_column(file, shard)}.bytes"
                kept[shard, group] = file.read_row_group(group, [column]).flatten()[0]
        return kept[shard, group]

    @cached_property
    def _table(self) -> bytes:
        rows = [row for shard in self._shards for row in _plain_rows(shard)]
        names = list(dict.fromkeys(name for row in rows for name in row))
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["path", *("own path" if name == "path" else name for name in names)])
        for path, row in zip(self._places, rows, strict=True):
            writer.writerow([path, *(row.get(name) for name in names)])
        return text.getvalue().encode()


@contextmanager
def _opened(shard: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(shard) as file:
            yield file
    except pa.ArrowException as error:
        raise ScenepipeError(
            f"{shard} is not a whole Parquet file ({first_line(error)}). If it is a download, "
            "fetch it again; in a git clone, run `git lfs pull`."
        ) from None


def _image_column(file: Any, shard: Path) -> str:
    """Hugging Face stores an image as a struct of `bytes` and `path`."""
    schema = file.schema_arrow
    structs = (field for field in schema if pa.types.is_struct(field.type))
    names = [field.name for field in structs if {"bytes", "path"} <= set(field.type.names)]
    names = [name for name in names if name.lower() in ("image", "img")] or names
    if len(names) != 1:
        raise ScenepipeError(
            f"{shard} needs one column of images, or one called image, as Hugging Face's "
            f"`datasets` writes it. It has {some(schema.names)}."
        )
    return names[0]


def _plain_rows(shard: Path) -> list[dict[str, Any]]:
    """The columns of text and numbers, and of lists of them, with class numbers as their names."""
    with _opened(shard) as file:
        schema = file.schema_arrow
        table = file.read([field.name for field in schema if _is_plain(field.type)])
        rows = table.to_pylist() if table.num_columns else [{}] * file.metadata.num_rows
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    classes = {name: _class_names(each) for name, each in info.get("features", {}).items()}
    return [{name: _cell(row[name], classes.get(name)) for name in row} for row in rows]


def _is_plain(kind: Any) -> bool:
    kind = getattr(kind, "value_type", kind)
    is_binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    return not (is_binary or pa.types.is_nested(kind))


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, or of a list of them."""
    if isinstance(feature, list):
        return _class_names(feature[0])
    return _class_names(feature["feature"]) if "feature" in feature else feature.get("names")


def _cell(value: Any, classes: list[str] | None) -> Any:
    if isinstance(value, list):
        return json.dumps([str(_cell(item, classes)) for item in value], ensure_ascii=False)
    if classes and isinstance(value, int):
        return classes[value] if 0 <= value < len(classes) else ""  # -1 is a hidden label.
    return value
