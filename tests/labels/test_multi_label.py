"""Tables and folders that give an image several labels, and those that only seem to."""

import json
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.core.files import read_json
from tests.drawing import blotches, encoded, write
from tests.labels.listed import lines_to_paste, manifest_of, places

NAMES = ("desert", "sea", "trees")
TAGS = ["a", "b", "NA", "é", "7"]
KINDS = [*(chosen for size in (1, 2, 3) for chosen in combinations(NAMES, size)), ()]
TRUTH = {f"p{number}.jpg": KINDS[number % len(KINDS)] for number in range(24)}


def table(header, cell, truth=TRUTH):
    return "\n".join([header, *(cell(path, labels) for path, labels in truth.items())]) + "\n"


def listed(separator, header="label", truth=TRUTH):
    return table(f"file,{header}", lambda path, own: f'{path},"{separator.join(own)}"', truth)


def flags(own, yes="1", no="0", separator=","):
    return separator.join(yes if name in own else no for name in NAMES)


def columns(truth=TRUTH, **spelling):
    return table("file,desert,sea,trees", lambda p, own: f"{p},{flags(own, **spelling)}", truth)


def read(text, images=TRUTH, name="m.csv", **params):
    return manifest_of(images, {name: text}, **params)


def studio_task(path, *answers):
    results = ([{"from_name": "scene", "value": {"choices": list(own)}}] for own in answers)
    return {"data": {"image": path}, "annotations": [{"result": each} for each in results]}


SPELLINGS = {
    **{f"divided by {mark!r}": listed(mark) for mark in (",", ", ", ";", "; ", "|")},
    "mixed separators": listed(",").replace("sea,trees", "sea;trees"),
    "Planet": table("image_name,tags", lambda path, own: f"{path[:-4]},{' '.join(own)}"),
    "Python lists": table("file,kinds", lambda path, own: f'{path},"{list(own)}"'),
    "Python tuples": table("file,kinds", lambda path, own: f'{path},"{own or []}"'),
    "NumPy arrays": table("file,kinds", lambda p, own: f"{p},{list(own)}".replace("', '", "' '")),
    "bare lists": table("file,kinds", lambda path, own: f'{path},"[{", ".join(own)}]"'),
    "JSON Lines": table("", lambda path, own: json.dumps({"file_name": path, "labels": own})),
    "a JSON object": json.dumps(TRUTH),
    "Label Studio": json.dumps([studio_task(*row) for row in TRUTH.items()]),
    "0/1 columns": columns(),
    "true and false": columns(yes="TRUE", no="FALSE"),
    "NumPy's numbers": columns(yes="1.000e+00", no="0.000e+00"),
    "crosses": columns(yes="x", no=""),
    "CelebA": "24\n"
    + table("desert sea trees ", lambda path, own: f"{path} {flags(own, ' 1', '-1', ' ')}"),
    "Roboflow": table(
        "filename, desert, sea, trees", lambda path, own: f"{path}, {flags(own, separator=', ')}"
    ),
    "numbers beside": table(
        "file,age,desert,sea,trees,fold",
        lambda path, own: f"{path},{40 + len(path)},{flags(own)},{int(path[1:-4]) % 5}",
    ),
    "NIH": table(
        "Image Index,Finding Labels,View Position",
        lambda path, own: f"{path},{'|'.join(own)},{'AP' if len(path) % 2 else 'PA'}",
    ),
    "a row for each label": table(
        "file,label", lambda path, own: "\n".join(f"{path},{name}" for name in own or [""])
    ),
}


