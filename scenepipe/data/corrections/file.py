"""What users can do to a project's corrections.csv through us. No stage calls this."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from scenepipe.core import paths
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import write_bytes
from scenepipe.data.corrections import keeping
from scenepipe.data.corrections.decisions import Catalogue, Decision
from scenepipe.data.corrections.edits import Draft
from scenepipe.data.corrections.ledger import Ledger
from scenepipe.data.corrections.sheet import Row, Sheet
from scenepipe.data.user_tables import typed_text

LOCK = Path(".dvc/tmp/corrections.lock")  # Not the file itself, which each write replaces.


class CorrectionFile:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.ledger = catalogue, Ledger()

    @classmethod
    def of_project(cls) -> "CorrectionFile":
        if not paths.PARAMS.exists():
            raise ScenepipeError("Run this in a project's folder, beside its params.yaml.")
        return cls(Catalogue(keeping.all_images(Path()), paths.LABELLING.read(Path()).task))

    def data(self) -> bytes:
        return paths.CORRECTIONS.read_bytes() if paths.CORRECTIONS.exists() else b""

    def sheet(self, data: bytes, assumed: dict[str, str] | None = None) -> Sheet:
        return Sheet(typed_text(data, paths.CORRECTIONS.name), self.catalogue, assumed)

    @contextmanager
    def locked(self) -> Iterator[bytes]:
        """The file's content, which no other process of ours changes meanwhile."""
        with FileLock(LOCK):
            yield self.data()

    def write(self, draft: Draft, before: bytes) -> bytes:
        """Returns the new content."""
        text = draft.text()
        # Excel on Windows reads UTF-8 only after a byte-order mark.
        marked = before.startswith(BOM_UTF8) or (before.isascii() and not text.isascii())
        data = text.encode("utf-8-sig" if marked else "utf-8")
        keeping.make_split_run_again(Path())
        write_bytes(paths.CORRECTIONS.resolve(), data)
        return data

    def missing(self) -> list[Decision]:
        with self.locked() as data:
            return self._missing(self._read(data))

    def restore(self) -> list[Decision]:
        with self.locked() as data:
            sheet = self._read(data)
            if lost := self._missing(sheet):
                draft = Draft(sheet)
                draft.put(lost)
                self.write(draft, data)
        return lost

    def tie(self) -> int:
        """Give each row the sha256 of the image that it first meant, and count those rows."""
        with self.locked() as data:
            meant = self.ledger.names()
            sheet = self._read(data, assumed=meant)
            keeping.refuse(sheet.problems)
            hashes = {
                row.line: row.decision.sha256 if row.decision else meant[row.entry.name]
                for row in sheet.rows
                if not row.entry.sha256
            }
            if hashes:
                draft = Draft(sheet)
                draft.tie(hashes)
                self.write(draft, data)
        return len(hashes)

    def forget(self) -> tuple[list[Decision], list[Row]]:
        """Accept the file as it is. Returns what it lacks, and the rows that mean a new image."""
        with self.locked() as data:
            sheet = self._read(data)
            lost, strayed = self._missing(sheet), keeping.strayed(sheet, self.ledger)
            histories = keeping.histories(self.catalogue, self.ledger)
            dropped = [
                decision
                for path in (decision.file_path for decision in lost)
                for decision in histories[path]
                if not decision.agrees(sheet.corrections.get(path))
            ]
            self.ledger.forget(dropped, [row.entry.name for row in strayed])
            keeping.remember(sheet, self.ledger)
        return lost, strayed

    def _missing(self, sheet: Sheet) -> list[Decision]:
        return keeping.missing(sheet.corrections, self.catalogue, self.ledger)

    def _read(self, data: bytes, assumed: dict[str, str] | None = None) -> Sheet:
        """The decisions are kept, as when a stage reads them."""
        sheet = self.sheet(data, assumed)
        keeping.remember(sheet, self.ledger)
        return sheet
