"""Groups are found from evidence, and never invented."""

import random
from collections import defaultdict

import pytest

from scenepipe.core.errors import ScenepipeError
from tests.drawing import write
from tests.labels.listed import answers, manifest_of

VIEWS = [(patient, view) for patient in range(20) for view in range(4)]


def label_of(patient):
    return random.Random(0).sample(["healthy", "ill"] * 10, 20)[patient]


def source(path, header="", row=""):
    """{p} is the patient, {v} the view, {c} the class, {n} a running number, {s} a site of ten."""
    facts = [
        {
            "p": p,
            "v": v,
            "c": label_of(p),
            "n": 4 * p + v,
            "s": p // 2,
            "half": v // 2,
            "odd": p % 2,
            "side": ("left", "right", "top", "rear")[v],
        }
        for p, v in VIEWS
    ]
    paths = [path.format(**each) for each in facts]
    rows = [f"{path},{row.format(**each)}" for path, each in zip(paths, facts, strict=True)]
    name = "meta.csv" if "{c}/" in path else "labels.csv"
    return paths, {name: "\n".join([f"file,{header}", *rows])} if header else {}


def members(paths, groups):
    by_group = defaultdict(set)
    for path, (patient, _) in zip(paths, VIEWS, strict=True):
        by_group[groups.get(path, path)].add(patient)
    return sorted(map(sorted, by_group.values()))


