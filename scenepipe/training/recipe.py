"""The `train` section of params.yaml, and what each `auto` in it becomes."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import Section
from scenepipe.core.paths import CUSTOM
from scenepipe.data.dataset import Dataset
from scenepipe.inference.card import Kind
from scenepipe.models.calibration import MIN_GROUPS, count_groups
from scenepipe.models.task import Task, is_imbalanced, rare_classes
from scenepipe.training.hooks import Hooks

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
    class_weights: str  # none, balanced, or adjusted for rare classes alone.
    blocks: int | str
    backbone_rate: float
    augment: list[str]
    operating_point: OperatingPoint | None


KINDS: tuple[Kind, ...] = "head", "fine_tune", "simple_cnn", "custom"
AUTO: dict[str, tuple[Any, ...]] = {  # For each of KINDS.
    "learning_rate": (0.002, 0.001, 0.001, 0.001),
    "warmup": (0.2, 0.15, 0.15, 0.15),
    "weight_decay": (0.05, 0.05, 0.0, 0.01),
    "label_smoothing": (0.1, 0.1, 0.0, 0.0),
    "dropout": (0.4, 0.0, 0.5, 0.0),
}
BATCH_SIZES = (2, 128), (8, 32), (32, 32), (8, 32)  # The smallest and largest, for each of KINDS.
STEPS_PER_EPOCH = 32  # A small set gets smaller batches, so that it still gets this many steps.
MAX_WARMUP_EPOCHS = 2
MANY_IMAGES = 6000  # With fewer, the head's network should stay near ridge's answer.
CNN_FULL_RATE_SIZE = 64  # In pixels.


def resolve(
    params: TrainParams, hooks: Hooks, task: Task, train: Dataset, batch_norm: bool = False
) -> Recipe:
    """Decide each `auto`. `batch_norm` says whether a backbone that is to be fine-tuned has it."""
    description, targets = train.description, task.targets(train.images)
    kind = description.kind
    _check_params(params, task, kind)
    _check_hooks(hooks, params, kind)

    auto = {name: values[KINDS.index(kind)] for name, values in AUTO.items()}
    smallest, largest = BATCH_SIZES[KINDS.index(kind)]
    auto["batch_size"] = min(max(smallest, len(train) // STEPS_PER_EPOCH), largest)
    batch_size = auto["batch_size"] if params.batch_size == "auto" else params.batch_size
    auto["learning_rate"] = round(auto["learning_rate"] * _rate_scale(train, batch_size, hooks), 6)
    auto["schedule"] = "cosine"
    auto["warmup"] = min(auto["warmup"], MAX_WARMUP_EPOCHS / params.epochs)
    # Transformers lose what they learnt at the rates that networks with batch norm need.
    auto["backbone_rate"] = 0.1 if batch_norm else 0.02
    can_adjust = rare_classes(targets) & (count_groups(targets, train.groups) >= MIN_GROUPS)
    auto["class_weights"] = "adjusted" if task.exclusive and can_adjust.any() else "none"
    # Smoothing would drown a rare class's evidence.
    if is_imbalanced(targets) or not task.exclusive or hooks.loss:
        auto["label_smoothing"] = 0.0

    # A user's loss gets plain labels, which mixup would blend.
    unwanted = [*description.harmful_augmentations, *(["mixup"] if hooks.loss else [])]
    augment = [
        name
        for name, on in params.augment
        if on is True or (on == "auto" and kind == "fine_tune" and name not in unwanted)
    ]
    values = {name: auto[name] if value == "auto" else value for name, value in params}
    values |= {"augment": augment, "operating_point": params.operating_point.point(task)}
    return Recipe(kind=kind, **values)


def _rate_scale(train: Dataset, batch_size: int, hooks: Hooks) -> float:
    """The factor on the learning rate in AUTO."""
    description = train.description
    if description.kind == "simple_cnn":
        # Adam moves every weight alike, so the more inputs the first dense layer has, the
        # sooner a step kills its ReLUs. At 224 px and the full rate, none is left.
        return min(1, CNN_FULL_RATE_SIZE / description.image_size)
    if description.kind != "head":
        return 1
    batch_factor = (batch_size / 128) ** 0.5  # Small batches are noisy.
    if hooks.loss:  # Without ridge the network reads every feature, and so takes shorter steps.
        last_share = len(description.last_columns) / sum(description.feature_widths)
        return batch_factor * last_share**0.5
    return batch_factor * min(max(0.25, len(train) / MANY_IMAGES), 1)


def _check_params(params: TrainParams, task: Task, kind: Kind) -> None:
    if kind == "head" and (augment := [name for name, on in params.augment if on is True]):
        raise ScenepipeError(
            f"train.augment.{augment[0]} changes pixels, but a frozen backbone sees each image "
            "once. Set model.frozen to false, or leave it at auto."
        )
    if kind != "fine_tune" and params.blocks != "all":
        raise ScenepipeError(
            "train.blocks applies to a pretrained model with model.frozen set to false."
        )
    if kind == "custom" and params.dropout not in ("auto", 0):
        raise ScenepipeError(
            f"train.dropout cannot reach into your network. Set it to auto, and put nn.Dropout "
            f"in {CUSTOM}."
        )
    if params.class_weights == "balanced" and not task.exclusive:
        raise ScenepipeError(
            "train.class_weights: balanced does not apply to multi-label data, where each label "
            "gets its own threshold. Set it to auto."
        )


def _check_hooks(hooks: Hooks, params: TrainParams, kind: Kind) -> None:
    """A hook takes effect, or the stage says why it cannot."""
    if kind == "custom" and hooks.network is None:
        raise ScenepipeError(
            f"model.name is custom, so {CUSTOM} must define network(num_classes, image_size)."
        )
    if kind != "custom" and hooks.network is not None:
        raise ScenepipeError(
            f"{CUSTOM} defines network, but model.name names another model. Set model.name to "
            "custom, or rename the hook to _network."
        )
    if kind == "head" and hooks.augment:
        raise ScenepipeError(
            f"{CUSTOM} defines augment, but a frozen backbone sees each image once. Set "
            "model.frozen to false, or rename the hook to _augment."
        )
    if hooks.loss and params.label_smoothing not in ("auto", 0):
        raise ScenepipeError(
            f"train.label_smoothing is part of the loss that {CUSTOM} replaces. Set it to auto, "
            "and smooth the labels in your loss."
        )
    if hooks.loss and params.augment.mixup is True:
        raise ScenepipeError(
            f"train.augment.mixup blends labels, but the loss in {CUSTOM} gets plain ones. "
            "Set it to auto."
        )
