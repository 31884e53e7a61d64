"""Data sets as they are downloaded or exported."""

import json
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.errors import ScenepipeError
from scenepipe.data.names import PathMatcher
from tests.drawing import write, zipped
from tests.labels.listed import answers, manifest_of, places

CLASSES = ("forest", "sea", "street")
ROWS = [(number, CLASSES[number % 3]) for number in range(12)]
FLAT = [f"images/p{number}.jpg" for number, _ in ROWS]
CLEAN = {f"images/p{number}.jpg": ("train", name) for number, name in ROWS}
NONE = ("unlabelled", "")


def table(header, row, rows=ROWS):
    """In `row`, {n} is the image's number, {c} its class, and {hot} its 0/1 cells."""
    lines = [
        row.format(n=n, c=c, hot=",".join(str(int(c == name)) for name in CLASSES), pair=n // 2)
        for n, c in rows
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


def write_all(root, images, tables):
    for path in images:
        write(root, path)
    for path, text in tables.items():
        write(root, path, text if isinstance(text, bytes) else text.encode())


def studio_task(number, name):
    result = [{"from_name": "scene", "type": "choices", "value": {"choices": [name]}}]
    cancelled = {"was_cancelled": True, "result": [{"value": {"choices": ["x"]}}]}
    return {
        "id": number,
        "annotations": [{"result": result}, cancelled],
        "data": {"image": f"/data/upload/3/0a1b2c{number:02}-p{number}.jpg"},
    }


KINDS = {
    "any name": ("Training_set.csv", table("Filenames,labels", "p{n}.jpg,{c}")),
    "unknown headers": ("m.tsv", table("Bild\tArt", "p{n}.jpg\t{c}")),
    "no header": ("m.csv", table("", "images/p{n}.jpg,{c}")),
    "label first": ("m.txt", table("", "{c} images/p{n}.jpg")),
    "aligned with spaces": ("m.txt", table("", "  images/p{n}.jpg     {c}  ")),
    "a title and no header": ("m.csv", "My photos\n\n" + table("", "p{n};{c}")),
    "a title and a header": ("m.csv", "Name,Jo\nPhotos, May\n" + table("file,kind", "p{n},{c}")),
    "comments": ("m.txt", "# made by a script\n" + table("", "p{n}.jpg {c}") + "# end\n"),
    "old Mac line ends": ("m.csv", table("file,kind", "p{n},{c}").replace("\n", "\r")),
    "0/1 columns": ("m.csv", table("id,forest,sea,street", "p{n},{hot}")),
    "a number for each class": (
        "m.csv",
        "id,code,kind\n" + "".join(f"p{n},{n % 3},{c}\n" for n, c in ROWS),
    ),
    "measurements": ("m.csv", table("file,width,kind,note", "p{n},{pair},{c},text {n}")),
    "another machine": ("m.csv", table("", "D:\\old\\export\\p{n}.JPG,{c}")),
    "another extension": ("m.csv", table("", "p{n}.png,{c}")),
    "addresses": ("m.csv", table("url,kind", "https://example.org/images/p{n}.jpg?s=1,{c}")),
    "a tool's prefix": (
        "m.csv",
        table("id,choice,image", "{n},{c},/data/upload/1/0a1b2c3d-p{n}.jpg"),
    ),
    "lists of one": ("m.csv", table("file,labels", "p{n},['{c}']")),
    "JSON Lines": ("m.jsonl", table("", '{{"file_name": "images/p{n}.jpg", "kind": "{c}"}}')),
    "a JSON object": ("m.json", json.dumps({f"p{n}.jpg": c for n, c in ROWS}, indent=1)),
    "classes that list their images": ("m.json", json.dumps({c: FLAT[n::3] for n, c in ROWS[:3]})),
    "records under a key": (
        "m.json",
        json.dumps({"all": [{"img": FLAT[n], "label": c} for n, c in ROWS]}),
    ),
    "absolute paths": ("m.csv", table("", "/photos/images/p{n}.jpg,{c}")),
    "a header from R": ("m.csv", table("kind,note", "p{n},{c},text {n}")),
    "COCO": (
        "m.json",
        json.dumps(
            {
                "images": [{"id": n, "file_name": f"p{n}.jpg"} for n, _ in ROWS],
                "categories": [{"id": n, "name": c} for n, c in ROWS[:3]],
                "annotations": [{"image_id": n, "category_id": n % 3} for n, _ in ROWS],
            }
        ),
    ),
    "Label Studio": ("m.json", json.dumps([studio_task(*row) for row in ROWS])),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_table_gives_the_same_labels(kind):
    name, text = KINDS[kind]
    notes = {"README.txt": "See p1.jpg for an example.\nThanks.\n", "info.json": '{"a": [1]}'}
    assert places(manifest_of(FLAT, {name: text} | notes)) == CLEAN


def test_spaces_inside_the_labels_or_the_names_of_a_list():
    manifest = manifest_of(["1.jpg", "2.jpg"], {"m.txt": "1.jpg Boeing 707\n2.jpg A320\n"})
    assert manifest.training_classes() == {"Boeing 707", "A320"}
    manifest = manifest_of(["a b.jpg", "c d.jpg"], {"m.txt": "a b.jpg 0\nc d.jpg 1\n"})
    assert places(manifest) == {"a b.jpg": ("train", "0"), "c d.jpg": ("train", "1")}


def test_a_contest_through_the_stage_says_what_was_used(project, photos, capsys):
    header = "image_id,forest,sea,street"
    tables = {
        "train.csv": table(header, "p{n},{hot}", ROWS[:9]),
        "test.csv": table("image_id", "p{n}", ROWS[9:]),
        "sample_submission.csv": table(header, "p{n},{hot}", ROWS[9:]),
    }
    write_all(photos, FLAT, tables)
    project.set(data__source=str(zipped(photos, photos.with_suffix(".zip"))))
    assert project.placed() == CLEAN | dict.fromkeys(FLAT[9:], NONE)
    assert project.table("data/02_intermediate/skipped.csv") == []
    summary = (project / "data/02_intermediate/summary.json").read_text()
    for said in (capsys.readouterr().out, summary):
        assert "Read train.csv: images from column image_id; labels from the 0/1 columns" in said


def test_sets_that_number_their_images_alike():
    images = [f"{name}/{n}.jpg" for name in ("train", "test") for n in (1, 2)]
    tables = {"Training_set.csv": "file,kind\n1,a\n2,b\n", "Testing_set.csv": "file\n1\n2\n"}
    assert places(manifest_of(images, tables)) == {
        images[0]: ("train", "a"),
        images[1]: ("train", "b"),
    }


def test_a_roboflow_export_has_sets_and_groups(project, photos):
    for folder, rows in {"train": ROWS[:6], "valid": ROWS[6:9], "test": ROWS[9:]}.items():
        names = [
            f"p{{n}}_jpg.rf.{digit * 32}.jpg" for digit in ("ab" if folder == "train" else "a")
        ]
        images = [name.format(n=n) for name in names for n, _ in rows]
        text = table(
            "filename, forest, sea, street", "\n".join(f"{n}, {{hot}}" for n in names), rows
        )
        write_all(photos / folder, images, {"_classes.csv": text})
    sets = Counter(split_name for split_name, _ in project.placed().values())
    assert sets == {"train": 12, "validation": 3, "test": 3}
    groups = Counter(row["group"] for row in project.table("data/02_intermediate/train.csv"))
    assert groups == {f"{c}/p{n}_jpg": 2 for n, c in ROWS[:6]} | {"": 3}


HELD_OUT = {path: ("validation", CLEAN[path][1]) for path in FLAT[9:]}
SPLITS = {
    "two lists": {
        "train.txt": table("", "/mnt/old/images/p{n}.jpg {c}", ROWS[:9]),
        "val.txt": table("", "/mnt/old/images/p{n}.jpg {c}", ROWS[9:]),
        "trainval.txt": table("", "/mnt/old/images/p{n}.jpg {c}"),
    },
    "lists without labels": {
        "all.csv": table("", "p{n},{c}"),
        "val.txt": table("", "p{n}", ROWS[9:]),
    },
    "true or false": {
        "m.csv": table("name,kind,is_valid", "p{n},{c},False", ROWS[:9])
        + table("", "p{n},{c},True", ROWS[9:])
    },
    "a column of any name": {
        "m.csv": table("name,kind,use", "p{n},{c},Train", ROWS[:9])
        + table("", "p{n},{c},Valid", ROWS[9:])
    },
    "one image in both": {
        "train.csv": table("", "p{n},{c}", ROWS[:10]),
        "val.csv": table("", "p{n},{c}", ROWS[9:]),
    },
}


@pytest.mark.parametrize("kind", SPLITS)
def test_each_way_to_supply_a_split(kind):
    assert places(manifest_of(FLAT, SPLITS[kind])) == CLEAN | HELD_OUT


STUDY = table("lesion_id,image_id,finding,side", "L{pair},p{n},{c},s{pair}").replace("s5", "s0")


def test_two_possible_label_columns_are_printed_as_params(project, photos):
    write_all(photos, FLAT, {"metadata.csv": STUDY})
    with pytest.raises(ScenepipeError) as error:
        project.placed()
    choices = [line.split("#")[0].strip() for line in str(error.value).splitlines()[1:]]
    assert choices == ["data.label_column: finding", "data.label_column: side"]
    project.set(data__label_column="Finding")
    assert project.placed() == CLEAN
    groups = {row["file_path"]: row["group"] for row in project.split().values()}
    assert groups == {f"images/p{n}.jpg": f"L{n // 2}" for n, _ in ROWS}


def test_columns_without_a_header_are_chosen_by_number():
    tables = {"labels.csv": table("", "images/p{n}.jpg   0.{pair}   {c}")}
    with pytest.raises(ScenepipeError, match=r"(?s)label_column: 2 .*label_column: 3 "):
        manifest_of(FLAT, tables)
    assert places(manifest_of(FLAT, tables, label_column="3")) == CLEAN


def test_tables_that_disagree_are_printed_as_params():
    tables = {
        "train.csv": table("file,label", "p{n},{c}", ROWS[:9]),
        "val.csv": table("file,label", "p{n},{c}", ROWS[9:]),
        "old.csv": table("file,label", "p{n},k{pair}"),
    }
    with pytest.raises(ScenepipeError, match=r"(?s)data.labels: old.csv.*data.labels: train.csv"):
        manifest_of(FLAT, tables)
    assert places(manifest_of(FLAT, tables, labels="train.csv")) == CLEAN | HELD_OUT
    assert manifest_of(FLAT, tables, labels="old.csv").labels[FLAT[0]] == ("k0",)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"labels": "x.csv"}, "data.labels is x.csv, but data.source has no such file.*m.csv"),
        ({"label_column": "x"}, "data.label_column is x, .* m.csv has file, kind"),
        ({"group_column": "x"}, "data.group_column is x, .* m.csv has file, kind"),
        ({"labels": "folders"}, "no class folders"),
    ],
)
def test_a_param_that_fits_nothing(params, message):
    images = [path.removeprefix("images/") for path in FLAT]
    with pytest.raises(ScenepipeError, match=message):
        manifest_of(images, {"m.csv": table("file,kind", "p{n},{c}")}, **params)


