"""Chooses the image size, the features and the augmentations by a linear probe on training images.

The limits were set on seven kinds of image.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.groups import group_ids
from scenepipe.core.records import ImageRecord, TaskName
from scenepipe.features.encoder import AUGMENTATIONS
from scenepipe.features.extraction import Extractor
from scenepipe.features.linear_probe import Encoded, LinearProbe, ProbeResult
from scenepipe.models.intermediate_features import FEATURE_SETS
from scenepipe.models.params import ModelParams
from scenepipe.models.task import task_for

SMALL, FULL = 112, 224
GIVEN = "set in params.yaml"
FEW_IMAGES = 300  # For so few, the full size costs only seconds.
# A comparison takes more images, in these steps, until it is this many standard errors clear.
FEATURE_SAMPLES, SIZE_SAMPLES, CLEAR = (500, 1000), (240, 480, 720), 1.5
MIN_GAIN = 0.01  # From intermediate features, scenes and flowers gain under 0.005, and faces 0.02.
LARGE_GAIN, LARGE_LOSS_RATIO = 0.02, 0.8  # Signs, tiles and scans lose 0.2 to 0.6 as much.
MIN_SIZE_GAIN, SIZE_GAIN_SHARE = 0.02, 0.15  # Of the score, or of what it lacks if that is more.
AUGMENTED_IMAGES, MIN_AUGMENTED_IN_CLASS = 200, 4
MAX_HARM, MAX_CLASS_HARM = 0.1, 0.5  # What an augmentation may take from the score.


@dataclass(frozen=True)
class _Comparison:
    """A set of features against the last layer alone, at one size."""

    features: str
    last: ProbeResult
    wider: ProbeResult

    @property
    def gain(self) -> float:
        return self.wider.score - self.last.score

    @property
    def large(self) -> bool:
        return self.gain >= LARGE_GAIN and self.wider.loss <= LARGE_LOSS_RATIO * self.last.loss


@dataclass
class AutomaticSettings:
    """Each choice comes with a clause that says why, for the terminal, the card and the report."""

    model: ModelParams
    task: TaskName
    extractor: Extractor
    _comparisons: dict[int, _Comparison] = field(default_factory=dict)

    def image_size(self) -> tuple[int, str]:
        if self.model.image_size != "auto":
            return self.model.image_size, GIVEN
        if not self.model.pretrained:
            return FULL, "the default for a network that is not pretrained"
        if len(self.extractor.sample) <= FEW_IMAGES:
            return FULL, "there are too few images to test a smaller size"
        try:
            self.extractor.widest_features(SMALL)
        except ScenepipeError:  # If its cause is not the size, the full size raises it again.
            return FULL, f"this model cannot run at {SMALL} px"
        if self.model.features == "auto" and self._compare_features(SMALL).large:
            return SMALL, f"intermediate features gain much here, and {FULL} px is 4 times slower"
        return self._compare_sizes()

    def features(self, size: int) -> tuple[str, str]:
        if not self.model.pretrained:
            return "last", "only a pretrained backbone has intermediate features"
        asked, widest = self.model.features, self.extractor.widest_features(size)
        if asked != "auto":
            names = list(FEATURE_SETS)
            if names.index(asked) > names.index(widest):
                raise ScenepipeError(
                    f"model.features is {asked}, but with this model and these images and classes, "
                    f"nothing wider than {widest} fits in memory. Choose that, or auto."
                )
            return asked, GIVEN
        if size == FULL and SMALL in self._comparisons:
            return "last", "these images need detail, not intermediate features"
        if widest == "last":
            return "last", "this model has no intermediate features that would fit in memory"
        found = self._compare_features(size)
        reason = (
            f"{_scored(found.wider)} with intermediate features and {found.last.score:.1%} without"
        )
        return found.features if found.gain >= MIN_GAIN else "last", reason

    def harmful_augmentations(self, size: int) -> list[str]:
        """The augmentations after which images no longer look like their class.

        It takes the widest features to see that: the last layer hardly knows left from right.
        """
        sample, features = self.extractor.sample, self.extractor.widest_features(size)
        tested, fitted = _split_by_group(sample, min(AUGMENTED_IMAGES, len(sample) // 3))
        if not tested or not fitted:
            return []
        task = task_for(self.task, sample)
        probe = LinearProbe(self.extractor.encode(size, features, fitted), task)
        plain = probe.evaluate(self.extractor.encode(size, features, tested))
        members = task.targets(tested)
        members = members[:, members.sum(axis=0) >= MIN_AUGMENTED_IN_CLASS]

        def harms(name: str) -> bool:
            augmented = probe.evaluate(self.extractor.encode(size, features, tested, name))
            falls = plain.scores - augmented.scores
            worst_class = (falls @ members / members.sum(axis=0)).max(initial=0)
            return bool(falls.mean() > MAX_HARM or worst_class > MAX_CLASS_HARM)

        return list(filter(harms, AUGMENTATIONS))

    def _compare_sizes(self) -> tuple[int, str]:
        def probe(size: int, count: int) -> ProbeResult:
            images, asked = self.extractor.sample[:count], self.model.features
            if asked != "auto":
                return self._probe(self.extractor.encode(size, asked, images))
            cached = self._comparisons[size].features if size in self._comparisons else "last"
            return self._probe(self.extractor.encode(size, cached, images).last_layer())

        for count in SIZE_SAMPLES:
            small, full = probe(SMALL, count), probe(FULL, count)
            gain, error = full.gain_over(small)
            needed = max(MIN_SIZE_GAIN, SIZE_GAIN_SHARE * (1 - small.score))
            if abs(gain - needed) > CLEAR * error or count >= len(self.extractor.sample):
                break
        evidence = f"{_scored(small)} at {SMALL} px and {full.score:.1%} at {FULL} px"
        if gain > needed:
            return FULL, f"{evidence}, so the smaller size would cost accuracy"
        return SMALL, f"{evidence}, which is not worth four times the time"

    def _compare_features(self, size: int) -> _Comparison:
        if size not in self._comparisons:
            sample, features = self.extractor.sample, self.extractor.widest_features(size)
            for count in FEATURE_SAMPLES:
                encoded = self.extractor.encode(size, features, sample[:count])
                last, wider = self._probe(encoded.last_layer()), self._probe(encoded)
                gain, error = wider.gain_over(last)
                if gain + CLEAR * error < MIN_GAIN or count >= len(sample):
                    break
            self._comparisons[size] = _Comparison(features, last, wider)
        return self._comparisons[size]

    def _probe(self, encoded: Encoded) -> ProbeResult:
        return LinearProbe(encoded, task_for(self.task, encoded.images)).out_of_fold


def _scored(result: ProbeResult) -> str:
    return f"a linear probe on {len(result.images):,} training images scored {result.score:.1%}"


def _split_by_group(
    images: Sequence[ImageRecord], count: int
) -> tuple[list[ImageRecord], list[ImageRecord]]:
    """`count` images from the first groups, and all the images of the other groups."""
    groups = group_ids(images)
    first = sorted(range(len(images)), key=groups.__getitem__)[:count]
    taken = {groups[index] for index in first}
    others = [image for image, group in zip(images, groups, strict=True) if group not in taken]
    return [images[index] for index in first], others
