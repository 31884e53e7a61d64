"""A split's images, with what a network reads of them: NAME.csv and NAME.npy.

For a frozen model that is one row of features for each image. Otherwise it is the encoded images
end to end, which are decoded batch by batch unless their pixels fit in memory.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.lib import format as npy
from numpy.typing import NDArray

from scenepipe.core import paths
from scenepipe.core.files import replacing
from scenepipe.core.groups import group_ids
from scenepipe.core.parallel import cores, parallel_map, progress
from scenepipe.core.records import File, ImageRecord, SplitName, Stored
from scenepipe.core.tables import Document
from scenepipe.images.decoding import Pixels
from scenepipe.inference.card import Description

Indices = NDArray[np.int64]
# Pixels are kept up to this size, or this share of the free memory if that is less.
MAX_KEPT_BYTES, MAX_KEPT_SHARE = 4 * 10**9, 0.25
IMAGES_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class InputsDescription(Description):
    layers: str  # A table of the frozen layers.
    frozen_parameters: int
    feature_widths: list[int]  # Of the parts of a row of features.
    last_layers: list[int]  # The parts that are a backbone's last layer.
    harmful_augmentations: list[str]  # Those that a linear probe saw change an image's class.
    # Without a test set, even a network on pixels is trained again with the validation images.
    learns_everything: bool = False

    @property
    def last_columns(self) -> Indices:
        ends = np.cumsum([0, *self.feature_widths])
        return np.concatenate([np.arange(ends[part], ends[part + 1]) for part in self.last_layers])


@dataclass(frozen=True)
class Dataset:
    description: InputsDescription
    images: list[ImageRecord]
    # Features as [N, width] float32, or pixels as [N, size, size, 3] uint8.
    take: Callable[[Indices], NDArray[Any]]

    def __len__(self) -> int:
        return len(self.images)

    @property
    def frozen(self) -> bool:
        return self.description.frozen

    @cached_property
    def groups(self) -> Indices:
        return np.array(group_ids(self.images), np.int64)

    def first(self, count: int) -> NDArray[Any]:
        return self.take(np.arange(min(count, len(self))))

    def identity(self) -> str:
        """A hash of the content. A few inputs suffice, since a change of code alters them all."""
        images = [(image.sha256, image.labels, image.group) for image in self.images]
        digest = hashlib.sha256(ascii((self.description, images)).encode())
        digest.update(self.first(8).tobytes())
        return digest.hexdigest()

    def subset(self, indices: Indices) -> Dataset:
        images = [self.images[index] for index in indices]
        return Dataset(self.description, images, lambda chosen: self.take(indices[chosen]))

    def holding(self, files: Iterable[File]) -> Dataset:
        position = {image.file_path: index for index, image in enumerate(self.images)}
        return self.subset(np.array([position[file.file_path] for file in files], np.int64))

    def joined(self, other: Dataset) -> Dataset:
        def take(indices: Indices) -> NDArray[Any]:
            ours = indices < len(self)
            if ours.all():
                return self.take(indices)
            head, tail = self.take(indices[ours]), other.take(indices[~ours] - len(self))
            inputs = np.empty((len(indices), *head.shape[1:]), head.dtype)
            inputs[ours], inputs[~ours] = head, tail
            return inputs

        return Dataset(self.description, self.images + other.images, take)

    def in_memory(self, processes: int = 1) -> Dataset:
        """Decodes every image once, if each of this many processes has room for the pixels."""
        shape = len(self), self.description.image_size, self.description.image_size, 3
        room = min(MAX_KEPT_BYTES, MAX_KEPT_SHARE * psutil.virtual_memory().available / processes)
        if self.frozen or np.prod(shape) > room:
            return self
        pixels = np.empty(shape, np.uint8)
        for number, batch in enumerate(self.batches(IMAGES_AT_ONCE, "Decoding")):
            pixels[number * IMAGES_AT_ONCE :][: len(batch)] = batch
        return replace(self, take=pixels.__getitem__)

    def batches(self, size: int, title: str) -> Iterator[NDArray[Any]]:
        """All the inputs in order, with a progress bar."""
        with progress(title, len(self), leave=False, delay=1) as bar:
            for inputs in self.map_batches(self.take, batches_of(np.arange(len(self)), size)):
                yield inputs
                bar.update(len(inputs))

    def map_batches(
        self, load: Callable[[Indices], Any], batches: Iterable[Indices]
    ) -> Iterator[Any]:
        """Images are decoded ahead on threads, which need no shared memory."""
        return map(load, batches) if self.frozen else parallel_map(load, batches, ahead=cores())


def batches_of(indices: Indices, size: int) -> list[Indices]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


DESCRIPTION = Document(paths.DESCRIPTION, InputsDescription)


def write_split(
    root: Path,
    name: SplitName,
    images: Sequence[ImageRecord],
    records: Iterable[bytes],
    width: int | None,
) -> None:
    """Stream each image's record to disk: `width` float32 features, or an encoded image."""

    def header(shape: tuple[int, ...]) -> dict[str, Any]:
        return {"descr": "<f4" if width else "|u1", "fortran_order": False, "shape": shape}

    with replacing(root / paths.INPUT_ARRAYS[name]) as file:
        # NumPy pads the header so that the first dimension can be filled in afterwards.
        npy.write_array_header_1_0(file, header((0, width) if width else (0,)))
        sizes = [file.write(record) for record in records]
        file.seek(0)
        npy.write_array_header_1_0(file, header((len(sizes), width) if width else (sum(sizes),)))
    paths.INPUT_LISTS[name].write(
        root,
        (
            Stored(
                image.file_path,
                image.sha256,
                image.labels,
                family=image.family,
                group=image.group,
                bytes=size,
            )
            for image, size in zip(images, sizes, strict=True)
        ),
    )


def open_split(root: Path, name: SplitName) -> Dataset:
    description, images = DESCRIPTION.read(root), paths.INPUT_LISTS[name].read(root)
    path = (root / paths.INPUT_ARRAYS[name]).absolute()

    def mapped() -> np.memmap:
        return np.load(path, mmap_mode="r")

    if description.frozen:
        # Mapped anew for each read, so that the pages read do not stay in this process's memory.
        return Dataset(description, list(images), lambda indices: np.asarray(mapped())[indices])

    offsets = np.cumsum([mapped().offset] + [image.bytes for image in images])
    preprocess, size = description.preprocessing, description.image_size

    def decoded(indices: Indices) -> Pixels:
        pixels = np.empty((len(indices), size, size, 3), np.uint8)
        with path.open("rb") as file:
            for position, index in enumerate(indices):
                start, end = offsets[index : index + 2]
                file.seek(start)
                pixels[position] = preprocess(file.read(end - start))
        return pixels

    return Dataset(description, list(images), decoded)