def test_a_set_whose_table_cannot_be_read_is_not_dropped():
    tables = dict(SPLITS["one image in both"])
    tables["val.csv"] = tables["val.csv"].encode("utf-16")
    with pytest.raises(ScenepipeError, match=r"val\.csv is not UTF-8"):
        manifest_of(FLAT, tables)


def labels_in(*values, header="label"):
    rows = [(n, values[n % len(values)]) for n, _ in ROWS]
    return {"m.csv": table(f"file,{header}", 'p{n},"{c}"', rows)}


SEVERAL = {
    "commas": labels_in("desert", "desert,sea", "sea"),
    "commas and spaces": labels_in("desert", "desert, sea", "sea"),
    "semicolons": labels_in("a;b", "b;c", header="tags"),
    "tags": labels_in("forest", "forest hazy", "sea", "sea hazy", header="tags"),
    "numbers": labels_in("1", "2", "1;2"),
    "lists": labels_in("['a']", "['a', 'b']"),
    "0/1 columns": {"m.csv": table("file,a,b,c,hazy", "p{n},{hot},1")},
    "repeated rows": {"m.csv": table("file,label", "p{n},{c}\np{n},hazy")},
}


@pytest.mark.parametrize("kind", SEVERAL)
def test_several_labels_never_become_one_class(kind):
    manifest = manifest_of(FLAT, SEVERAL[kind])
    assert manifest.task == "multi"
    assert all(name.isalnum() for name in manifest.training_classes())


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("labels", ("BLUE MORPHO", "BLUE MOON", "MONARCH")),
        ("labels", ("tumor", "no tumor")),
        ("label", ("apple", "apple pie", "dog", "hot dog")),
        (
            "label",
            ("fresh fig", "rotten fig", "fresh pear", "rotten pear", "fresh nut", "rotten nut"),
        ),
    ],
)
def test_names_of_several_words_stay_whole(header, names):
    assert manifest_of(FLAT, labels_in(*names, header=header)).training_classes() == set(names)


