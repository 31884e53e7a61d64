"""The `train` section of params.yaml, and what each `auto` in it becomes."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import Section
from scenepipe.data.dataset import Dataset
from scenepipe.inference.card import Kind
from scenepipe.models.task import IMBALANCE, Task, is_uneven

Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Goal = Annotated[float, Field(gt=0, lt=1)] | Literal["none"]


class AugmentParams(Section):
    flip: bool | Auto
    crop: bool | Auto
    colour: bool | Auto
    mixup: bool | Auto


@dataclass(frozen=True)
class OperatingPoint:
    class_name: str
    measure: str  # sensitivity or specificity
    value: float


class OperatingParams(Section):
    class_name: str
    sensitivity: Goal
    specificity: Goal

    def point(self, task: Task) -> OperatingPoint | None:
        goals = [(name, value) for name, value in self if isinstance(value, float)]
        if not goals and self.class_name == "none":
            return None
        if not task.exclusive or len(task.classes) != 2:
            raise ScenepipeError(
                "train.operating_point needs two classes, and one label for each image. "
                "Set its three values to none."
            )
        if len(goals) != 1 or self.class_name not in task.classes:
            raise ScenepipeError(
                f"train.operating_point needs a class_name ({' or '.join(task.classes)}), and "
                "either its sensitivity or its specificity, such as 0.95."
            )
        return OperatingPoint(self.class_name, *goals[0])


class TrainParams(Section):
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    epochs: Count
    patience: Annotated[int, Field(ge=0)]
    batch_size: Count | Auto
    learning_rate: Positive | Auto
    schedule: Literal["auto", "cosine", "constant"]
    warmup: Share | Auto
    weight_decay: Annotated[float, Field(ge=0)] | Auto
    label_smoothing: Share | Auto
    dropout: Share | Auto
    class_weights: Literal["auto", "balanced", "none"]
    blocks: Count | Literal["all"]
    backbone_rate: Positive | Auto
    augment: AugmentParams
    operating_point: OperatingParams


@dataclass(frozen=True)
class Recipe:
    """TrainParams with every `auto` decided."""

    kind: Kind
    seed: int
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    schedule: str
    warmup: float
    weight_decay: float
    label_smoothing: float
    dropout: float
    class_weights: str
    blocks: int | str
    backbone_rate: float
    augment: list[str]
    operating_point: OperatingPoint | None

    @property
    def lifts(self) -> bool:
        return self.class_weights != "none"

    @property
    def class_ratio(self) -> float:
        """The decision is made as if no class were more than this many times another."""
        return {"none": math.inf, "lifted": IMBALANCE, "balanced": 1}[self.class_weights]


AUTO: dict[str, dict[Kind, Any]] = {
    "learning_rate": {"head": 0.002, "fine_tune": 0.001, "simple_cnn": 0.001},
    "schedule": {"head": "cosine", "fine_tune": "cosine", "simple_cnn": "constant"},
    "warmup": {"head": 0.2, "fine_tune": 0.15, "simple_cnn": 0.0},
    "weight_decay": {"head": 0.05, "fine_tune": 0.05, "simple_cnn": 0.0},
    "label_smoothing": {"head": 0.1, "fine_tune": 0.1, "simple_cnn": 0.0},
    "dropout": {"head": 0.4, "fine_tune": 0.0, "simple_cnn": 0.5},
}
STEPS_PER_EPOCH = 32  # A small set gets smaller batches, so that it still gets this many steps.
BATCH_SIZES: dict[Kind, tuple[int, int]] = {
    "head": (2, 128),
    "fine_tune": (8, 32),
    "simple_cnn": (32, 32),
}
MAX_WARMUP_EPOCHS = 2
MANY_IMAGES = 6000  # With fewer, the head's network should stay near ridge's answer.


def decide(params: TrainParams, task: Task, train: Dataset, batch_norm: bool = False) -> Recipe:
    inputs, targets = train.description, task.targets(train.images)
    kind, (smallest, largest) = inputs.kind, BATCH_SIZES[inputs.kind]
    auto = {name: values[kind] for name, values in AUTO.items()} | {
        "batch_size": min(max(smallest, len(targets) // STEPS_PER_EPOCH), largest),
        "class_weights": "lifted" if task.exclusive and is_uneven(targets) else "none",
        # Transformers lose what they learnt at the rates that networks with batch norm need.
        "backbone_rate": 0.1 if batch_norm else 0.02,
    }
    auto["warmup"] = min(auto["warmup"], MAX_WARMUP_EPOCHS / params.epochs)
    asked = dict(params)

    def chosen(name: str) -> Any:
        return auto[name] if asked[name] == "auto" else asked[name]

    if kind == "head":
        steadiness = (chosen("batch_size") / 128) ** 0.5  # Small batches are noisy.
        evidence = min(max(0.25, len(targets) / MANY_IMAGES), 1)
        auto["learning_rate"] = round(auto["learning_rate"] * steadiness * evidence, 6)
    if is_uneven(targets) or not task.exclusive:
        auto["label_smoothing"] = 0.0  # It would drown a small class's evidence.
    values = {name: chosen(name) for name in asked}

    def augments(name: str, on: bool | Auto) -> bool:
        return (
            kind == "fine_tune" and name not in inputs.harmful_augmentations if on == "auto" else on
        )

    augment = [name for name, on in params.augment if augments(name, on)]
    if kind == "head" and augment:
        raise ScenepipeError(
            f"train.augment.{augment[0]} changes pixels, but a frozen backbone sees each image "
            "once. Set model.frozen to false, or leave it at auto."
        )
    if kind != "fine_tune" and params.blocks != "all":
        raise ScenepipeError(
            "train.blocks applies to a pretrained model with model.frozen set to false."
        )
    if params.class_weights == "balanced" and not task.exclusive:
        raise ScenepipeError(
            "train.class_weights: balanced needs one label for each image. Set it to auto: each "
            "of several labels gets its own threshold."
        )
    values |= {"augment": augment, "operating_point": params.operating_point.point(task)}
    return Recipe(kind=kind, **values)
