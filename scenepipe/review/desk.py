"""A library with its decisions and its features, and the standing that follows from them."""

import threading
from collections.abc import Iterable

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.data.corrections.deciding import Batch, Choice, Decider
from scenepipe.data.corrections.decisions import Wish
from scenepipe.review.library import Library
from scenepipe.review.space import Space
from scenepipe.review.stamps import stamp
from scenepipe.review.standing import Standing


class Desk:
    def __init__(self, library: Library) -> None:
        self.library, self.space = library, Space(len(library.images))
        self.decider = Decider(library.images, library.task)
        self._turn = threading.Lock()
        self._last: tuple[str, Standing] | None = None

    @property
    def revision(self) -> str:
        """Changes whenever the standing may have, also by another program's edit."""
        return repr((id(self), self.space.size, stamp(paths.CORRECTIONS)))

    def standing(self) -> Standing:
        with self._turn:
            revision = self.revision
            if not self._last or self._last[0] != revision:
                decisions, classes = self.decider.current(), self.decider.classes()
                self._last = revision, Standing(self.library, self.space, decisions, classes)
            return self._last[1]

    def row(self, image_id: str) -> int:
        if image_id not in self.library.row_of_id:
            raise ScenepipeError("That image is no longer in data.source. Reload the page.")
        return self.library.row_of_id[image_id]

    def rows(self, ids: Iterable[str]) -> list[int]:
        """Without those that are gone."""
        return [self.library.row_of_id[each] for each in ids if each in self.library.row_of_id]

    def decide(self, wishes: dict[str, Wish]) -> Batch:
        """No view shows a suggestion for the reserve, so a first label there is a random one."""
        rows = map(self.row, wishes)
        return self.decider.decide(
            [
                Choice(self.library.images[row].file_path, wish, bool(self.library.reserved[row]))
                for row, wish in zip(rows, wishes.values(), strict=True)
            ]
        )