PATIENTS = [[patient] for patient in range(20)]
LAYOUTS = {
    "a table beside class folders": source("{c}/{n}.png", "diagnosis,patient_id", "{c},MRN{p}"),
    "only groups beside class folders": source("{c}/{n}.png", "Tier", "MRN{p}"),
    "any header": source("{n}.png", "label,患者", "{c},MRN{p}"),
    "numbers": source("{n}.png", "label,animal", "{c},{p}"),
    "nested columns": source("{n}.png", "label,video_id,wer", "{c},{p}v{half},MRN{p}"),
    "a site of too few": source("{n}.png", "label,site,wer", "{c},s{odd},MRN{p}"),
    "an arm of a trial": source("{n}.png", "label,group,wer", "{c},{c},MRN{p}"),
    "sub-folders": source("{c}/MRN{p}/{v}.png"),
    "nested sub-folders": source("all/train/{c}/MRN{p}/visit{half}/{v}.png"),
    "sub-folders under a year": source("{c}/202{half}/MRN{p}/{v}.png"),
    "folders with a table": source("scans/MRN{p}/{v}.png", "label", "{c}"),
    "file names": source("{c}/MRN{p}_view{v}.png"),
    "file names with a running number": source("{c}/MRN{p}_{n}.png"),
    "file names with visits": source("{c}/MRN{p}_visit{half}_{v}.png"),
    "file names that end in the patient": source("{c}/slice{v}_MRN{p}.png"),
    "a table with attributes": source("{c}/{n}.png", "sex,patient", "{odd},MRN{p}"),
    "file names that end in a word": source("{c}/MRN{p}_{side}.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_patients_and_names_none(layout):
    paths, tables = LAYOUTS[layout]
    manifest = manifest_of(paths, tables)
    assert members(paths, manifest.groups) == PATIENTS
    assert "20 groups come from" in (said := " ".join(manifest.notices))
    assert "MRN" not in said
    assert not manifest_of(paths, tables, group_column="none").groups


@pytest.mark.parametrize(
    "layout", ["a table beside class folders", "nested columns", "sub-folders"]
)
def test_no_patient_crosses_the_split(project, photos, layout):
    paths, tables = LAYOUTS[layout]
    for path in paths:
        write(photos, path)
    for path, text in tables.items():
        write(photos, path, text.encode())
    rows = project.split()
    sides = {
        (patient, rows[path]["split"]) for path, (patient, _) in zip(paths, VIEWS, strict=True)
    }
    assert len(sides) == 20
    assert {split for _, split in sides} == {"train", "validation", "test"}
    assert "MRN" not in (project / "data/02_intermediate/summary.json").read_text()


def test_header_tags_give_the_coarsest_that_differs():
    paths, _ = source("{c}/{n}.dcm")
    views = dict(zip(paths, VIEWS, strict=True))
    tags = {
        path: {"PatientID": f"{p}", "SeriesInstanceUID": f"{p}.{v // 2}"}
        for path, (p, v) in views.items()
    }
    assert members(paths, manifest_of(paths, {}, tags).groups) == PATIENTS
    tags = {
        path: {"PatientID": "anonymous", "StudyInstanceUID": f"{p}"}
        for path, (p, _) in views.items()
    }
    assert members(paths, manifest_of(paths, {}, tags).groups) == PATIENTS


def test_the_coarsest_with_enough_groups_wins_unless_another_is_declared():
    paths, tables = source("{n}.png", "label,site,patient", "{c},{s},{p}")
    assert members(paths, manifest_of(paths, tables).groups) == [
        [p, p + 1] for p in range(0, 20, 2)
    ]
    assert members(paths, manifest_of(paths, tables, group_column="Patient").groups) == PATIENTS


def test_numbers_that_start_again_in_each_class_are_different_tracks():
    paths = [
        f"{c}/{track:05}_{frame:05}.ppm" for c in "ab" for track in range(6) for frame in range(5)
    ]
    assert len(set(manifest_of(paths, {}).groups.values())) == 12


def test_people_who_occur_in_every_class_stay_together():
    paths = [f"{c}/s{person}/{n}.png" for c in "ab" for person in range(6) for n in range(2)]
    assert len(set(manifest_of(paths, {}).groups.values())) == 6


@pytest.mark.parametrize(
    "layout",
    [
        source("{c}/{c}_{n}.png"),
        source("{c}/202{half}/{n}.png"),
        source("{c}/batch{v}/{n}.png"),
        source("{c}/{c}-{side}_{n}.png"),
        source("{c}/IMG_2024010{v}_{n}.png"),
        source("shard{v}/{n}.png", "label,view,code", "{c},{v},x{c}"),
        source("{n}.png", "label,width,annotator", "{c},{p},{p}"),
    ],
)
def test_no_false_groups(layout):
    assert not manifest_of(*layout).groups


@pytest.mark.parametrize("seed", range(10))
def test_a_column_that_says_nothing_about_the_class_is_no_group(seed):
    draw = random.Random(seed).randrange
    paths = [f"{n}.png" for n in range(200)]
    rows = [f"{path},{draw(2)},{draw(40)}" for path in paths]
    assert not manifest_of(paths, {"m.csv": "\n".join(["file,label,hour", *rows])}).groups


def test_groups_that_cross_each_other_or_are_too_few_are_questioned():
    paths, _ = source("{n}.png")
    rows = [f"{path},{label_of(n // 4)},{n // 4},{n % 11}" for n, path in enumerate(paths)]
    lines = answers(paths, {"m.csv": "\n".join(["file,label,patient,site", *rows])})
    assert [line["group_column"] for line in lines] == ["patient", "site", "none"]
    lines = answers(*source("{n}.png", "label,site", "{c},s{odd}"))
    assert [line["group_column"] for line in lines] == ["none"]


def test_a_supplied_split_that_divides_the_groups_is_questioned():
    paths = [f"{('train', 'test')[v // 3]}/{label_of(p)}/MRN{p}/{v}.png" for p, v in VIEWS]
    assert answers(paths, {}) == [{"group_column": "sub-folder 1"}, {"group_column": "none"}]


def test_a_pattern_takes_the_group_from_the_path():
    paths, _ = source("{c}/{n}-of-{p}x.png")
    assert members(paths, manifest_of(paths, {}, group_pattern=r"of-(\d+)").groups) == PATIENTS
    for pattern, message in {"(": "no regular expression", "z": "finds nothing"}.items():
        with pytest.raises(ScenepipeError, match=message):
            manifest_of(paths, {}, group_pattern=pattern)


@pytest.mark.parametrize("path", ["{c}/clip{v}/{n}.png", "{c}/clip{v}_frame{n}.png"])
def test_too_few_videos_to_split_by_are_questioned(path):
    paths = [path.format(c="ab"[v % 2], v=v, n=n) for v in range(4) for n in range(9)]
    assert answers(paths, {}) == [{"group_column": "none"}]


@pytest.mark.parametrize(
    ("path", "level"), [("MRN{p}/{c}/{v}.png", 2), ("MRN{p}/visit{half}/{c}/{v}.png", 3)]
)
def test_patients_above_the_class_folders(path, level):
    paths, _ = source(path)
    assert answers(paths, {})[-2:] == [{"labels": f"folders-{level}"}, {"labels": "folders"}]
    manifest = manifest_of(paths, {}, labels=f"folders-{level}")
    assert manifest.training_classes() == {"healthy", "ill"}
    assert members(paths, manifest.groups) == PATIENTS


def test_patients_that_are_only_mostly_one_class():
    paths = [f"{n}.png" for n in range(200)]
    rows = [f"{path},{(n // 5 + (n % 10 == 0)) % 2},w{n // 5}" for n, path in enumerate(paths)]
    manifest = manifest_of(paths, {"m.csv": "\n".join(["file,label,wer", *rows])})
    assert len(set(manifest.groups.values())) == 40