def test_some_of_the_0_1_columns_can_be_chosen():
    manifest = manifest_of(FLAT, SEVERAL["0/1 columns"], label_column="a,b,c")
    assert manifest.training_classes() == {"a", "b", "c"}


def test_row_numbers_are_not_taken_for_numbered_images():
    tables = {"m.csv": "id,scan,kind\n1,2.jpg,a\n2,3.jpg,a\n3,1.jpg,b\n"}
    assert places(manifest_of(["1.jpg", "2.jpg", "3.jpg"], tables))["1.jpg"] == ("train", "b")


def test_numbers_that_lost_their_zeros():
    manifest = manifest_of(["007.jpg", "120.jpg"], {"m.csv": "id,kind\n7,a\n120,b\n"})
    assert places(manifest) == {"007.jpg": ("train", "a"), "120.jpg": ("train", "b")}


@pytest.mark.parametrize("other", ["forest/77.jpg", "77.jpg", "old/forest/77.jpg"])
@pytest.mark.parametrize("prefix", ["", "/mnt/photos/"])
def test_a_missing_image_is_not_replaced_by_its_namesake(other, prefix):
    images = ["sea/1.jpg", "sea/2.jpg", other]
    tables = {"labels.csv": f"path,label\n{prefix}sea/1.jpg,a\n{prefix}sea/2.jpg,b\n"}
    tables["labels.csv"] += f"{prefix}sea/77.jpg,a\n"
    with pytest.raises(ScenepipeError, match=r"(?s)line 4: no file .*data\.max_skipped"):
        manifest_of(images, tables)
    manifest = manifest_of(images, tables, max_skipped=0.5)
    assert other not in manifest.labels
    assert [row.file_path for row in manifest.missing] == [f"{prefix}sea/77.jpg"]


