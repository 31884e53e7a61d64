"""How a user's settings and lists are joined with a release's."""

import io

import yaml
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.project.editing import round_trip
from scenepipe.project.upgrade.merge_text import merge_text
from scenepipe.project.upgrade.merge_yaml import merge_yaml

BASE = b"""\
# Every default.
data:
  source: sample.zip  # old words
  gone: 1

train:
  epochs: 10          # the best is kept
  rate: 0.1
"""
NEW = b"""\
# Every default.
data:
  source: sample.zip  # new words
  labels: auto        # where they are

train:
  epochs: 10          # the best is kept
  rate: auto

# A new section.
folds:
  count: 5            # 0 for none
"""
WORDS = st.text("ab01 #:'\"-é[", min_size=1, max_size=8) | st.sampled_from(["no", "001", "1e-06"])
VALUES = WORDS | st.integers() | st.booleans() | st.lists(WORDS, min_size=1, max_size=3)


def as_text(data):
    return yaml.load(data, yaml.BaseLoader)


@given(st.dictionaries(st.sampled_from(["epochs", "rate", "own"]), VALUES), VALUES)
def test_every_value_of_the_users_and_every_new_comment_survives(train, source):
    params, file = round_trip().load(BASE), io.BytesIO()
    params["data"]["source"] = source
    params["train"].update(train)
    round_trip().dump(params, file)
    mine = as_text(file.getvalue())

    merged = merge_yaml("params.yaml", BASE, file.getvalue(), NEW, complete=True).text
    expected = as_text(NEW)
    expected["data"]["source"] = mine["data"]["source"]
    expected["train"] |= {key: mine["train"][key] for key in train}
    assert as_text(merged) == expected
    for comment in (b"# new words", b"# where they are", b"# A new section.", b"# 0 for none"):
        assert merged.count(comment) == 1
    assert b"# old words" not in merged
    assert as_text(merge_yaml("params.yaml", NEW, merged, NEW, complete=True).text) == expected


def test_added_dropped_and_changed_defaults_are_told():
    mine = BASE.replace(b"gone: 1", b"gone: 2").replace(b"  epochs: 10 ", b"  # ")
    merged = merge_yaml("params.yaml", BASE, mine, NEW, complete=True)
    assert sorted(merged.added) == ["data.labels", "folds", "train.epochs"]
    assert merged.dropped == {"data.gone": 2}
    assert merged.new_defaults == {"train.rate": (0.1, "auto")}
    assert as_text(merged.text) == as_text(NEW)


def test_a_graph_keeps_the_users_deps_commands_and_removals():
    base = b"a:\n  cmd: one\n  deps: [x, y, z]\nb:\n  cmd: two\n"
    mine = b"a:\n  cmd: nice one\n  deps: [x, y, own]\n  frozen: true\n# The end.\n"
    new = b"a:\n  cmd: uno\n  deps: [w, y, z]\nb:\n  cmd: two\n"
    merged = merge_yaml("dvc.yaml", base, mine, new, complete=False)
    stage = {"cmd": "nice one", "deps": ["w", "y", "own"], "frozen": "true"}
    assert as_text(merged.text) == {"a": stage}
    assert merged.overruled == {"a.cmd": "uno"}
    assert merged.text.count(b"# The end.") == 1


def test_a_list_takes_an_added_line_but_not_a_second_pin():
    base, new = b"a==1\nc==1\n", b"a==2\nc==2\n"
    assert merge_text("requirements.txt", base, b"a==1\nb==1\nc==1\n", new) == new + b"b==1\n"
    assert merge_text("requirements.txt", base, b"a==3\nc==1\n", new) is None
    assert merge_text("docs/a.png", b"\0a", b"\0ab", b"\0c") is None
