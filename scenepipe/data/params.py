"""The `data` section of params.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from scenepipe.images.params import BandParams, SourceParams

AUTO, FOLDERS, NAMES, NONE = "auto", "folders", "names", "none"
MAX_LOOSE = 0.05


@dataclass(frozen=True)
class Reading:
    """How to find the labels in a source, with or without a project."""

    labels: str = AUTO
    label_column: str = AUTO
    group_column: str = AUTO
    task: str = AUTO
    max_missing: float = 1  # The share of a table's rows that may name no image.
    max_loose: float = MAX_LOOSE  # The share of the images that may lie beside the classes.
    classes: tuple[str, ...] = ()  # Those of a model, if the images are to score it.


class DataParams(SourceParams, BandParams):
    model_config = ConfigDict(extra="forbid")

    labels: Annotated[str, Field(min_length=1)]  # auto, folders, names, none or a table's path
    label_column: Annotated[str, Field(min_length=1)]
    group_column: Annotated[str, Field(min_length=1)]
    task: Literal["auto", "single", "multi"]
    max_skipped: Annotated[float, Field(ge=0, le=1)]

    @property
    def reading(self) -> Reading:
        return Reading(
            self.labels,
            self.label_column,
            self.group_column,
            self.task,
            max_missing=self.max_skipped,
            max_loose=max(self.max_skipped, MAX_LOOSE),
        )
