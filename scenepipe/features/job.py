"""Works through images in cached chunks, shared among the ranks."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np
from PIL import Image

from scenepipe.core.cache import Cache
from scenepipe.core.code_version import code_version
from scenepipe.core.parallel import chunks, cores, parallel_map, progress
from scenepipe.core.records import File
from scenepipe.images.decoding import LIBRARIES
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.images.source import Source
from scenepipe.models.distributed import World


@dataclass(frozen=True)
class Job:
    source: Source
    cache: Cache
    world: World
    device: str
    bands: tuple[int, ...] | None = None

    def read(self, file: File) -> bytes:
        return self.source.read_listed(file)

    def cached(
        self,
        recipe: object,
        files: Sequence[File],
        compute: Callable[[list[File]], Iterable[bytes]],
    ) -> list[bytes]:
        return self.cache.fetch(recipe, files, attrgetter("sha256"), compute)

    def stream(
        self,
        label: str,
        files: Sequence[File],
        prepare: Callable[[Sequence[File]], Iterable[bytes]],
        leave: bool = True,
    ) -> Iterator[bytes]:
        """Each chunk reaches the cache as it ends, so a killed run loses little."""
        alone_on_cpu = self.device == "cpu" and self.world.size == 1
        # Ranks must agree on the chunks, whatever cores each has.
        size = 128 * cores() if alone_on_cpu else 1024 * self.world.size
        with progress(label, len(files), leave, delay=0 if leave else 1) as bar:
            for chunk in chunks(files, size):
                yield from prepare(chunk)
                bar.update(len(chunk))

    def sharded(
        self, files: Sequence[File], work: Callable[[Sequence[File]], list[bytes]]
    ) -> list[bytes]:
        """Each rank works on every nth file, and all get every record, in the order of `files`."""
        rank, size = self.world.rank, self.world.size
        mine = work(files[rank::size])
        if size == 1:
            return mine
        lengths = self.world.exchange(np.array([len(record) for record in mine], "<i8").tobytes())
        records = [b""] * len(files)
        for other, joined in enumerate(self.world.exchange(b"".join(mine))):
            ends = np.cumsum(np.frombuffer(lengths[other], "<i8")).tolist()
            records[other::size] = [joined[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        return records


def small_images(job: Job, preprocess: Preprocessing, files: Sequence[File]) -> list[bytes]:
    """The inputs of a network in which nothing is frozen.

    A small file stays as it is. A large one becomes a PNG of exactly the model's pixels.
    """
    recipe = "shrunk", preprocess, code_version(__name__, *LIBRARIES)

    def shrink(file: File) -> bytes:
        data, area = job.read(file), preprocess.image_size**2
        image = preprocess.decode(data)
        quick = image.format in ("JPEG", "PNG") and image.width * image.height <= 4 * area
        if quick and len(data) <= 3 * area:
            return b""  # The cache need not hold a second copy.
        png = io.BytesIO()
        Image.fromarray(preprocess.fit(image)).save(png, "PNG", compress_level=1)
        return png.getvalue()

    def work(mine: Sequence[File]) -> list[bytes]:
        shrunk = job.cached(recipe, mine, partial(parallel_map, shrink))
        return [data or job.read(file) for file, data in zip(mine, shrunk, strict=True)]

    return job.sharded(files, work)