FOLDER_NAMES = st.lists(st.sampled_from(["a", "b", "c"]), max_size=3)


@given(st.sets(FOLDER_NAMES.map(lambda names: "/".join([*names, "1.jpg"]))), FOLDER_NAMES)
def test_a_match_differs_only_in_leading_folders(paths, typed):
    typed = "/".join([*typed, "1.jpg"])
    found = PathMatcher(paths).candidates(typed.upper().replace("/", "\\"))
    assert all(f"/{p}".endswith(f"/{typed}") or f"/{typed}".endswith(f"/{p}") for p in found)
    assert found == [typed] or typed not in paths


def test_the_parts_of_a_download_are_not_taken_for_classes():
    images = [f"images_part_{n % 2}/p{n}.jpg" for n, _ in ROWS]
    with pytest.raises(ScenepipeError, match=r"(?s)data.labels: m.csv.*data.labels: folders"):
        manifest_of(images, {"m.csv": table("file,label", "p{n},{c}")})


def test_a_group_column_never_stands_in_for_missing_labels():
    with pytest.raises(ScenepipeError, match="no column looks like labels"):
        manifest_of(FLAT, {"m.csv": table("file,patient", "p{n},{pair}")})


def test_a_slip_among_0_1_columns_is_named_and_a_total_is_no_image():
    text = table("id,forest,sea,street", "p{n},{hot}")
    assert places(manifest_of(FLAT, {"m.csv": text + "Total,4,4,4\n"}, max_skipped=0.1)) == CLEAN
    with pytest.raises(ScenepipeError, match="line 2: forest is l, not 0 or 1"):
        manifest_of(FLAT, {"m.csv": text.replace("p0,1", "p0,l")})