@pytest.mark.parametrize("task", ["auto", "multi"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_same_labels(spelling, task):
    manifest = read(SPELLINGS[spelling], task=task)
    assert manifest.task == "multi"
    assert manifest.labels == TRUTH


@given(
    st.lists(st.sets(st.sampled_from(TAGS), min_size=2), min_size=2, unique_by=frozenset),
    st.sampled_from([",", ", ", ";", "|"]),
    st.sampled_from(["label", "tags", "Art"]),
)
def test_labels_that_also_stand_alone_are_found_in_any_lists(lists, separator, header):
    kinds = [*({tag} for tag in TAGS), *lists]
    truth = {f"p{number}.jpg": tuple(sorted(own)) for number, own in enumerate(kinds)}
    assert read(listed(separator, header, truth), truth).labels == truth


def test_two_tables_and_either_alone_give_the_same_files(project, photos, capsys):
    for path in TRUTH:
        write(photos, f"images/{path}")
    write(photos, "one.csv", columns().encode())
    write(photos, "two.csv", listed(",", truth={p: own[::-1] for p, own in TRUTH.items()}).encode())
    written = set()
    for labels in ("auto", "one.csv", "two.csv"):
        project.set(data__labels=labels)
        assert project.placed()["images/p3.jpg"] == ("train", '["desert", "sea"]')
        written.update(project.bytes("data/02_intermediate/train.csv"))
    assert len(written) == 1
    assert read_json(project / "data/02_intermediate/task.json") == {"task": "multi"}
    assert "of 24 labelled images, 12 have several and 3 have none" in capsys.readouterr().out


def of_values(values, header="label", name="m.csv", **params):
    truth = {f"p{number}.jpg": (value,) for number, value in enumerate(values * 2)}
    return read(listed("", header, truth), truth, name, **params)


SUITS, RANKS = ("clubs", "hearts", "spades", "diamonds"), [*map(str, range(2, 11)), "ace"]
ONE_NAME_EACH = [
    ["BLUE MORPHO", "BLUE MOON", "MONARCH"],
    ["BIG FOREST", "BIG SEA"],
    ["New York", "York", "Boston"],
    ["joker", *(f"{rank} of {suit}" for rank in RANKS for suit in SUITS)],
    ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
    ["[unknown]", "cat", "(other)"],
]


@pytest.mark.parametrize("header", ["label", "labels", "Art"])
@pytest.mark.parametrize("names", ONE_NAME_EACH, ids=lambda names: names[0])
def test_names_stay_whole(names, header):
    manifest = of_values(names, header)
    assert (manifest.task, manifest.training_classes()) == ("single", set(names))


def test_names_with_spaces_stay_whole_among_several_labels():
    assert of_values(ONE_NAME_EACH[0], task="multi").training_classes() == set(ONE_NAME_EACH[0])
    manifest = of_values(["No Finding", "Lung Opacity|Mass", "Mass", "Lung Opacity"])
    assert manifest.training_classes() == {"No Finding", "Lung Opacity", "Mass"}


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (["orange", "juice", "orange juice"], {"orange", "juice"}),
        (["fig", "pear", "rotten fig", "rotten pear"], {"fig", "pear", "rotten"}),
        (["Aves;Corvus", "Aves;Pica"], {"Aves", "Corvus", "Pica"}),
        (["1", "2", "1,2"], {"1", "2"}),
        (["Flu, viral", "Flu, bacterial"], {"Flu", "viral", "bacterial"}),
    ],
)
def test_where_a_cell_could_be_either_the_param_decides(values, labels):
    with pytest.raises(ScenepipeError, match="could be one name or a list") as error:
        of_values(values)
    whole, divided, *_ = lines_to_paste(error.value)
    assert of_values(values, **whole).training_classes() == set(values)
    assert of_values(values, **divided).training_classes() == labels
    assert of_values(values, task="single").training_classes() == set(values)
    assert of_values(values, task="multi").training_classes() == labels


def test_a_stray_mark_leaves_the_other_lists_divided():
    manifest = read(listed(" ", "tags").replace('p0.jpg,"desert', 'p0.jpg,"sand&amp;'))
    assert manifest.labels == TRUTH | {"p0.jpg": ("sand&amp;",)}


def test_a_vector_in_a_cell_gives_its_positions():
    manifest = of_values(["[0, 1, 1]", "[1, 0, 0]", "[0, 0, 0]"])
    assert list(manifest.labels.values())[:3] == [("1", "2"), ("0",), ()]


def test_a_small_set_is_divided_as_the_training_set_is():
    tables = {"train.csv": listed(";"), "val.csv": "file,label\nv.jpg,sea;desert\nw.jpg,trees\n"}
    manifest = manifest_of([*TRUTH, "v.jpg", "w.jpg"], tables)
    assert places(manifest)["v.jpg"] == ("validation", "desert|sea")


ONE_EACH = {f"p{number}.jpg": (NAMES[number % 3],) for number in range(90)}


def test_rows_that_only_repeat_are_one_label():
    manifest = read(
        table("file,label", lambda p, own: f"{p},{own[0]}\n{p},{own[0]}", ONE_EACH), ONE_EACH
    )
    assert (manifest.task, manifest.labels) == ("single", ONE_EACH)


