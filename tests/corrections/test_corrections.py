"""What a row of corrections.csv means, and which images it reaches."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenepipe.core.records import ImageRecord
from scenepipe.data.corrections.decisions import Decision, ImageIndex, Mark, with_duplicates
from scenepipe.data.corrections.table import CorrectionTable


def sha(content):
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def image(path, content=None, label=None, **more):
    """Its class is its folder, and its content is unlike any other unless one is given."""
    digest = sha(content or path)
    labels = (label or path.split("/")[-2],)
    return ImageRecord(path, digest, labels, **{"copy_id": digest} | more)


def unlabelled(path, content=None):
    digest = sha(content or path)
    return ImageRecord(path, digest, supplied_split="unlabelled", copy_id=digest)


PETS = [image(path) for path in ("cat/1.jpg", "cat/2.jpg", "dog/3.jpg", "fox/4.jpg")]


def parsed(text, images=PETS, task="single"):
    return CorrectionTable(text, ImageIndex(images, task))


def read(text, images=PETS, task="single"):
    table = parsed(text, images, task)
    assert table.problems == {}
    reached = with_duplicates(table.decisions, table.index)
    return {path: decision.labels for path, decision in reached.items()}


def with_decisions(text, images, decisions):
    table = parsed(text, images)
    table.put({decision.file_path: decision for decision in decisions})
    return table.text()


def with_hashes(text, images):
    table = parsed(text, images)
    table.tie({})
    return table.text()


def problems(text, images=PETS, task="single"):
    return parsed(text, images, task).problems


FORMS = [
    "file_path,label\n=a/1.jpg,-b\n-b/2.jpg,exclude\n",
    "=a/1.jpg,-b\n-b/2.jpg,(exclude)",
    "file_path,class_name\n=a/1.jpg,-b\n-b/2.jpg,exclude\n",
    "My fixes\nLabel,File path,was\n-b,=a/1.jpg,=a\nexclude,-b/2.jpg,-b\n",
    '"Fixes, by Ann\nfile_path,label,note\n=a/1.jpg,-b,"so she said\n-b/2.jpg,exclude\n',
    "file_path;label\r\n=a\\1.jpg;-b\r\n;\r\n2;Exclude\r\n",
    "file_path,label\nfile_path,given,suggested,score\n'=a/1.jpg,'=a,'-b,0.9\n-b/2.jpg,exclude",
    "file_path,label\n'=a/1.jpg\t'=a\t'-b\t0,9\n-b/2.jpg,-b,exclude,0.5\n",
    "file_path,label,sha256\n=a/1.jpg,=a,-b,0.9\n-b/2.jpg,exclude,\n",
]
ODD = [image("=a/1.jpg"), image("-b/2.jpg")]


@pytest.mark.parametrize("text", FORMS)
def test_corrections_read_the_same_typed_or_pasted(text):
    assert read(text, ODD) == {"=a/1.jpg": ("-b",), "-b/2.jpg": None}


@pytest.mark.parametrize("text", FORMS)
def test_every_form_keeps_its_meaning_when_it_gains_hashes_or_rows(text):
    tied = with_hashes(text, ODD)
    renamed = [image("=a/x.png", "=a/1.jpg"), image("-b/y.png", "-b/2.jpg")]
    assert read(tied, renamed) == {"=a/x.png": ("-b",), "-b/y.png": None}
    changed = with_decisions(text, ODD, [Decision("-b/2.jpg", sha("-b/2.jpg"), ("=a",))])
    assert read(changed, ODD) == {"=a/1.jpg": ("-b",), "-b/2.jpg": ("=a",)}


def test_bad_rows_are_found_together():
    found = problems("path,label\ngone.jpg,cat\n1,cow\n2\n3,cat\n3,exclude\n4,fox,cat\n")
    causes = {2: "no file", 3: "cow is neither", 4: "expected", 7: "expected"}
    assert found.keys() == causes.keys()
    assert all(cause in found[line] for line, cause in causes.items())


@pytest.mark.parametrize("row", ["cat/1.jpg,dgo", "cat/9.jpg,dgo", "9,dog", "9;exclude", "cat/1"])
def test_a_bad_row_above_a_pasted_header_is_no_title(row):
    text = f"Fixes, by Ann\n{row}\nfile_path,given,suggested,score\ncat/2.jpg,cat,dog,0.9\n"
    assert list(problems(text)) == [2]


@pytest.mark.parametrize("header", ["", "file_path,label\n", "file_path,given,suggested,score\n"])
@pytest.mark.parametrize("end", ["", ",{}", ",{},true"])
@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        ("cat,dog", ("dog",)),
        ("exclude,dog", None),
        ("fox,dog", ("fox",)),
        ("dog,dog", ("dog",)),
        (",dog", ("dog",)),
        ("cat,fox", ("fox",)),
        ("cat,exclude", None),
        ("exclude,cat", None),
        ("fox,cat", ("cat",)),  # The image was a fox when the row was pasted.
    ],
)
def test_either_label_of_a_pasted_row_can_be_edited(header, end, cells, meant):
    assert read(f"{header}cat/1.jpg,{cells},0.9{end.format(sha('cat/1.jpg'))}") == {
        "cat/1.jpg": meant
    }


def test_a_mistyped_edit_of_a_pasted_row_is_refused():
    assert "exlude is neither" in problems("cat/1.jpg,exlude,dog,0.9")[1]
    assert "dog;fox is neither" in problems("cat/1.jpg,dog;fox")[1]


def test_a_class_may_be_called_exclude():
    images = [*PETS, image("exclude/5.jpg")]
    text = "1,exclude\n2,(exclude)\n5,exclude,dog,0.9"
    expected = {"cat/1.jpg": ("exclude",), "cat/2.jpg": None, "exclude/5.jpg": ("dog",)}
    assert read(text, images) == expected


def test_a_tied_row_follows_its_content_and_never_its_name():
    row = f"cat/1.jpg,cat,dog,0.9,{sha('cat/1.jpg')}"
    assert read(row, [*PETS[1:], image("new/cat/1.jpg", "another")]) == {}
    swapped = [image("cat/1.jpg", "cat/2.jpg"), image("fox/2.jpg", "cat/1.jpg"), PETS[2]]
    assert read(row, swapped) == {"fox/2.jpg": ("dog",)}
    replaced = [image("cat/1.jpg", "another"), *PETS[1:]]
    assert "no longer the image" in problems(row, replaced)[1]


def test_a_row_that_was_copied_with_its_hash_is_refused():
    text = "".join(f"{path},dog,{sha('cat/1.jpg')}\n" for path in ("cat/1.jpg", "cat/2.jpg"))
    assert list(problems(text)) == [2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,fox", {"a": "fox", "b": "fox", "c": "fox"}),
        ("a,cat", {"a": "cat", "b": "cat", "c": "cat"}),
        ("a,exclude", {"a": None, "b": None}),
        ("c,exclude", {"c": None}),
        ("a,exclude\nb,cat", {"a": None, "b": "cat", "c": "cat"}),
        ("a,fox\nb,dog", {"a": "fox", "b": "dog"}),
    ],
)
def test_a_decision_reaches_duplicates_and_no_near_duplicate(text, expected):
    duplicates = [image(path, copy_id="x", family="x") for path in ("cat/a", "cat/b", "dog/c")]
    found = read(text, [*PETS, *duplicates, image("cat/mirrored", family="x")])
    assert {path[4:]: labels and labels[0] for path, labels in found.items()} == expected


PATHS = st.text("a1. ,;\"'=-\\\t\r\n\u2028\u00ea\udce9", min_size=1, max_size=6)
CLASSES = ["exclude", "=1", "a,b", 'a"b;', "label", "001"]


@given(
    st.dictionaries(PATHS, st.sampled_from([None, *CLASSES]), max_size=5),
    st.sampled_from(["", "file_path,label", "label;path\r\n", "path\tgiven\tsuggested\tscore\n"]),
)
def test_any_decision_that_we_write_is_read_back(choices, start):
    expected = {f"x/{path}": name and (name,) for path, name in choices.items()}
    images = [image(path, label="001") for path in expected]
    images += [image(f"{name}/other") for name in CLASSES]
    decisions = [Decision(path, sha(path), labels) for path, labels in expected.items()]
    assert read(with_decisions(start, images, decisions), images) == expected


MIXED = [*PETS, *(unlabelled(f"new/{name}.jpg") for name in "1abc")]


def test_unlabelled_images_change_no_row_of_a_labelled_one():
    images = [*MIXED, unlabelled("new/copy.jpg", "cat/1.jpg")]
    assert read("1,dog\na,fox", images) == {"cat/1.jpg": ("dog",), "new/a.jpg": ("fox",)}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("2,owl\na,owl", "owl"),
        ("2,cot\n(new class),cot", "cot"),
        ("label;path\nNew class;Cat\nCat;2", "Cat"),
        ("note,label,path\nnot cat,cot,(new class)\n,cot,2", "cot"),
        ("a,grade1\nb,grade2\n2,grade2", "grade2"),
    ],
)
def test_a_class_is_added_by_its_own_row_or_by_labelling_an_image(text, name):
    assert read(text, MIXED)["cat/2.jpg"] == (name,)


@pytest.mark.parametrize("typo", ["Cat", "cta", "cats", "dogg", "fix", "exlude", "olw", "cat;dog"])
def test_a_typo_is_no_new_class(typo):
    found = problems(f"a,{typo}\nb,owl\nc,owl", MIXED)
    assert list(found) == [1]
    assert f"write the row (new class),{typo}" in found[1]


@pytest.mark.parametrize(
    "text",
    [
        "a,cat,random",
        "a,cat,,Random",
        f"file_path,label,sha256,review_marks\na,cat,{sha('new/a.jpg')},random\n2,cat,dog,0.9",
        "review_marks,label,path\nrandom,cat,a",
        "path,label,sha256,review_marks,note\na,cat,,random,chosen\n2,cat,dog,0.9",
    ],
)
def test_marks_are_read_wherever_they_stand_and_outlive_tie(text):
    decisions, tied = parsed(text, MIXED).decisions, with_hashes(text, MIXED)
    assert decisions["new/a.jpg"].marks == Mark.RANDOM
    assert parsed(tied, MIXED).decisions == decisions
    assert read(tied, MIXED).get("cat/2.jpg", ("dog",)) == ("dog",)


def test_a_note_is_no_mark_and_a_mistyped_mark_is_refused():
    [noted] = parsed("path,label,note\na,cat,random", MIXED).decisions.values()
    assert not noted.marks
    assert list(problems("path,label,sha256,review_marks\na,cat,,chosn", MIXED)) == [2]


TAGGED = [
    ImageRecord("1.jpg", sha("1.jpg"), ("sea", "sky")),
    ImageRecord("2.jpg", sha("2.jpg"), ("sun", "palm tree")),
    unlabelled("3.jpg"),
    unlabelled("4.jpg"),
]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("1,+sun", "sea,sky,sun"),
        ("1,'-sky", "sea"),
        ("1,Add palm tree\n1,remove sea", "palm tree,sky"),
        ("1,+sun -sea", "sky,sun"),
        ("1,add sun; remove sea", "sky,sun"),
        ("1,sun\n1,+sea", "sea,sun"),
        ("1,sun\n1,sea", "sea"),
        ("1,sun sea", "sea,sun"),
        ("1,palm tree;sea", "palm tree,sea"),
        ('1,"sun, sea"', "sea,sun"),
        ('1,["sun", "sea"]', "sea,sun"),
        ("1,['sun', 'sea']", "sea,sun"),
        ("1,[]", ""),
        ('1.jpg,"[""sea"", ""sky""]",sea,0.9', "sea"),
        ('1.jpg,"[""sky"", ""sea""]",[],0.9', ""),
        ('1.jpg\t["sea", "sky"]\t["sea", "sky", "sun"]\t0,9', "sea,sky,sun"),
        ("1.jpg,sun,sea,0.9", "sun"),  # The second cell was edited.
    ],
)
def test_multi_labels_are_added_removed_or_given_whole(text, meant):
    assert ",".join(read(text, TAGGED, "multi")["1.jpg"]) == meant


def test_multi_labels_on_unlabelled_images_may_be_new():
    found = read("3,cloud;sea\n4,cloud sun", TAGGED, "multi")
    assert found == {"3.jpg": ("cloud", "sea"), "4.jpg": ("cloud", "sun")}


@pytest.mark.parametrize(
    ("text", "task", "cause"),
    [
        ("1,+snu", "multi", "Did you mean sun?"),
        ("3,sea cloud", "multi", "Did you mean sea?"),
        ("1,sun;-sea", "multi", "or only changes"),
        ("1,[]", "single", "unless data.task is multi"),
    ],
)
def test_unclear_lists_are_refused(text, task, cause):
    [problem] = problems(text, TAGGED, task).values()
    assert cause in problem


def test_the_last_row_wins_and_a_changed_test_label_is_marked():
    assert read("2,dog\n2,exclude\n3,exclude\n3,fox") == {"cat/2.jpg": None, "dog/3.jpg": ("fox",)}
    marks = parsed("a,cat,random\na,dog", MIXED).decisions["new/a.jpg"].marks
    assert marks == Mark.RANDOM | Mark.CHANGED


def test_the_row_of_a_deleted_duplicate_does_not_overrule_the_other():
    text = f"cat/1.jpg,cat,{sha('cat/1.jpg')}\ndog/copy.jpg,exclude,{sha('cat/1.jpg')}"
    assert read(text) == {"cat/1.jpg": ("cat",)}


def test_the_file_that_release_0_2_0_wrote_opens_whole():
    lines = [
        "file_path,label,sha256,review_marks",
        "2,dog",
        f"dog/3.jpg,dog,{sha('dog/3.jpg')},kept",
        "(new class),007",
        f"new/a.jpg,007,{sha('new/a.jpg')},random changed",
        f"new/b.jpg,[],{sha('new/b.jpg')},unlabelled kept",
        f"new/c.jpg,exclude,{sha('new/c.jpg')},chosen",
    ]
    decisions = parsed("\n".join(lines), MIXED).decisions.values()
    assert [(each.labels, each.marks.value) for each in decisions] == [
        (("dog",), 0),
        (("dog",), 8),
        (("007",), 17),
        ((), 12),
        (None, 2),
    ]


CODED = [image(f"{name}/{n}.jpg") for n, name in enumerate(["00012", "1.50", "4-6", "1e3"])]
CODED += [unlabelled(f"new/{name}.jpg") for name in "ab"]


@pytest.mark.parametrize(
    ("saved", "meant"), [("12", "00012"), ('"1,5"', "1.50"), ("1.00E+03", "1e3"), ("14", "14")]
)
def test_a_number_that_a_spreadsheet_has_respelt_is_still_its_class(saved, meant):
    assert read(f"a,{saved}", CODED) == {"new/a.jpg": (meant,)}


@pytest.mark.parametrize(
    "saved", ["6-Apr", "04. Jun", "Apr-06", "4/6/2027", "2027-04-06", "06.04.27", "46483", "4月6日"]
)
def test_a_date_that_a_spreadsheet_has_made_adds_no_class(saved):
    assert "A spreadsheet turns that into a date" in problems(f"a,{saved}", CODED)[1]
    assert read(f"a,{saved}", MIXED) == {"new/a.jpg": (saved,)}


def test_classes_may_be_dates():
    assert len(set(read("a,2026-04-06\nb,2026-04-07", MIXED).values())) == 2


def test_the_classes_that_we_write_come_back_from_a_spreadsheet():
    labels = {"new/a.jpg": ("007",), "new/b.jpg": ("7-9",)}
    text = with_decisions("", CODED, [Decision(p, sha(p), name) for p, name in labels.items()])
    saved = text.replace(",007,", ",7,").replace(",007\n", ",7\n").replace(",7-9", ",9-Jul")
    assert saved != text
    assert read(saved, CODED) == labels


def test_the_rows_that_we_write_name_no_patient_and_still_tell_identical_files_apart():
    images = [image(f"{name}/ann/1.jpg", "same", name, group="ann") for name in ("cat", "dog")]
    for each in images:
        text = with_decisions("", images, [Decision(each.file_path, each.sha256, None)])
        assert "ann" not in text
        assert read(text, images) == {each.file_path: None}
        assert parsed(text, images).notices() == []
