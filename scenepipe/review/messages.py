"""What the page may send."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from scenepipe.core.records import Labels
from scenepipe.data.corrections.decisions import KEEP, Edit, Wish

MAX_IMAGES = 1000  # In one request.


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Wanted(Message):
    """A screen of a view."""

    view: str
    group: str = ""  # For the view `similar`, an image's id.
    seen: Annotated[list[str], Field(max_length=1_000_000)] = []
    size: Annotated[int, Field(ge=1, le=MAX_IMAGES)] = 48


class Ids(Message):
    ids: Annotated[list[str], Field(max_length=MAX_IMAGES)]


class Verdict(Message):
    id: str
    action: Literal["label", "add", "remove", "keep", "exclude"]
    labels: Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=10_000)] = []

    @property
    def wish(self) -> Wish:
        names = Labels(tuple(self.labels))
        edits = {"add": Edit(add=names), "remove": Edit(remove=names)}
        wishes: dict[str, Wish] = {"label": names, "keep": KEEP, "exclude": None, **edits}
        return wishes[self.action]


class Verdicts(Message):
    """Saved together, and undone together. Sent twice under one name, they are saved once."""

    batch: Annotated[str, Field(max_length=100)]
    verdicts: Annotated[list[Verdict], Field(min_length=1, max_length=MAX_IMAGES)]


class Undo(Message):
    batch: str
