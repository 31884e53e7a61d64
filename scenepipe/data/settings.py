"""The `data` section of params.yaml."""

from typing import Annotated

from pydantic import Field

from scenepipe.params import Section


class DataParams(Section):
    source: Annotated[str, Field(min_length=1)]
    max_skipped: Annotated[float, Field(ge=0, le=1)]
