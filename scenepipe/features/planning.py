"""Decides each `auto` of the `model` section, and describes the result."""

from collections.abc import Sequence

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.records import ImageRecord, TaskName, class_list
from scenepipe.data.dataset import InputsDescription
from scenepipe.features import pilot
from scenepipe.features.advice import tuning_advice
from scenepipe.features.encoder import Encoder, Engine
from scenepipe.features.engines import choose_engine
from scenepipe.features.job import Job
from scenepipe.features.preparers import Ensemble, Preparer, Shrinker
from scenepipe.features.trials import Encoded
from scenepipe.images.intensity import training_decoding
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.models.intermediate_features import FEATURE_SETS
from scenepipe.models.params import ModelParams
from scenepipe.models.ridge import affordable, telling_sample
from scenepipe.models.weights import find_weights

GIVEN = "set in params.yaml"


class Planner:
    """It is also the pilot's bench, on which features are tried at each size."""

    def __init__(
        self,
        model: ModelParams,
        task: TaskName,
        train: Sequence[ImageRecord],
        validation_size: int,
        job: Job,
    ) -> None:
        self.model, self.train, self.job = model, train, job
        self.weights = find_weights(model.names, model.weights) if model.pretrained else []
        self.revisions = [member.revision for member in self.weights]
        self.decoding = training_decoding(train, job.bands)
        self.pilot = pilot.Pilot([train[index] for index in telling_sample(train)], self, task)
        self._fitted_size = len(train) + validation_size
        self._encoders: dict[int, list[Encoder]] = {}
        self._engines: list[Engine] = []

    def plan(self) -> tuple[Preparer, InputsDescription]:
        model = self.model
        size, size_reason = self._image_size()
        features, features_reason = self._features(size)
        harmful = self.pilot.harmful_augmentations(size) if model.kind == "fine_tune" else []
        preprocess = self._preprocessing(size)
        ensemble = self._ensemble(size, features) if model.is_frozen else None
        outlines = [encoder.outline for encoder in self._at(size)] if ensemble else []
        parameters = sum(outline.parameters for outline in outlines)
        worth_tuning = len(outlines) == 1 and self.pilot.tuning_would_pay(size)
        for other in self._encoders.keys() - {size}:
            del self._encoders[other]

        description = InputsDescription(
            kind=model.kind,
            task=self.pilot.task,
            model=model.names,
            frozen=model.is_frozen,
            image_size=size,
            resize=preprocess.resize,
            interpolation=preprocess.interpolation,
            levels=list(self.decoding.levels or ()) or None,
            bands=list(self.decoding.bands or ()) or None,
            image_size_reason=size_reason,
            features=features,
            features_reason=features_reason,
            advice=tuning_advice(len(self.train), size, parameters) if worth_tuning else "",
            mirror=model.mirror,
            precision=ensemble.precisions if ensemble else [model.precision],
            weights_revision=self.revisions,
            features_device=ensemble.device if ensemble else None,
            layers="".join(f"{outline.layers}\n" for outline in outlines),
            frozen_parameters=parameters,
            feature_widths=ensemble.widths if ensemble else [],
            last_layers=ensemble.last_layers if ensemble else [],
            harmful_augmentations=harmful,
        )
        return ensemble or Shrinker(preprocess, self.job), description

    def richest(self, size: int) -> str:
        classes, last = len(class_list(self.train)), self._width(size, "last")
        for name in reversed(FEATURE_SETS):
            width = self._width(size, name)
            if width > last and affordable(self._fitted_size, width, classes, self.model.is_frozen):
                return name
        return "last"

    def encode(
        self, size: int, features: str, images: Sequence[ImageRecord], change: str | None = None
    ) -> Encoded:
        return self._ensemble(size, features).encode(f"Pilot at {size} px", images, change)

    def _image_size(self) -> tuple[int, str]:
        if self.model.image_size != "auto":
            return self.model.image_size, GIVEN
        if self.model.pretrained:
            return self.pilot.choose_size(self.model.features)
        return pilot.FULL, "simple_cnn was published at this size"

    def _features(self, size: int) -> tuple[str, str]:
        if not self.model.pretrained:
            return "last", "simple_cnn has no pretrained blocks to read"
        if self.model.features == "auto":
            return self.pilot.choose_features(size)
        names = list(FEATURE_SETS)
        if names.index(self.model.features) > names.index(richest := self.richest(size)):
            raise ScenepipeError(
                f"model.features is {self.model.features}, but with this model and these images "
                f"and classes, nothing wider than {richest} fits in memory. Choose that, or auto."
            )
        return self.model.features, GIVEN

    def _preprocessing(self, size: int) -> Preprocessing:
        interpolation = "bicubic" if self.model.pretrained else "bilinear"
        return Preprocessing(size, self.model.resize, interpolation, self.decoding)

    def _at(self, size: int) -> list[Encoder]:
        if size not in self._encoders:
            preprocess, mirror = self._preprocessing(size), self.model.mirror
            self._encoders[size] = [Encoder(w, preprocess, mirror, self.job) for w in self.weights]
        return self._encoders[size]

    def _width(self, size: int, features: str) -> int:
        return sum(sum(encoder.outline.widths[features]) for encoder in self._at(size))

    def _ensemble(self, size: int, features: str) -> Ensemble:
        encoders, asked = self._at(size), self.model.precision
        if not self._engines:  # What int8 does to a backbone hardly depends on size or features.
            sample, task = self.pilot.sample, self.pilot.task
            self._engines = [choose_engine(e, features, asked, sample, task) for e in encoders]
        return Ensemble(list(zip(encoders, self._engines, strict=True)), features)
