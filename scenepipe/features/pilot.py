"""Chooses the image size, the features and the augmentations, from training images alone.

The limits were set on seven kinds of image; docs/training.md has the rules in words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import ImageRecord, TaskName
from scenepipe.features.changes import CHANGES
from scenepipe.features.trials import Encoded, Trial, try_on_others, try_out
from scenepipe.models.task import task_for

SMALL, FULL = 112, 224
FEW_IMAGES = 300  # For so few, the full size costs only seconds.
FEATURE_LOOKS, SIZE_LOOKS = (500, 1000), (240, 480, 720)  # A clear result ends the looking.
CLEAR = 1.5  # Standard errors.
MIN_GAIN = 0.01  # Scenes and flowers gain under 0.005 from middle blocks, and faces 0.02.
LARGE_GAIN, LARGE_LOSS_RATIO = 0.02, 0.8  # Signs, tiles and scans lose 0.2 to 0.6 as much.
MIN_SIZE_GAIN, SIZE_GAIN_SHARE = 0.02, 0.15  # Of the score, or of what it lacks if that is more.
TUNING_LOSS_RATIO, TUNING_SCORE = 0.35, 0.95
CHANGED_IMAGES, MIN_CHANGED_IN_CLASS = 200, 4
MAX_CHANGE_HARM, MAX_CLASS_HARM = 0.1, 0.5


class Bench(Protocol):
    def richest(self, size: int) -> str:
        """The widest set of features that this data can afford."""

    def encode(
        self, size: int, features: str, images: Sequence[ImageRecord], change: str | None = None
    ) -> Encoded: ...


@dataclass(frozen=True)
class Comparison:
    """Richer features against the last layer's, at one size."""

    features: str
    last: Trial
    rich: Trial

    @property
    def gain(self) -> float:
        return self.rich.score - self.last.score

    @property
    def large(self) -> bool:
        return self.gain >= LARGE_GAIN and self.rich.loss <= LARGE_LOSS_RATIO * self.last.loss

    @property
    def evidence(self) -> str:
        return (
            f"a pilot on {len(self.last.chances):,} training images scored {self.rich.score:.1%} "
            f"with middle blocks and {self.last.score:.1%} without"
        )


@dataclass
class Pilot:
    sample: Sequence[ImageRecord]
    bench: Bench
    task: TaskName
    _comparisons: dict[int, Comparison] = field(default_factory=dict)

    def choose_size(self, features: str) -> tuple[int, str]:
        """The size, and a clause that says why. `features` may be `auto`."""
        if len(self.sample) <= FEW_IMAGES:
            return FULL, f"a pilot needs over {FEW_IMAGES} images to show that less is safe"
        try:
            tried = self.bench.richest(SMALL) if features == "auto" else features
        except ScenepipeError:  # If its cause is not the size, the full size raises it again.
            return FULL, f"this model cannot run at {SMALL} px"
        if features == "auto" and self._compare(SMALL).large:
            return SMALL, f"middle blocks gain much here; {FULL} px takes four times as long"

        def trial(size: int, count: int) -> Trial:
            if features != "auto":
                return try_out(self.bench.encode(size, features, self.sample[:count]), self.task)
            kept = tried if size == SMALL else "last"  # The small ones are at hand.
            return try_out(
                self.bench.encode(size, kept, self.sample[:count]).last_layer(), self.task
            )

        for count in SIZE_LOOKS:
            small, full = trial(SMALL, count), trial(FULL, count)
            gain, error = full.gain_over(small)
            needed = max(MIN_SIZE_GAIN, SIZE_GAIN_SHARE * (1 - small.score))
            if abs(gain - needed) > CLEAR * error or count >= len(self.sample):
                break
        evidence = (
            f"a pilot on {len(small.chances):,} training images scored {small.score:.1%} at "
            f"{SMALL} px and {full.score:.1%} at {FULL} px"
        )
        if gain > needed:
            return FULL, f"{evidence}, so the smaller size would cost accuracy"
        return SMALL, f"{evidence}, which is not worth four times the time"

    def choose_features(self, size: int) -> tuple[str, str]:
        if size == FULL and SMALL in self._comparisons:
            return "last", "these images need detail, not middle blocks"
        if self.bench.richest(size) == "last":
            return "last", "this model has no wider features that would fit in memory"
        comparison = self._compare(size)
        return comparison.features if comparison.gain >= MIN_GAIN else "last", comparison.evidence

    def tuning_would_pay(self, size: int) -> bool:
        """The last layer misses most of what the middle blocks know, and there is room to gain."""
        found = self._comparisons.get(size)
        if found is None or found.rich.score > TUNING_SCORE:
            return False
        return found.large and found.rich.loss <= TUNING_LOSS_RATIO * found.last.loss

    def harmful_augmentations(self, size: int) -> list[str]:
        """The augmentations after which images no longer look like their class.

        It takes the richest features to see that: the last layer hardly knows left from right.
        """
        sample, features = self.sample[: FEATURE_LOOKS[-1]], self.bench.richest(size)
        count = min(CHANGED_IMAGES, len(sample) // 3)
        if not count:
            return []
        versions = [self.bench.encode(size, features, sample[:count], c) for c in (None, *CHANGES)]
        fitted = self.bench.encode(size, features, sample[count:])
        task = task_for(self.task, sample)
        plain, *changed = try_on_others(fitted, versions, task)
        members = task.targets(sample[:count])
        members = members[:, members.sum(axis=0) >= MIN_CHANGED_IN_CLASS]

        def harms(trial: Trial) -> bool:
            falls = plain.chances - trial.chances
            worst_class = (falls @ members / members.sum(axis=0)).max(initial=0)
            return bool(falls.mean() > MAX_CHANGE_HARM or worst_class > MAX_CLASS_HARM)

        return [name for name, trial in zip(CHANGES, changed, strict=True) if harms(trial)]

    def _compare(self, size: int) -> Comparison:
        if size not in self._comparisons:
            features = self.bench.richest(size)
            for count in FEATURE_LOOKS:
                encoded = self.bench.encode(size, features, self.sample[:count])
                last, rich = (try_out(each, self.task) for each in (encoded.last_layer(), encoded))
                found = Comparison(features, last, rich)
                gain, error = found.rich.gain_over(found.last)
                if gain + CLEAR * error < MIN_GAIN or count >= len(self.sample):
                    break
            self._comparisons[size] = found
        return self._comparisons[size]
