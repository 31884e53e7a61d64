"""The params that say how to open data.source. Every stage that reads images needs them."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator

from scenepipe.core.params import Section, load_params
from scenepipe.images.source import Source, open_source


class SourceParams(Section):
    model_config = ConfigDict(extra="ignore")  # build_annotations checks the whole section.

    source: Annotated[str, Field(min_length=1)]
    zip_encoding: str

    @field_validator("zip_encoding")
    @classmethod
    def _is_an_encoding_of_names(cls, name: str) -> str:
        with suppress(LookupError, ValueError):
            if b"a/b.jpg".decode(name) == "a/b.jpg":
                return name
        raise ValueError(
            f"data.zip_encoding is {name or 'empty'}, but should be utf-8 or a code page such as "
            "cp850 or cp932."
        )

    def open(self, root: Path) -> Source:
        return open_source(root / self.source, self.zip_encoding)


class BandParams(Section):
    model_config = ConfigDict(extra="ignore")

    bands: Literal["auto"] | list[int]

    @field_validator("bands")
    @classmethod
    def _fit_in_rgb(cls, bands: str | list[int]) -> str | list[int]:
        if isinstance(bands, list) and not (1 <= len(bands) <= 3 and min(bands) >= 1):
            raise ValueError(
                f"data.bands is {bands}, but should be auto, or a list of one to three bands that "
                "are counted from 1, such as [4, 3, 2]."
            )
        return bands


def project_bands(root: Path) -> tuple[int, ...] | None:
    bands = load_params(root, "data", BandParams).bands
    return None if bands == "auto" else tuple(bands)


def project_source(root: Path) -> Source:
    return load_params(root, "data", SourceParams).open(root)
