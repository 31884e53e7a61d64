"""How a user's settings are joined with a release's."""

import io

import yaml
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.project.editing import Merge, round_trip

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

    merged = Merge("params.yaml", restore=True).run(BASE, file.getvalue(), NEW)
    expected = as_text(NEW)
    expected["data"]["source"] = mine["data"]["source"]
    expected["train"] |= {key: mine["train"][key] for key in train}
    assert as_text(merged) == expected
    for comment in (b"# new words", b"# where they are", b"# A new section.", b"# 0 for none"):
        assert merged.count(comment) == 1
    assert b"# old words" not in merged
    assert Merge("params.yaml", restore=True).run(BASE, merged, NEW) == merged


def test_added_dropped_and_changed_defaults_are_told():
    mine = BASE.replace(b"gone: 1", b"gone: 2").replace(b"  epochs: 10 ", b"  # ")
    merge = Merge("params.yaml", restore=True)
    assert as_text(merge.run(BASE, mine, NEW)) == as_text(NEW)
    assert sorted(merge.added) == ["data.labels", "folds", "train.epochs"]
    assert merge.notes == [
        "params.yaml no longer has data.gone, which was 2.",
        "train.rate had the old default, 0.1, and is now auto.",
    ]


def test_a_graph_keeps_the_users_deps_commands_and_removals():
    base = b"a:\n  cmd: one\n  deps: [x, y, z]\nb:\n  cmd: two\n"
    mine = b"a:\n  cmd: nice one\n  deps: [x, y, own]\n  frozen: true\n# The end.\n"
    new = b"a:\n  cmd: uno\n  deps: [w, y, z]\nb:\n  cmd: two\n"
    merge = Merge("dvc.yaml", restore=False)
    merged = merge.run(base, mine, new)
    stage = {"cmd": "nice one", "deps": ["w", "y", "own"], "frozen": "true"}
    assert as_text(merged) == {"a": stage}
    assert merge.notes == ["dvc.yaml keeps your a.cmd; this release has uno."]
    assert merged.count(b"# The end.") == 1