@pytest.mark.parametrize(
    "text",
    [
        listed(",", truth=ONE_EACH) + "p0.jpg,sea\n",
        columns(ONE_EACH | {"p0.jpg": ("desert", "sea")}),
        listed(",", truth=ONE_EACH | {"p0.jpg": ("desert", "sea")}),
        table("file,label,rater", lambda p, own: f"{p},{own[0]},A\n{p},sea,B", ONE_EACH),
        json.dumps([studio_task(path, own, ["sea"]) for path, own in ONE_EACH.items()]),
    ],
    ids=["a repeated row", "two 1s", "one list", "two raters", "two annotations"],
)
def test_slips_and_disagreements_do_not_change_the_task(text):
    with pytest.raises(ScenepipeError, match=r"(?s)several labels to p0.*data\.task: multi"):
        read(text, ONE_EACH)
    assert read(text, ONE_EACH, task="multi").labels["p0.jpg"] == ("desert", "sea")


@pytest.mark.parametrize("spelling", ["0/1 columns", "JSON Lines", "a row for each label"])
def test_one_label_is_never_picked_from_several(spelling):
    with pytest.raises(ScenepipeError, match=r"data\.task: multi"):
        read(SPELLINGS[spelling], task="single")


def test_many_rows_of_zeros_beside_one_label_each():
    truth = {path: own[:1] for path, own in TRUTH.items()}
    with pytest.raises(ScenepipeError, match=r"(?s)a 1 in none.*task: single.*task: multi"):
        read(columns(truth))
    assert read(columns(truth), task="multi").labels == truth
    assert "p7.jpg" not in read(columns(truth), task="single").labels


@pytest.mark.parametrize(
    "tables",
    [
        {"m.csv": columns() + "new.jpg,,,\n"},
        {"m.csv": SPELLINGS["Python lists"] + "new.jpg,\n"},
        {"m.jsonl": SPELLINGS["JSON Lines"] + '{"file_name": "new.jpg", "labels": null}\n'},
        {"m.json": json.dumps([*json.loads(SPELLINGS["Label Studio"]), studio_task("new.jpg")])},
        {"m.csv": columns(), "test.csv": columns({"new.jpg": ()})},
        {"m.csv": listed(" ", "tags,split") + "new.jpg,,test\n"},
        {"m.csv": columns().replace("trees", "trees,Unlabeled") + "new.jpg,0,0,0,1\n"},
    ],
)
def test_an_image_that_awaits_its_labels_is_not_one_without_any(tables):
    assert manifest_of([*TRUTH, "new.jpg"], tables).labels == TRUTH


def test_a_table_that_is_mostly_blank_is_questioned():
    truth = dict.fromkeys(ONE_EACH, ()) | TRUTH
    with pytest.raises(ScenepipeError, match=r"(?s)69 of 90 images no label.*data\.task: multi"):
        read(listed(",", truth=truth), truth)
    assert read(listed(",", truth=truth), truth, task="multi").labels == truth


def test_copies_in_several_class_folders_have_all_their_labels(project, photos):
    write(photos, "sea/1.jpg", encoded(blotches("both"), quality=95))
    write(photos, "desert/other name.png", encoded(blotches("both"), "PNG"))
    write(photos, "sea/2.jpg")
    project.set(data__task="multi")
    both = ("train", '["desert", "sea"]')
    expected = {"sea/1.jpg": both, "desert/other name.png": both, "sea/2.jpg": ("train", "sea")}
    assert project.placed() == expected


def test_a_rare_label_of_the_test_set_alone_is_left_out(project, photos, capsys):
    rows = [f"{path},{'|'.join(own)},train" for path, own in TRUTH.items()]
    rows += [f"t{n}.jpg,sea|desert|trees{'|moon' * (n == 0)},test" for n in range(8)]
    for row in rows:
        write(photos, row.partition(",")[0])
    rows[0] = rows[0].replace("desert", "Desert")
    write(photos, "m.csv", "\n".join(["file,tags,split", *rows]).encode())
    assert project.placed()["t0.jpg"] == ("test", json.dumps(NAMES))
    said = capsys.readouterr().out
    assert "no training image has them: moon." in said
    assert "different classes: Desert and desert." in said
