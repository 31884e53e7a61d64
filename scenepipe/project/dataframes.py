"""Turns a DataFrame into a source: a folder of links to its images, beside a table of labels.

DVC then hashes exactly those images, wherever they lie, and every stage reads them as usual.
"""

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import pandas as pd

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.files import replacing, write_rows
from scenepipe.core.records import SplitName
from scenepipe.data.labels import headers
from scenepipe.data.labels.split_names import split_mentioned, splits_by_folder
from scenepipe.data.labels.table import MAX_GRADES, ticked_split
from scenepipe.data.params import AUTO, NONE
from scenepipe.images.source import is_ignored

TABLE = "labels.csv"
IMAGES = "images"


@dataclass(frozen=True)
class FrameSource:
    frame_paths: dict[str, Any]  # Each image's path as the frame has it, by its name in the source.
    columns: dict[str, list[str]]
    options: dict[str, Any]  # The keys of the `data` section that read the table.

    @classmethod
    def of(
        cls, frame: pd.DataFrame, options: Mapping[str, Any], folders_split: bool = True
    ) -> Self:
        """`options` are keys of the `data` section, which may name other columns.

        With `folders_split`, the images' folders give the split if no column does.
        """
        if frame.empty:
            raise ScenepipeError("The DataFrame is empty. Give it a row for each image.")
        cells = _cells(frame)
        paths, labels = _take(cells, "path", options), _take(cells, "label", options)
        _refuse_quantities(labels)
        names = _mirrored(_existing_files(paths))
        is_multi_label = any(map(pd.api.types.is_list_like, labels))
        columns = {"path": names, "label": [_label(cell, is_multi_label) for cell in labels]}
        # The reader looks for groups and a split in these, as in any table.
        others = {
            name: list(map(_text, values))
            for name, values in cells.items()
            if not headers.declared(columns, name) and all(map(_fits_a_cell, values))
        }

        options = {"separator": NONE, "task": "multi" if is_multi_label else AUTO, **options}
        options |= {"labels": TABLE, "path_column": "path", "label_column": "label"}
        if options.get("group_column", AUTO) == AUTO and headers.declared(others, "group"):
            options["group_column"] = "group"
        split = str(options.get("split_column", AUTO))
        if split == AUTO:
            split = headers.declared(others, "split") or AUTO
        if split == NONE or (split == AUTO and not any(map(_may_be_split, others.items()))):
            by_folder = splits_by_folder(names) if folders_split and split == AUTO else {}
            split = headers.declared(others, "split") or "split"
            others[split] = _splits_of_folders(names, by_folder)
        if split in others and any(map(split_mentioned, others[split])):
            # Where a separator parts the labels, a blank cell alone would say that none applies.
            rows = zip(others[split], columns["label"], strict=True)
            others[split] = [own if label else SplitName.UNLABELLED for own, label in rows]
        options["split_column"] = split
        return cls(dict(zip(names, paths, strict=True)), columns | others, options)

    def write(self, folder: Path) -> None:
        """Replaces an earlier frame's links. Anything else in the folder stops it."""
        if folder.exists():
            _remove_links(folder)
        for name, path in self.frame_paths.items():
            link = folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(_absolute(path))
        with replacing(folder / TABLE, "w") as file:
            write_rows(file, [self.columns, *zip(*self.columns.values(), strict=True)])


