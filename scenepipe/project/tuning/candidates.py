"""What to try next: one step up from the best model of each kind so far."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from scenepipe.inference.card import Card

SMALL = "vit_small_patch14_dinov2.lvd142m"
BASE = "vit_base_patch14_dinov2.lvd142m"
CONVNEXT = "convnext_tiny.fb_in22k"
SHORT_NAMES = {SMALL: "DINOv2-S", BASE: "DINOv2-B", CONVNEXT: "ConvNeXt-T"}
SIZES = 112, 224, 336, 448
# Fine-tuning needs about this many images shown, in the fewest epochs, before it pays.
MIN_SHOWN, MIN_EPOCHS, FIRST_EPOCHS, MAX_EPOCHS = 4800, 2, 10, 30
FIRST_SHARE = 0.7  # Of the time left, since no trial has yet shown how good the estimate is.
LEAST_LONGER, MOST_LONGER = 1.5, 3
TUNED_KEYS = (
    *("model.name", "model.frozen", "model.image_size", "model.features", "model.mirror"),
    "train.epochs",
)


@dataclass(frozen=True)
class Candidate:
    """The values of TUNED_KEYS."""

    names: list[str]
    frozen: bool
    size: int
    features: str
    mirror: bool
    epochs: int

    @classmethod
    def of(cls, card: Card) -> Self:
        # How many intermediate features fit in memory depends on the backbones.
        features = "last" if card.features == "last" else "auto"
        epochs = card.train["epochs"]
        return cls(card.model, card.frozen, card.image_size, features, card.mirror, epochs)

    @property
    def params(self) -> dict[str, Any]:
        name = self.names[0] if len(self.names) == 1 else self.names
        values = name, self.frozen, self.size, self.features, self.mirror, self.epochs
        return dict(zip(TUNED_KEYS, values, strict=True))

    def __str__(self) -> str:
        names = " + ".join(SHORT_NAMES.get(name, name) for name in self.names)
        training = "frozen" if self.frozen else f"{self.epochs} epochs"
        return f"{names}, {self.size} px, {training}" + (", mirrored" if self.mirror else "")

    def joined_by(self, *names: str) -> Self:
        return replace(self, names=list(dict.fromkeys([*self.names, *names])))

    def enlarged(self) -> Self:
        return replace(self, size=next((size for size in SIZES if size > self.size), self.size))


@dataclass(frozen=True)
class Planner:
    start: Candidate
    train_images: int
    other_backbones: bool  # Whether the weights come from the hub.
    seconds: Callable[[Candidate], float]  # An estimate.

    def next(self, ranked: Sequence[Candidate], left: float) -> Candidate | None:
        """The likeliest to pay that can finish in the seconds left. `ranked` is best first."""
        frozen = next((each for each in ranked if each.frozen), None)
        unfrozen = [each for each in ranked if not each.frozen]
        steps = [self._frozen_steps(frozen) if frozen else (), self._training_steps(unfrozen, left)]
        # Where intermediate features help, the images are unlike those of pretraining.
        if not ranked[0].frozen or (not unfrozen and self.start.features != "last"):
            steps.reverse()
        possible = (each for kind in steps for each in kind if each not in ranked)
        return next((each for each in possible if self.seconds(each) <= left), None)

    def _frozen_steps(self, best: Candidate) -> Iterator[Candidate]:
        if self.other_backbones:
            yield best.joined_by(BASE, CONVNEXT)
            yield best.joined_by(CONVNEXT)
        yield best.enlarged()
        yield self.start.enlarged()
        yield replace(best, mirror=True)
        if self.other_backbones and len(best.names) == 1:
            yield replace(best, names=[BASE])

    def _training_steps(self, ranked: list[Candidate], left: float) -> Iterator[Candidate]:
        if not ranked:
            fewest = min(max(MIN_EPOCHS, math.ceil(MIN_SHOWN / self.train_images)), FIRST_EPOCHS)
            for size in (self.start.size, min(self.start.size, SIZES[0])):
                first = replace(self.start, frozen=False, mirror=False, size=size)
                first = replace(first, names=first.names[:1])
                yield self._longest(first, fewest, FIRST_EPOCHS, FIRST_SHARE * left)
            return
        best = ranked[0]
        if self.other_backbones:
            yield best.joined_by(CONVNEXT)
        yield best.enlarged()
        tried = max(each.epochs for each in ranked if replace(each, epochs=best.epochs) == best)
        fewest = math.ceil(LEAST_LONGER * tried)
        if tried == best.epochs and fewest <= MAX_EPOCHS:
            yield self._longest(best, fewest, min(MOST_LONGER * tried, MAX_EPOCHS), left)
        if self.other_backbones:
            yield replace(best, names=[BASE if name == SMALL else name for name in best.names[:1]])

    def _longest(self, candidate: Candidate, fewest: int, most: int, left: float) -> Candidate:
        """With the most epochs that fit, or else the fewest."""
        options = [replace(candidate, epochs=epochs) for epochs in range(most, fewest - 1, -1)]
        return next((each for each in options if self.seconds(each) <= left), options[-1])
