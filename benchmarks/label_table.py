"""Times the matching of a large label table: `python -m benchmarks.label_table`.

The images exist only as names, so this measures the table and no decoding.
"""

import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from scenepipe.data.labels.read import read_manifest
from scenepipe.data.params import Reading
from scenepipe.images.source import Source

TABLE = "metadata.csv"
CLASSES = 1000
SPELLINGS = {
    "exact paths": "images/{folder}/p{number}.jpg",
    "bare ids": "p{number}",
    "paths of another machine": "D:\\old\\Images\\{folder}\\p{number}.JPG",
}


class Names(Source):
    def __init__(self, images: list[str], table: bytes) -> None:
        super().__init__(Path())
        self._images, self._table = images, table

    @property
    def _listing(self) -> list[str]:
        return [*self._images, TABLE]

    def read(self, path: str) -> bytes:
        return self._table


def _match(rows: int, spelling: str) -> dict[str, float]:
    images = [f"images/{number % 100}/p{number}.jpg" for number in range(rows)]
    lines = (
        f"{spelling.format(folder=n % 100, number=n)},kind {n % CLASSES},L{n // 3}\n"
        for n in range(rows)
    )
    source = Names(images, ("image,finding,lesion_id\n" + "".join(lines)).encode())
    start, cpu_start = time.perf_counter(), time.process_time()
    manifest = read_manifest(source, images, Reading(labels=TABLE, max_skipped=0))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    right = sum(
        manifest.labels[path] == (f"kind {number % CLASSES}",) for number, path in enumerate(images)
    )
    return {
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "peak_gb": peak / (1e9 if sys.platform == "darwin" else 1e6),
        "rows_right": right,
    }


def match_large_table(rows: int = 1_000_000) -> dict[str, dict[str, float]]:
    """The figures for each way to name the images, each from a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return {name: pool.submit(_match, rows, each).result() for name, each in SPELLINGS.items()}


if __name__ == "__main__":
    print(json.dumps(match_large_table(), indent=2))
