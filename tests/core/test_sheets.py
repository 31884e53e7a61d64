import codecs
import io
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.records import Skipped
from scenepipe.core.sheets import write_escaped, write_sheet
from scenepipe.core.tables import Table


def test_only_a_sheet_with_accents_starts_with_the_mark_that_excel_needs(tmp_path):
    path = tmp_path / "sheet.csv"
    write_sheet(path, ["file_path"], [["sea.jpg"]])
    assert path.read_bytes() == b"file_path\nsea.jpg\n"
    write_sheet(path, ["file_path"], iter([["sea.jpg"], ["forêt.jpg"]]))
    assert path.read_bytes() == codecs.BOM_UTF8 + "file_path\nsea.jpg\nforêt.jpg\n".encode()


def test_a_stream_gets_no_mark():
    stream = io.StringIO()
    write_escaped(stream, ["file_path"], [["forêt.jpg"]])
    assert stream.getvalue() == "file_path\nforêt.jpg\n"


@given(st.lists(st.builds(Skipped, st.text(), st.text()), max_size=3))
def test_a_table_for_people_reads_back_as_written(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "sheet.csv"
    table = Table(path, Skipped, ("file_path", "reason"), for_people=True)
    table.write(Path(), records)
    assert table.read(Path()) == table.parse(path.read_bytes()) == records
