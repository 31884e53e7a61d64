"""The `split` section of params.yaml."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from scenepipe.core.params import Section
from scenepipe.core.records import ImageRecord, SplitName


class SplitParams(Section):
    seed: Annotated[int, Field(ge=0)]
    validation: Annotated[float, Field(gt=0, lt=1)]
    test: Annotated[float, Field(ge=0, lt=1)]

    def shares(self, images: Iterable[ImageRecord]) -> dict[SplitName, float]:
        """The sets that the data lacks, each with its share of what the one before it leaves."""
        supplied = {image.supplied_split for image in images}
        shares = {SplitName.TEST: self.test, SplitName.VALIDATION: self.validation}
        return {name: share for name, share in shares.items() if share and name not in supplied}