def test_a_row_may_name_a_file_that_is_no_image():
    tables = {"m.csv": table("file,label", "p{n},{c}") + "clip,sea\n", "images/clip.mp4": b""}
    assert places(manifest_of(FLAT, tables, max_skipped=0)) == CLEAN


def test_a_list_of_classes_is_no_table_of_numbered_images():
    images = [f"{n % 2}/{n}.jpg" for n in range(8)]
    manifest = manifest_of(images, {"labels.csv": "ClassId,Name\n0,cat\n1,dog\n"})
    assert manifest.training_classes() == {"0", "1"}


def test_groups_can_come_from_a_second_table():
    tables = {
        "Training_GroundTruth.csv": table("image,forest,sea,street", "p{n},{hot}"),
        "Training_Metadata.csv": table("image,lesion_id,side", "p{n},L{pair},s{pair}"),
    }
    manifest = manifest_of(FLAT, tables)
    assert places(manifest) == CLEAN
    assert manifest.groups["images/p5.jpg"] == "L2"


def test_a_printed_param_can_be_pasted_whatever_the_column_is_called():
    with pytest.raises(ScenepipeError) as error:
        manifest_of(FLAT, {"m.csv": table("file,Plot #,kind: main", "p{n},{pair},{c}")})
    choices = [yaml.safe_load(line) for line in str(error.value).splitlines()[1:]]
    assert choices == [{"data.label_column": "Plot #"}, {"data.label_column": "kind: main"}]


@given(
    names=st.lists(st.sampled_from(["a", "b c", "é-", "NA", "001"]), min_size=2, max_size=5),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    header=st.sampled_from([[], [["file", "kind"]], [["Survey"], ["FILE", "Kind"]]]),
    order=st.sampled_from([1, -1]),
)
def test_a_table_reads_the_same_however_it_is_written(names, delimiter, end, header, order):
    rows = [[f"my photo {number}.jpg", name] for number, name in enumerate(names * 2)]
    text = end.join(delimiter.join(row[::order]) for row in header + rows)
    manifest = manifest_of([path for path, _ in rows], {"m.csv": text})
    assert manifest.labels == {path: (name,) for path, name in rows}


@pytest.mark.parametrize("name", ["test.csv", "guess.csv"])
@pytest.mark.parametrize("filler", ["sea", "0.{n}"])
def test_placeholders_in_a_test_table_are_questioned(name, filler):
    tables = {
        "train.csv": table("id,label", "p{n},{c}", ROWS[:9]),
        name: table("id,label", "p{n}," + filler, ROWS[9:]),
    }
    assert answers(FLAT, tables) == [{"exclude": [f"/{name}"]}, {"label_column": "label"}]
    assert len(manifest_of(FLAT, tables, exclude=[name]).labels) == 9
    assert len(manifest_of(FLAT, tables, label_column="label").labels) == 12


def test_a_test_table_s_other_columns_are_no_labels():
    tables = {
        "train.csv": table("id,camera,label", "p{n},{pair},{c}", ROWS[:9]),
        "test.csv": table("id,camera", "p{n},{pair}", ROWS[9:]),
    }
    assert list(manifest_of(FLAT, tables).labels) == FLAT[:9]


