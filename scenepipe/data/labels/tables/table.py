"""A table that names images: its header, its rows and the column with the names."""

import posixpath
from collections import Counter
from dataclasses import dataclass

import pandas as pd

from scenepipe.core.records import SplitName
from scenepipe.data.labels.split_names import set_mentioned
from scenepipe.data.labels.tables import headers
from scenepipe.data.labels.tables.matching import Images, Matching, closest_matching, folder_of
from scenepipe.data.labels.tables.parsing import (
    TOP,
    delimited_cells,
    is_json,
    json_cells,
    outer,
    sample,
)
from scenepipe.data.names import stem
from scenepipe.data.user_tables import header_names
from scenepipe.images.decoding import named_like_an_image


@dataclass(eq=False)
class LabelTable:
    path: str
    cells: pd.DataFrame  # By line number. Columns without a name are called 1, 2 and so on.
    path_column: str
    matching: Matching
    has_header: bool
    overlong: list[int]  # The lines with more cells than the header.

    @property
    def split_name(self) -> SplitName | None:
        """The set that the table's own name or its folder mentions."""
        name = stem(posixpath.basename(self.path))
        return set_mentioned(name) or self.matching.images.set_of(self.path)

    def column(self, typed: str) -> str | None:
        """The column that a parameter means, in any letter case."""
        if typed in self.cells:
            return typed
        names = dict(zip(header_names(list(self.cells)), self.cells, strict=True))
        return names.get(header_names([typed])[0])

    def lists_classes(self) -> bool:
        """A short table of `0,cat` and `1,dog` fits images called 0.jpg and 1.jpg by chance."""
        return (
            len(self.cells) < len(self.matching.images.paths) / 2
            and len(self.cells.columns) > 1
            and not headers.is_called(self.path_column, headers.PATH[:-1])
            and self.cells[self.path_column].str.isdigit().all()
            and all(self.cells[column].is_unique for column in self.cells)
        )

    def is_about_the_images(self) -> bool:
        """Most rows name images, or they name a good part of them. A README does neither."""
        names = sample(self.cells[self.path_column].unique().tolist())
        hits = self.matching.count(names)
        if hits < 2 and not (self.split_name and hits):
            return False
        share = hits / len(names)
        return share > 0.5 or share * len(self.cells) >= 0.3 * len(self.matching.images.paths)


def read_table(path: str, text: str, images: Images) -> LabelTable | None:
    """None if no column names images."""
    base = folder_of(path)

    def hits(cells: list[str]) -> int:
        return closest_matching(images, base, cells)[1]

    keyed = is_json(text)
    cells = json_cells(text, path) if keyed else delimited_cells(text, path, hits)
    if cells is None or not (found := _naming_columns(cells, images, base)):
        return None
    if keyed:
        column = _path_column({column: str(column) for column in found}, cells)
        return LabelTable(path, cells, str(column), found[column], True, [])
    if list(found) == [0] and (line := _short_header_line(cells, found[0])):
        cells.loc[line] = ["", *cells.loc[line].tolist()[:-1]]
    else:
        line = _header_line(cells, found)
    header = [] if line is None else cells.loc[line].tolist()
    column = _path_column({at: header[int(at)] if header else "" for at in found}, cells)
    rows = _data_rows(cells, line, column, found[column])
    width = _width(header) if header else _width((rows != "").any().tolist())
    width = max(width, int(column) + 1)
    overlong = rows.index[(rows.iloc[:, width:] != "").any(axis="columns")].tolist()
    names = _column_names(header[:width] or [""] * width)
    rows = rows.iloc[:, :width].set_axis(names, axis="columns")
    return LabelTable(path, rows, names[int(column)], found[column], bool(header), overlong)


def _naming_columns(cells: pd.DataFrame, images: Images, base: str) -> dict[int | str, Matching]:
    """The columns that name about as many images as any."""
    rows = cells.iloc[sample(range(len(cells)))]
    tried = {
        column: closest_matching(images, base, rows[column].tolist())
        for column in outer(list(cells))
    }
    best = max((count for _, count in tried.values()), default=0)
    return {column: how for column, (how, count) in tried.items() if best and count >= 0.8 * best}


def _path_column(names: dict[int | str, str], cells: pd.DataFrame) -> int | str:
    """Row numbers fit images called 1.jpg and 2.jpg by chance, so any other column wins."""

    def doubt(column: int | str) -> tuple[bool, int, bool]:
        numbers = cells[column].iloc[-1].isdigit()
        return numbers, headers.rank(names[column], headers.PATH), not names[column]

    return min(names, key=doubt)


def _header_line(cells: pd.DataFrame, found: dict[int | str, Matching]) -> int | None:
    """Titles can stand above the header, and rows for missing images below it."""
    usual_width = (cells.head(10 * TOP) != "").sum(axis="columns").median()
    comments = cells.head(TOP)[0].str.startswith("#")
    named = unnamed = None
    for line, row in cells.head(TOP).iterrows():
        names = [row[column] for column in found]
        is_comment = comments[line] and comments.sum() > 1
        is_title = is_comment or (row != "").sum() < min(2, usual_width)
        if not is_title and any(headers.is_called(name, headers.PATH) for name in names):
            named = line
        elif any(matching.find(row[column]) for column, matching in found.items()):
            break
        elif not is_title and not any(map(_looks_like_a_row, names)):
            unnamed = line if _width(row.tolist()) >= usual_width - 1 else unnamed
    return named or unnamed


def _short_header_line(cells: pd.DataFrame, matching: Matching) -> int | None:
    """A header with no name for the first column, as CelebA's and those that R writes."""
    top = cells.head(TOP)
    first = next((at for at, name in enumerate(top[0]) if matching.find(name)), 0)
    if not first or headers.is_called(name := top[0].iloc[first - 1], headers.PATH):
        return None
    [header, *rows] = (_width(row) for row in top.iloc[first - 1 :].to_numpy().tolist())
    is_short = header > 1 and set(rows) == {header + 1} and not named_like_an_image(name)
    return int(top.index[first - 1]) if is_short and not name.startswith("#") else None


def _looks_like_a_row(name: str) -> bool:
    return named_like_an_image(name) or any(map(str.isdigit, name))


def _data_rows(
    cells: pd.DataFrame, header: int | None, column: int | str, matching: Matching
) -> pd.DataFrame:
    """Without titles, comments, and the repeats of the header that joining two files leaves."""
    if header is None:
        top = cells[column].head(TOP).items()
        first = (line for line, name in top if named_like_an_image(name) or matching.find(name))
        rows = cells.loc[next(first, 0) :]
    else:
        rows = cells.loc[header + 1 :]
        alike = rows[rows[column] == cells.loc[header, column]]
        rows = rows.drop(alike.index[(alike == cells.loc[header]).all(axis="columns")])
    marked = rows[column][rows[0].str.startswith("#")]
    return rows.drop([line for line, name in marked.items() if not matching.find(name)])


def _width(cells: list[object]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def _column_names(header: list[str]) -> list[str]:
    names = [name or str(position) for position, name in enumerate(header, 1)]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}.{at}" for at, name in enumerate(names, 1)]
