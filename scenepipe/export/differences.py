"""How far two models' answers for the same images differ."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mean
from typing import Self

from scenepipe.inference.prediction import Prediction


@dataclass(frozen=True)
class Differences:
    images: int
    other_answers: int
    other_flags: int  # Images that only one of the models calls unfamiliar.
    # Of each image's largest change in a probability.
    mean_change: float
    largest_change: float

    @classmethod
    def between(cls, first: Iterable[Prediction], second: Iterable[Prediction]) -> Self:
        pairs = list(zip(first, second, strict=True))
        changes = [
            max(abs(value - b.probabilities[name]) for name, value in a.probabilities.items())
            for a, b in pairs
        ]
        return cls(
            images=len(pairs),
            other_answers=sum(a.labels != b.labels for a, b in pairs),
            other_flags=sum(a.unfamiliar != b.unfamiliar for a, b in pairs),
            mean_change=mean(changes),
            largest_change=max(changes),
        )

    def __str__(self) -> str:
        return (
            f"the answer changes for {self.other_answers:,} and `unfamiliar` for "
            f"{self.other_flags:,}. Probabilities move by {self.mean_change:.4f} on average, and "
            f"by {self.largest_change:.4f} at most"
        )
