"""The `model` section of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from scenepipe.core.params import Section
from scenepipe.images.preprocessing import Resize
from scenepipe.inference.card import Kind

FROM_SCRATCH: tuple[Kind, ...] = "simple_cnn", "custom"  # The names that are no timm model.


class WeightsParams(Section):
    """Where the weights lie. Which ones they are, featurize has recorded."""

    model_config = ConfigDict(extra="ignore")

    weights: str


class ModelParams(Section):
    name: str | Annotated[list[str], Field(min_length=1)]
    weights: str
    frozen: bool | Literal["auto"]
    features: Literal["auto", "last", "light", "medium", "wide"]
    image_size: Annotated[int, Field(ge=16, le=2048)] | Literal["auto"]
    resize: Resize
    precision: Literal["auto", "int8", "fp32"]
    mirror: bool

    @property
    def names(self) -> list[str]:
        return [self.name] if isinstance(self.name, str) else self.name

    @property
    def pretrained(self) -> bool:
        return not any(name in FROM_SCRATCH for name in self.names)

    @property
    def is_frozen(self) -> bool:
        return self.pretrained if self.frozen == "auto" else self.frozen

    @property
    def kind(self) -> Kind:
        for kind in FROM_SCRATCH:
            if kind in self.names:
                return kind
        return "head" if self.is_frozen else "fine_tune"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.names) > 1 and not self.pretrained:
            raise ValueError(
                "A list in model.name joins pretrained backbones. Take simple_cnn and custom out "
                "of it."
            )
        if self.is_frozen and not self.pretrained:
            raise ValueError(f"{self.kind} has no weights to freeze. Set model.frozen to auto.")
        if self.mirror and not self.is_frozen:
            raise ValueError(
                "model.mirror needs a frozen backbone. Use train.augment.flip instead."
            )
        return self
