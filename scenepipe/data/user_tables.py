"""Reads the tables that people type or export: label tables and corrections.csv."""

import csv
import io
import re
from typing import TYPE_CHECKING

from scenepipe.core.errors import ScenepipeError

if TYPE_CHECKING:
    import pandas as pd


def typed_text(data: bytes, file_name: str) -> str:
    try:
        text = data.decode("utf-8-sig")
        if "\0" not in text:
            return text
    except UnicodeDecodeError:
        pass
    raise ScenepipeError(f'{file_name} is not UTF-8 text. Save it as "CSV UTF-8".')


def header_names(cells: list[str]) -> list[str]:
    """Without case, spaces or punctuation, so that `File path` and `file_path` are one name."""
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def read_cells(text: str, delimiter: str, file_name: str) -> "pd.DataFrame":
    """Every cell as trimmed text, indexed by line number. Short rows end in empty cells.

    A space as the delimiter stands for any run of spaces.
    """
    import pandas as pd  # Here, since the split stage needs only the rest of this module.

    lines = io.StringIO(text, newline=None)
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        width = 1 + max(map(len, rows), default=0)
        lines.seek(0)
        cells = pd.read_csv(
            lines,
            sep=delimiter,
            names=range(width),
            index_col=False,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise ScenepipeError(f"{file_name}: a quote above may not be closed ({error}).") from None
    cells.index += 1
    return cells.apply(_trimmed)


def _trimmed(column: "pd.Series") -> "pd.Series":
    """Trimming every cell of a thousand 0/1 columns would take longer than all the rest."""
    return column.str.strip() if any(cell != cell.strip() for cell in column.unique()) else column
