"""Our own tables give back what was written."""

import csv
from pathlib import Path

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.records import ImageRecord, Skipped
from scenepipe.core.sheets import escape
from scenepipe.core.tables import Table

NAMES = st.text("a1 ,;\"'=+-@\t\r\n\u00ea\udce9", max_size=6)


@given(st.lists(st.tuples(NAMES, NAMES), max_size=5))
def test_any_name_survives_our_tables_and_stays_text_in_a_sheet(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    records = [Skipped(*row) for row in rows]
    for for_people in (False, True):
        table = Table(path, Skipped, ("file_path", "reason"), for_people)
        table.write(Path(), records)
        assert table.read(Path()) == records
    assert not any(escape(first).lstrip().startswith(tuple("=+-@")) for first, _ in rows)


@given(st.lists(st.lists(st.text('a ,"[]', min_size=1, max_size=5) | st.just('["a"]')), min_size=1))
def test_any_labels_survive_a_table_that_pandas_reads_alike(tmp_path_factory, labels):
    table = Table(
        tmp_path_factory.getbasetemp() / "t.csv", ImageRecord, ("file_path", "class_name", "sha256")
    )
    images = [ImageRecord("NA", "001", tuple(names)) for names in labels]
    table.write(Path(), images)
    assert table.read(Path()) == images
    with table.path.open(newline="") as file:
        cells = list(csv.DictReader(file))
    assert pd.read_csv(table.path, dtype=str, keep_default_na=False).to_dict("records") == cells
