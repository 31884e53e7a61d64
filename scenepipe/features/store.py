"""A set's inputs on disk: NAME.csv lists the pictures, and NAME.npy holds what training reads.

For a frozen model that is one row of features for each picture. Otherwise it is the encoded
pictures end to end, which are decoded batch by batch, so memory does not grow with the set.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from scenepipe.data.pictures import Preprocessing
from scenepipe.files import Row, read_json, read_table, replacing, write_table
from scenepipe.parallel import cores, parallel_map

Indices = NDArray[np.int64]


def write_inputs(stem: Path, rows: list[Row], records: Iterable[bytes], width: int | None) -> None:
    """Stream one record for each row to disk: `width` float32 features, or an encoded picture."""

    def header(shape: tuple[int, ...]) -> dict[str, Any]:
        return {"descr": "<f4" if width else "|u1", "fortran_order": False, "shape": shape}

    with replacing(stem.with_suffix(".npy")) as file:
        # NumPy pads the header so that the first dimension can be filled in afterwards.
        npy.write_array_header_1_0(file, header((0, width) if width else (0,)))
        sizes = [file.write(record) for record in records]
        file.seek(0)
        npy.write_array_header_1_0(file, header((len(sizes), width) if width else (sum(sizes),)))
    listed = (row | {"bytes": str(size)} for row, size in zip(rows, sizes, strict=True))
    write_table(stem.with_suffix(".csv"), ("file_path", "class_name", "sha256", "bytes"), listed)


class Inputs:
    def __init__(self, folder: Path, set_name: str) -> None:
        self.description = read_json(folder / "inputs.json")
        self.rows = read_table(folder / f"{set_name}.csv")
        self.path = folder / f"{set_name}.npy"
        self.frozen: bool = self.description["frozen"]
        self._array = np.load(self.path, mmap_mode="r")
        self._offsets = np.cumsum([self._array.offset] + [int(row["bytes"]) for row in self.rows])
        self._preprocess = Preprocessing.from_card(self.description)

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, classes: list[str]) -> Indices:
        index = {name: position for position, name in enumerate(classes)}
        return np.array([index[row["class_name"]] for row in self.rows], np.int64)

    def take(self, indices: Indices) -> NDArray[Any]:
        """Features as [N, width] float32, or pixels as [N, size, size, 3] uint8."""
        if self.frozen:
            return np.asarray(self._array)[indices]
        size = self._preprocess.image_size
        pixels = np.empty((len(indices), size, size, 3), np.uint8)
        with self.path.open("rb") as file:
            for position, index in enumerate(indices):
                start, end = self._offsets[index : index + 2]
                file.seek(start)
                pixels[position] = self._preprocess(file.read(end - start))
        return pixels

    def stream(self, batches: Iterable[Indices]) -> Iterator[NDArray[Any]]:
        """Pictures are decoded ahead on threads, which need no shared memory."""
        if self.frozen:
            return map(self.take, batches)
        return parallel_map(self.take, batches, ahead=cores())


def batches_of(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
