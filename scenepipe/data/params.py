"""The `data` section of params.yaml."""

import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator

from scenepipe.images.params import BandParams, SourceParams

AUTO, FOLDERS, NAMES, NONE = "auto", "folders", "names", "none"
FOLDER_LEVEL = re.compile(rf"{FOLDERS}(?:-([1-9]))?")  # folders-2 for patient7/benign/1.png
Text = Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class Reading:
    """How to find the labels in a source, with or without a project."""

    labels: str = AUTO
    path_column: str = AUTO
    label_column: str = AUTO
    split_column: str = AUTO
    group_column: str = AUTO
    group_pattern: str = NONE
    separator: str = AUTO
    exclude: tuple[str, ...] = ()
    task: str = AUTO
    max_skipped: float = 1  # The share of a table's rows that may name no image.
    classes: tuple[str, ...] = ()  # Those of a model, if the images are to score it.
    root: Path | None = None  # The project, whose data/labels may hold tables.

    @property
    def names_a_table(self) -> bool:
        return self.labels not in (AUTO, NAMES, NONE) and not FOLDER_LEVEL.fullmatch(self.labels)

    @property
    def class_level(self) -> int:
        match = FOLDER_LEVEL.fullmatch(self.labels)
        return int(match[1] or 1) if match else 1


class DataParams(SourceParams, BandParams):
    model_config = ConfigDict(extra="forbid")

    labels: Text
    path_column: Text
    label_column: Text
    split_column: Text
    group_column: Text
    group_pattern: Text
    separator: Text
    exclude: tuple[Text, ...]
    task: Literal["auto", "single", "multi"]
    max_skipped: Annotated[float, Field(ge=0, le=1)]

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_pattern_needs_no_list(cls, patterns: object) -> object:
        return [patterns] if isinstance(patterns, str) else patterns

    def reading(self, root: Path) -> Reading:
        return Reading(**self.model_dump(include={f.name for f in fields(Reading)}), root=root)
