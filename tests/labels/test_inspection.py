"""Which files build_annotations takes for images, and what it says of the rest."""

import pytest

from scenepipe.core.errors import ScenepipeError
from tests.drawing import blotches, contents, encoded, write, zipped

IMAGE = blotches("image")


def good_images(photos, count=40):
    for number in range(count):
        write(photos, f"{'ab'[number % 2]}/{number}.jpg")


def test_files_are_known_by_content_in_any_script(project, photos):
    names = ["a/png.JPG", "a/写真.HeIc", "a/без расширения", "b/صورة.txt"]
    for name, kind in zip(names, ["PNG", "HEIF", "WEBP", "JPEG"], strict=True):
        write(photos, name, encoded(blotches(name), kind))
    assert sorted(project.placed()) == sorted(names)


@pytest.mark.parametrize("as_zip", [False, True])
def test_system_files_are_ignored_and_bad_ones_listed(project, photos, as_zip, capsys):
    good_images(photos, 80)
    hidden = [".DS_Store", "a/._0.jpg", "__MACOSX/a/0.jpg", "b/x/Thumbs.db", "a/.cache/0.jpg"]
    for path in hidden:
        write(photos, path)
    bad = {"a/cut.jpg": encoded(IMAGE)[:900], "a/empty.jpg": b"", "b/=page.jpg": b"<html>"}
    for path, data in bad.items():
        write(photos, path, data)
    if as_zip:
        project.set(data__source=str(zipped(photos, photos.with_suffix(".zip"))))
    assert len(project.placed()) == 80
    reasons = {
        r["file_path"]: r["reason"] for r in project.table("data/02_intermediate/skipped.csv")
    }
    assert [reason.split()[0] for reason in reasons.values()] == ["truncated", "empty", "not"]
    assert list(reasons) == list(bad)
    assert "Skipped 3 files" in capsys.readouterr().out


def test_processes_give_the_same_tables_as_threads(project, photos, monkeypatch):
    good_images(photos)
    write(photos, "a/empty.jpg", b"")
    project.set(data__source=str(zipped(photos, photos.with_suffix(".zip"))))
    threaded = contents(project.stages("build_annotations") / "data")
    monkeypatch.setattr("scenepipe.data.inspection.MANY_FILES", 1)
    assert contents(project.stages("build_annotations") / "data") == threaded


def test_too_many_bad_files_stop_the_stage_until_the_limit_is_raised(project, photos):
    good_images(photos, 18)
    write(photos, "a/bad.jpg", b"")
    with pytest.raises(ScenepipeError, match=r"5\.3% .* data\.max_skipped"):
        project.placed()
    assert len(project.table("data/02_intermediate/skipped.csv")) == 1
    project.set(data__max_skipped=0.1)
    assert len(project.placed()) == 18


def test_a_class_without_one_usable_file_counts_towards_the_limit(project, photos):
    good_images(photos, 18)
    write(photos, "README.md", b"Not where images belong")
    assert len(project.placed()) == 18
    for number in range(2):
        write(photos, f"c/raw{number}.cr2", b"sensor data")
    with pytest.raises(ScenepipeError, match=r"10\.0% of the files"):
        project.placed()
