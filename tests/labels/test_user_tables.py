"""The reader that label tables and corrections.csv share."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.user_tables import read_table


def read(text):
    return read_table(text, "t.csv", {"filepath", "label"}.issubset)


@given(
    labels=st.lists(st.text("abé -", min_size=1).map(str.strip).filter(bool), max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from([[], [["Survey"], ["", ""]], [["Name", "Jo"]]]),
    header=st.sampled_from([["file_path", "label"], ["File Path", " LABEL", ""]]),
)
def test_a_table_reads_the_same_however_it_is_written(labels, delimiter, end, title, header):
    rows = [[f"my photo {number}.jpg", label] for number, label in enumerate(labels)]
    table = read(end.join(map(delimiter.join, [*title, header, *rows])))
    assert table.delimiter == delimiter
    assert [row.cells for row in table.rows] == rows


def test_rows_know_their_lines_and_may_be_pasted_from_a_spreadsheet():
    table = read('file_path,label,note\n\n1.jpg,a,"two\nlines"\n2.jpg\tb, c\n')
    assert table.rows == [(3, ["1.jpg", "a", "two\nlines"]), (5, ["2.jpg", "b, c"])]


@pytest.mark.parametrize("below", ["2.jpg,b\n", '2.jpg,"b"\n'])
def test_an_open_quote_does_not_swallow_the_rows_below(below):
    with pytest.raises(ScenepipeError, match="line 2: a quote is not closed"):
        read(f'file_path,label\n1.jpg,"a\n{below}')


def test_a_table_without_the_header_is_none():
    assert read("1.jpg,a\n") is None
