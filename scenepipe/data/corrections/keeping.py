"""Opens a project's corrections.csv, and holds it against the decisions that were seen before."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.errors import bad_rows, printable, some
from scenepipe.core.paths import original_root
from scenepipe.core.records import ImageRecord, in_words
from scenepipe.core.sheets import write_sheet
from scenepipe.data.corrections.decisions import Catalogue, Corrections, Decision
from scenepipe.data.corrections.edits import path_cell
from scenepipe.data.corrections.ledger import Ledger, LedgerError
from scenepipe.data.corrections.lines import HEADER, marks_cell
from scenepipe.data.corrections.sheet import ANOTHER_IMAGE, Row, Sheet
from scenepipe.data.user_tables import typed_text


def all_images(root: Path) -> list[ImageRecord]:
    return [image for table in paths.ANNOTATIONS.values() for image in table.read(root)]


def read_corrections(root: Path, catalogue: Catalogue) -> Corrections:
    """For the split stage. It keeps the decisions, and prints what a user should know of them."""
    text = typed_text((root / paths.CORRECTIONS).read_bytes(), paths.CORRECTIONS.name)
    sheet, ledger = Sheet(text, catalogue), Ledger(root)
    problems, notices = dict(sheet.problems), _notices(sheet)
    try:
        problems |= as_problems(strayed(sheet, ledger))
        remember(sheet, ledger)  # Also the good rows of a file that has bad ones.
        if lost := missing(sheet.corrections, catalogue, ledger):
            notices.append(missing_notice(lost))
    except LedgerError as error:
        notices.append(str(error))
    for notice in notices:
        print(notice)
    refuse(problems)
    rows = (
        (path_cell(d), sheet.vocabulary.cell(d.labels), d.sha256, marks_cell(d.marks))
        for d in sheet.decisions
    )
    write_sheet(root / paths.CORRECTIONS_READ, HEADER, rows)
    return sheet.corrections


def refuse(problems: dict[int, str]) -> None:
    if problems:
        raise bad_rows(paths.CORRECTIONS.name, by_line(problems))


def by_line(problems: dict[int, str]) -> list[str]:
    return [f"line {number}: {problem}" for number, problem in sorted(problems.items())]


def strayed(sheet: Sheet, ledger: Ledger) -> list[Row]:
    """The rows without a sha256 whose name now fits another image than it first did."""
    meant = ledger.names()
    return [
        row
        for row, decision in _untied(sheet)
        if meant.get(row.entry.name, decision.sha256) != decision.sha256
    ]


def remember(sheet: Sheet, ledger: Ledger) -> None:
    mistaken = {row.decision for row in strayed(sheet, ledger)}
    decisions = [decision for decision in sheet.decisions if decision not in mistaken]
    names = {row.entry.name: decision.sha256 for row, decision in _untied(sheet)}
    if ledger.remember(decisions, names):
        make_split_run_again(ledger.root)


def make_split_run_again(root: Path) -> None:
    """Otherwise a file that is put back to what `split` last read would look up to date."""
    (original_root(root) / paths.CORRECTIONS_READ).unlink(missing_ok=True)


def missing(now: Corrections, catalogue: Catalogue, ledger: Ledger) -> list[Decision]:
    """Each image's newest decision, where the file lacks it or has an older one."""
    return [
        replace(history[-1], file_path=path)
        for path, history in histories(catalogue, ledger).items()
        if not history[-1].agrees(now.get(path))
    ]


def histories(catalogue: Catalogue, ledger: Ledger) -> dict[str, list[Decision]]:
    """The decisions, oldest first, by the present path of each image that is still there."""
    found: dict[str, list[Decision]] = {}
    for decision in ledger.decisions():
        if image := catalogue.holding(decision.sha256, decision.file_path):
            found.setdefault(image.file_path, []).append(decision)
    return found


def described(decision: Decision) -> str:
    labels = "exclude" if decision.labels is None else in_words(decision.labels) or "no label"
    return printable(f"{decision.file_path}: {labels}")


def missing_notice(lost: list[Decision], limit: int = 8) -> str:
    listed = some(map(described, lost), limit, "\n  ")
    return (
        f"corrections.csv lacks {len(lost):,} of the decisions that it once had:\n  {listed}\n"
        "`scenepipe corrections restore` puts them back. If you removed them on purpose, "
        "`scenepipe corrections forget` stops this notice."
    )


def _untied(sheet: Sheet) -> list[tuple[Row, Decision]]:
    return [(row, row.decision) for row in sheet.rows if row.decision and not row.entry.sha256]


def as_problems(rows: list[Row]) -> dict[int, str]:
    return {row.line: ANOTHER_IMAGE.format(name=row.entry.name) for row in rows}


def _notices(sheet: Sheet) -> list[str]:
    loose = [row for row, _ in _untied(sheet) if not sheet.catalogue.has_exactly(row.entry.name)]
    kinds = {
        "the image is gone, so the row does nothing": [r for r in sheet.rows if not r.decision],
        "the image was found under another name": [r for r in sheet.rows if r.moved],
        "the edited second cell counts, not the third": [r for r in sheet.rows if r.overruled],
        "the name is not a whole path; `scenepipe corrections tie` fixes its meaning": loose,
    }
    notices = [
        f"corrections.csv, line {some(str(row.line) for row in rows)}: {words}."
        for words, rows in kinds.items()
        if rows
    ]
    uses = Counter(name for decision in sheet.decisions for name in decision.labels or ())
    # The rarest first, where a mistyped name would be.
    if added := sorted(filter(uses.get, sheet.vocabulary.added), key=uses.__getitem__):
        counted = some(f"{name} ({uses[name]:,})" for name in added)
        notices.append(f"corrections.csv adds these classes: {counted}.")
    return notices
