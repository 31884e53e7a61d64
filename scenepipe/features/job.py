"""What every way of preparing pictures shares: the source, the cache and the other ranks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from scenepipe.cache import Cache
from scenepipe.data.source import Source
from scenepipe.distributed import World
from scenepipe.files import Row


@dataclass(frozen=True)
class Job:
    source: Source
    cache: Cache
    world: World
    device: str

    def read(self, row: Row) -> bytes:
        return self.source.read_listed(row)

    def cached(
        self, recipe: object, rows: Sequence[Row], compute: Callable[[list[Row]], Iterable[bytes]]
    ) -> list[bytes]:
        return self.cache.fetch(recipe, rows, itemgetter("sha256"), compute)

    def sharded(
        self, rows: Sequence[Row], work: Callable[[Sequence[Row]], list[bytes]]
    ) -> list[bytes]:
        """Each rank works on every nth row, and all get every record, in the order of `rows`."""
        rank, size = self.world.rank, self.world.size
        mine = work(rows[rank::size])
        if size == 1:
            return mine
        lengths = self.world.exchange(np.array([len(record) for record in mine], "<i8").tobytes())
        records = [b""] * len(rows)
        for other, joined in enumerate(self.world.exchange(b"".join(mine))):
            ends = np.cumsum(np.frombuffer(lengths[other], "<i8")).tolist()
            records[other::size] = [joined[a:b] for a, b in zip([0, *ends], ends, strict=False)]
        return records
