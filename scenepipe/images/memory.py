"""Bounds the memory that a process's threads take for decoding at once."""

import threading

import numpy as np

from scenepipe.core.errors import PictureError

MAX_PIXELS = 250_000_000
BYTES_PER_PIXEL = 8  # Pillow holds a pixel in four, and turning or flattening it makes a copy.
BUDGET = MAX_PIXELS * BYTES_PER_PIXEL
CODEC_MEMORY = 32_000_000  # What a codec may need whatever the image's size.


class OutOfMemoryError(PictureError, MemoryError):
    """Says nothing about the file, so it is never recorded as the file's problem."""


class TooLargeError(PictureError):
    """The image is past a limit."""


class PastShareError(TooLargeError):
    """The image needs more memory than the caller allowed it."""


def too_many_pixels() -> PictureError:
    return TooLargeError(f"too many pixels: the limit is {MAX_PIXELS:,}")


class _Budget:
    def __init__(self) -> None:
        self._free = BUDGET
        self._freed = threading.Condition()
        self._next_in_line = threading.Lock()  # Or small images would keep a large one waiting.

    def take(self, amount: int) -> None:
        with self._next_in_line, self._freed:
            self._freed.wait_for(lambda: self._free >= amount)
            self._free -= amount

    def give_back(self, amount: int) -> None:
        with self._freed:
            self._free += amount
            self._freed.notify()


_BUDGET = _Budget()


class Reservation:
    """One image's part of the budget. An image that needs all of it, or more, runs alone."""

    def __init__(self, share: int | None = None, alone: bool = False) -> None:
        self._share, self._alone = share, alone
        self._needed = self._held = 0

    def reserve(self, pixels: int, bytes_per_pixel: int = BYTES_PER_PIXEL) -> None:
        """Wait for room. Call it between reading a header and decoding the pixels."""
        if pixels > MAX_PIXELS:
            raise too_many_pixels()
        self.release()
        self._needed = pixels * bytes_per_pixel
        if self._share is not None and self._needed > self._share:
            raise PastShareError
        amount = BUDGET if self._alone else min(self._needed, BUDGET)
        _BUDGET.take(amount)
        self._held = amount

    def release(self) -> None:
        if self._held:
            _BUDGET.give_back(self._held)
            self._held = 0

    def is_available(self) -> bool:
        """Whether the system gives this much memory now.

        This tells why a codec failed. Out of memory, most raise just what they raise for damage.
        """
        try:
            np.empty(self._needed + CODEC_MEMORY, np.uint8)
        except MemoryError:
            return False
        return True

    def shortage(self) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"out of memory: decoding takes up to {(self._needed + CODEC_MEMORY) / 1e6:,.0f} MB. "
            "Free some memory, or make the image smaller."
        )
