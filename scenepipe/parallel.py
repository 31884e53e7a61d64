"""Spreading work over the cores, with a progress bar."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


@cache
def cores() -> int:
    """This process's share of the cores that affinity and container quotas allow."""
    return max(1, cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def parallel_map(function: Callable[[T], R], items: Iterable[T], ahead: int = 0) -> Iterator[R]:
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


def progress(label: str, total: int, leave: bool = True, delay: float = 0) -> "tqdm[Any]":
    """A bar with the time left, on stderr. Logs get it every few seconds, and from one rank."""
    return tqdm(
        desc=label,
        total=total,
        unit=" pictures",
        leave=leave,
        delay=delay,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=total == 0 or os.environ.get("LOCAL_RANK", "0") != "0",
    )