def _cells(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """By column. An index that has a name, as after `set_index`, counts as one."""
    if repeated := set(map(str, frame.columns[frame.columns.duplicated()])):
        raise ScenepipeError(f"The DataFrame has several columns called {some(sorted(repeated))}.")
    levels = {name: frame.index.get_level_values(name) for name in frame.index.names if name}
    return {str(name): values.tolist() for name, values in [*levels.items(), *frame.items()]}


def _take(cells: dict[str, list[Any]], role: str, options: Mapping[str, Any]) -> list[Any]:
    """Removes the column of the paths or of the labels, and returns it."""
    declared = str(options.get(f"{role}_column", AUTO))
    wanted = role if declared == AUTO else declared
    if name := headers.declared(cells, wanted):
        return cells.pop(name)
    raise ScenepipeError(
        f"The DataFrame needs one column called {wanted}. It has: {some(cells, 30) or 'no other'}. "
        f"Rename a column, or name it in data.{role}_column."
    )


def _fits_a_cell(value: Any) -> bool:
    """Embeddings and image data do not."""
    is_scalar = pd.api.types.is_scalar(value) and not isinstance(value, bytes)
    return is_scalar or isinstance(value, os.PathLike)


def _may_be_split(column: tuple[str, list[str]]) -> bool:
    """As `partition` and `is_valid` may, or a column that holds train and test."""
    name, values = column[0], set(column[1]) - {""}
    is_named = headers.is_called(name, headers.SPLIT) or ticked_split(name) is not None
    return is_named or (len(values) > 1 and all(map(split_mentioned, values)))


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _existing_files(paths: list[Any]) -> list[str]:
    files = [_absolute(path) if isinstance(path, str | os.PathLike) else "" for path in paths]
    if missing := [
        str(p) for p, file in zip(paths, files, strict=True) if not os.path.isfile(file)
    ]:
        raise ScenepipeError(
            f"{len(missing):,} of the DataFrame's {len(paths):,} paths name no file: "
            f"{some(missing, 3)}. A relative path starts at {Path.cwd()}. Mend or drop those rows."
        )
    return files


def _mirrored(files: list[str]) -> list[str]:
    """Each file's name in the source: its path below the folder that all share."""
    parts = {file: Path(file).parts for file in files}
    levels = zip(*{own[:-1] for own in parts.values()}, strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names: dict[str, str] = {}
    taken = set()
    for file, own in sorted(parts.items()):
        name = "/".join([IMAGES, *map(_plain_name, own[shared:])])
        while name in taken:
            name = "/_".join(name.rsplit("/", 1))
        taken.add(name)
        names[file] = name
    return [names[file] for file in files]


def _plain_name(name: str) -> str:
    """One that DVC reads, a source lists, and a table's cell keeps."""
    name = re.sub(r"[\x00-\x1f\\/:\ud800-\udfff]|^\s|\s$", "_", name)
    return f"_{name}" if is_ignored(name) else name


def _splits_of_folders(names: list[str], by_folder: Mapping[str, SplitName]) -> list[str]:
    """A folder called `test` counts beside one called `train`. Alone, it may mean anything."""
    if SplitName.TRAIN not in by_folder.values():
        by_folder = {}
    held_out = (SplitName.VALIDATION, SplitName.TEST)
    return [by_folder[n] if by_folder.get(n) in held_out else SplitName.TRAIN for n in names]


def _refuse_quantities(labels: list[Any]) -> None:
    numbers = {cell for cell in labels if pd.api.types.is_float(cell) and not pd.isna(cell)}
    if len(numbers) > MAX_GRADES and not all(number.is_integer() for number in numbers):
        raise ScenepipeError(
            f"The labels are {len(numbers):,} different numbers with fractions, and scenepipe does "
            "no regression. Put them in a few ranges with `pandas.cut`, or make them text."
        )


def _label(cell: Any, is_multi_label: bool) -> str:
    """Blank for an unlabelled image. An empty list says that none of the labels applies."""
    if pd.api.types.is_list_like(cell):
        names = list(filter(None, map(_text, cell)))  # In order, as it may be a row of 0 and 1.
        return json.dumps(sorted(names) if isinstance(cell, set) else names, ensure_ascii=False)
    text = _text(cell)
    return json.dumps([text], ensure_ascii=False) if text and is_multi_label else text


def _text(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    # One missing value makes pandas turn a column of whole numbers into floats.
    if pd.api.types.is_float(value) and value.is_integer():
        value = int(value)
    return str(value).strip()


def _remove_links(folder: Path) -> None:
    files = [path for path in folder.rglob("*") if not path.is_symlink() and path.is_file()]
    if others := [path for path in files if path != folder / TABLE and not is_ignored(path.name)]:
        raise ScenepipeError(
            f"{folder} is for links to a DataFrame's images. Move what else it holds: "
            f"{some(map(str, others), 3)}."
        )
    shutil.rmtree(folder)
