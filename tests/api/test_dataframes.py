"""A DataFrame becomes a source that the usual readers read as the frame meant it."""

import numpy as np
import pandas as pd
import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.labels.read import read_manifest
from scenepipe.data.params import Reading
from scenepipe.images.source import open_source
from scenepipe.project.dataframes import FrameSource
from tests.drawing import write


@pytest.fixture
def read(tmp_path):
    """Gives each row's labels, split and group. `None` is for an unlabelled image."""

    def read(label, names=None, options=None, **columns):
        names = names or [f"a/{number}.jpg" for number in range(len(label))]
        for name in names:
            write(tmp_path, name, name.encode())
        frame = pd.DataFrame(
            {"path": [tmp_path / name for name in names], "label": label} | columns
        )
        source = FrameSource.of(frame, options or {})
        source.write(tmp_path / "links")
        opened, listed = open_source(tmp_path / "links"), source.columns["path"]
        assert [opened.read(path).decode() for path in listed] == names
        assert set(opened.files) == {*listed, "labels.csv"}
        manifest = read_manifest(opened, sorted(listed), Reading(**source.options))
        return pd.DataFrame(
            [
                (manifest.labels.get(p), manifest.split_of(p), manifest.groups.get(p))
                for p in listed
            ],
            columns=["labels", "split", "group"],
            dtype=object,
        )

    return read


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (["NA", "a, b", None, ""], [("NA",), ("a, b",), None, None]),
        (["007", "7", "007", "a|b"], [("007",), ("7",), ("007",), ("a|b",)]),
        ([1, 2, np.nan, 1], [("1",), ("2",), None, ("1",)]),
        (pd.array([0, 1, pd.NA, 1], "Int64"), [("0",), ("1",), None, ("1",)]),
        (pd.Categorical(["x", "y", None, "x"], ["z", "y", "x"]), [("x",), ("y",), None, ("x",)]),
        ([True, False, True, False], [("True",), ("False",), ("True",), ("False",)]),
        ([["b", "a, c"], [], None, "b"], [("a, c", "b"), (), None, ("b",)]),
        ([np.array([3, 1]), {1}, (2,), np.nan], [("1", "3"), ("1",), ("2",), None]),
        ([[0, 1, 1], [1, 0, 0], [0, 0, 0], None], [("1", "2"), ("0",), (), None]),
    ],
)
def test_labels_may_be_text_numbers_categories_or_lists(read, label, expected):
    assert read(label).labels.tolist() == expected


def test_images_of_one_name_in_several_and_hidden_folders_stay_apart(read):
    names = ["one/a.jpg", "two/a.jpg", ".cache/a.jpg", "_.cache/a.jpg", "two/ b\n.jpg"]
    assert read(list("vwxyz"), names).labels.tolist() == [(label,) for label in "vwxyz"]


@pytest.mark.parametrize(
    ("folders", "columns", "expected"),
    [
        (("train", "test"), {}, ["train", "test"]),
        (("lab_test", "field"), {}, ["train", "train"]),
        (("predict", "field"), {}, ["train", "train"]),
        (("train", "test"), {"split": ["val", None] * 2}, ["validation", "train"]),
        (("a", "b"), {"subset": ["train", "test"] * 2}, ["train", "test"]),
        (("a", "b"), {"is_valid": [False, True] * 2}, ["train", "validation"]),
        (("a", "b"), {"Split": ["test"] * 4, "options": {"split_column": "none"}}, ["train"] * 2),
    ],
)
def test_the_split_is_the_columns_or_that_of_plainly_named_folders(
    read, folders, columns, expected
):
    names = [f"{folder}/{number}.jpg" for number in range(2) for folder in folders]
    assert read(list("aabb"), names, **columns).split.tolist() == expected * 2


@pytest.mark.parametrize(
    ("column", "options"), [("group", {}), ("patient_id", {}), ("who", {"group_column": "who"})]
)
def test_groups(read, column, options):
    groups = read(list("abababab"), options=options, **{column: [1, 1, 2, 2, 3, 3, 4, None]}).group
    assert groups[0] == groups[1] != groups[2]
    assert not groups[7]


def test_groups_under_an_unusual_name_are_found_as_in_a_table(read):
    herds = [number // 4 for number in range(60)]
    extra = {"embedding": [np.ones(2)] * 60, "weight": np.arange(60) / 7, "Label ": "x"}
    groups = read(["abc"[herd % 3] for herd in herds], Herde=herds, **extra).group
    assert pd.factorize(groups)[0].tolist() == herds


def test_a_named_index_is_a_column(tmp_path):
    write(tmp_path, "a.jpg")
    frame = pd.DataFrame({"path": [tmp_path / "a.jpg"], "label": "a", "patient": 7})
    assert FrameSource.of(frame.set_index(["path", "patient"]), {}).columns["patient"] == ["7"]


def test_a_missing_label_is_unlabelled_also_with_a_separator(read):
    labels = read(["a;b", "a", None, "b"], options={"separator": ";"}).labels
    assert labels.tolist() == [("a", "b"), ("a",), None, ("b",)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"path": [], "label": []}, "empty"),
        ({"file": ["a"], "label": ["a"]}, "one column called path. It has: file, label"),
        ({"path": "a.jpg", "label": np.arange(30) / 7}, "no regression"),
        ({"path": ["gone.jpg", None], "label": ["a", "b"]}, "2 of .* name no file: gone.jpg"),
    ],
)
def test_a_bad_frame_is_explained(columns, message):
    with pytest.raises(ScenepipeError, match=message):
        FrameSource.of(pd.DataFrame(columns), {})


def test_a_file_of_the_users_among_the_links_is_not_removed(read, tmp_path):
    write(tmp_path, "links/images/mine.jpg")
    with pytest.raises(ScenepipeError, match=r"mine\.jpg"):
        read(["a", "b"])
    assert (tmp_path / "links/images/mine.jpg").exists()