def test_a_split_s_table_does_not_reach_into_another_split():
    tables = {"train/m.csv": "1.jpg,a\n2.jpg,b\n3.jpg,a\n"}
    manifest = manifest_of(["train/1.jpg", "train/2.jpg", "test/3.jpg"], tables, max_skipped=0.5)
    assert "test/3.jpg" not in manifest.labels


def test_a_split_column_is_never_ignored_but_an_origin_is():
    assert (
        places(manifest_of(FLAT, {"m.csv": table("id,label,dataset", "p{n},{c},vienna")})) == CLEAN
    )
    assert answers(FLAT, {"m.csv": table("id,label,split", "p{n},{c},{pair}")}) == [
        {"split_column": "none"}
    ]


def test_a_flag_that_holds_out_most_images_is_questioned():
    tables = {"m.csv": table("id,label,is_valid", "p{n},{c},True").replace("True", "False", 2)}
    assert answers(FLAT, tables) == [{"split_column": "none"}, {"split_column": "is_valid"}]
    assert places(manifest_of(FLAT, tables, split_column="none")) == CLEAN


def test_two_columns_that_name_different_images():
    rows = "".join(f"{FLAT[n]},{FLAT[n + 6]},{c}\n" for n, c in ROWS[:6])
    tables = {"m.csv": f"before,after,label\n{rows}"}
    assert answers(FLAT, tables) == [{"path_column": "before"}, {"path_column": "after"}]
    assert list(manifest_of(FLAT, tables, path_column="after").labels) == FLAT[6:]


@pytest.mark.parametrize(("header", "cell"), [("file,age", "{n}"), ("file,label", "0.{n}1")])
def test_measurements_are_classes_only_on_request(header, cell):
    images = [f"p{n}.jpg" for n in range(60)]
    rows = (f"{path},{cell.format(n=n % 30)}" for n, path in enumerate(images))
    assert answers(images, {"m.csv": "\n".join([header, *rows])}) == [{"task": "single"}]


def test_declared_columns_are_read_exactly():
    text = """path,label,split,group
0.jpg,"a,b",,1
1.jpg,0.50,test,2
2.jpg,,train,2
3.jpg,"[""c""]",val,
"""
    declared = {f"{role}_column": role for role in ("path", "label", "split", "group")}
    images = [f"{n}.jpg" for n in range(4)]
    manifest = manifest_of(images, {"labels.csv": text}, task="single", **declared)
    assert places(manifest) == {
        "0.jpg": ("train", "a,b"),
        "1.jpg": ("test", "0.50"),
        "3.jpg": ("validation", "c"),
    }
    assert manifest.groups == {"0.jpg": "1", "1.jpg": "2", "2.jpg": "2"}


@pytest.mark.parametrize("wrapped", ["{}", "[{}]"])
def test_label_studio_s_taxonomy(wrapped):
    cell = wrapped.format('{{""taxonomy"": [[""outside"", ""{c}""]]}}')
    manifest = manifest_of(
        FLAT, {"m.csv": table("id,image,taxonomy", '{n},p{n}.jpg,"' + cell + '"')}
    )
    assert manifest.training_classes() == {f"outside > {name}" for name in CLASSES}


def test_a_class_called_target_among_0_1_columns_is_questioned():
    lines = answers(FLAT, {"m.csv": table("id,bow,arrow,target", "p{n},{hot}")})
    assert lines == [{"label_column": "target"}, {"label_column": "bow,arrow,target"}]


def test_a_header_that_shares_a_name_with_an_image_is_still_the_header():
    tables = {"m.csv": table("image,forest,sea,street", "p{n},{hot}")}
    assert places(manifest_of([*FLAT, "unlabelled/sea.jpg", "image.jpg"], tables)) == CLEAN


def test_a_download_that_lacks_the_first_images():
    rows = [(n, "sea") for n in range(100, 130)] + ROWS
    tables = {"labels.csv": table("Art,Bild", "{c},p{n}.jpg", rows)}
    assert answers(FLAT, tables) == [{"max_skipped": "0.72"}]
    assert places(manifest_of(FLAT, tables, max_skipped=1)) == CLEAN
