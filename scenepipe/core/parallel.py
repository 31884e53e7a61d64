"""Spreading work over the cores, with a progress bar."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from operator import length_hint
from typing import Any

from joblib import cpu_count
from tqdm import tqdm


@cache
def cores() -> int:
    """This process's share of the cores that affinity, quotas and OMP_NUM_THREADS allow."""
    share = max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
    # OpenMP takes a number for each level of nesting, and ignores a value that is none.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(share, int(asked) or share) if asked.isdecimal() else share


def chunks[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def parallel_map[T, R](
    function: Callable[[T], R], items: Iterable[T], ahead: int = 0
) -> Iterator[R]:
    """Map in order, on threads: Pillow and ONNX Runtime release the GIL.

    At most `ahead` results wait for the caller, so memory stays flat.
    """
    pool = ThreadPoolExecutor(cores())
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 8 * cores()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def two_step_map[T, P, R](
    prepare: Callable[[T], P], finish: Callable[[P], R], items: Iterable[T]
) -> Iterator[R]:
    """`finish(prepare(item))` in order, where a thread prepares a few items and then finishes them.

    Changing between a decoder and a network for every image empties the CPU's caches, which
    costs a tenth of the speed.
    """

    def run(group: list[T]) -> list[R]:
        return [finish(prepared) for prepared in [prepare(item) for item in group]]

    size = min(8, max(1, length_hint(items) // (4 * cores())))
    return chain.from_iterable(parallel_map(run, chunks(items, size)))


def progress(label: str, total: int, leave: bool = True, delay: float = 0) -> tqdm[Any]:
    """A bar with the time left, on stderr. Logs get it every few seconds, and from one rank."""
    return tqdm(
        desc=label,
        total=total,
        unit=" images",
        leave=leave,
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 5,
        disable=total == 0 or os.environ.get("LOCAL_RANK", "0") != "0",
    )
