"""The reader that label tables and corrections.csv share."""

import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.user_tables import read_rows


def read(text):
    return list(read_rows(text, ",", "t.csv"))[1:]


def test_rows_know_their_lines_and_may_be_pasted_from_a_spreadsheet():
    rows = read('file_path,label,note\n\n1.jpg,a,"two\nlines"\n2.jpg\tb, c\n')
    assert rows == [(3, ["1.jpg", "a", "two\nlines"]), (5, ["2.jpg", "b, c"])]


@pytest.mark.parametrize("below", ["2.jpg,b\n", '2.jpg,"b"\n'])
def test_an_open_quote_does_not_swallow_the_rows_below(below):
    with pytest.raises(ScenepipeError, match="line 2: a quote is not closed"):
        read(f'file_path,label\n1.jpg,"a\n{below}')
