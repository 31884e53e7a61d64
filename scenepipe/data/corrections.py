"""Reads corrections.csv, which relabels or excludes pictures without touching them."""

from pathlib import Path

from scenepipe.data.names import PathMatcher, composed
from scenepipe.data.spreadsheet import typed_rows, typed_text, unescape
from scenepipe.errors import bad_rows, some
from scenepipe.files import Row

Corrections = dict[str, str | None]  # A picture's new class, or None to exclude it.


def read_corrections(path: Path, pictures: list[Row]) -> Corrections:
    """Rows are `file_path, label`, or `file_path, given, suggested, score` as the audit writes."""
    matcher = PathMatcher(row["file_path"] for row in pictures)
    classes = {composed(name): name for name in {row["class_name"] for row in pictures}}
    corrections: Corrections = {}
    problems = []
    for line, text in enumerate(typed_text(path.read_bytes(), path.name).splitlines(), 1):
        # Rows pasted from a spreadsheet have tabs whatever the rest of the file has.
        readings = [
            cells for delimiter in "\t;," for _, cells in typed_rows(text, delimiter, path.name)
        ]
        if not text.strip(' \t;,"') or any(_is_header(cells) for cells in readings):
            continue
        failures = []
        for cells in [cells for cells in readings if 2 <= len(cells) <= 4]:
            try:
                picture = matcher.match(cells[0])
                label = _label(cells[1] if len(cells) == 2 else cells[2], classes)
                if corrections.setdefault(picture, label) != label:
                    raise LookupError(f"{picture} is corrected before in another way")
                break
            except LookupError as failure:
                failures.append(str(failure))
        else:
            failures.append("expected a path, then a class or the word exclude")
            problems.append(f"line {line}: {failures[0]}")
    if problems:
        raise bad_rows(path.name, problems)
    return corrections


def _is_header(cells: list[str]) -> bool:
    return len(cells) > 1 and cells[0].lower().replace(" ", "_") in ("file_path", "path")


def _label(typed: str, classes: dict[str, str]) -> str | None:
    for name in (typed, unescape(typed)):
        if composed(name) in classes:
            return classes[composed(name)]
    if typed.lower() in ("exclude", "(exclude)"):
        return None
    raise LookupError(f"{typed} is neither exclude nor a class ({some(sorted(classes))})")
