"""Sources that DVC could destroy, fail on or lose sight of, under real DVC."""

import os
import re
import shlex
import shutil
import zipfile

import pytest

from scenepipe.core.errors import ScenepipeError
from scenepipe.project.editing import round_trip
from scenepipe.project.scaffold import create_project
from tests.drawing import contents, encoded, shape, write, write_shapes, zipped
from tests.project import MODEL, Project

pytestmark = pytest.mark.slow

SMALL = {"model__name": "simple_cnn", "model__image_size": 16, "train__epochs": 1, "device": "cpu"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and names of any bytes")


@pytest.fixture
def photos(tmp_path):
    return write_shapes(tmp_path / "my [1] photos", train=8, test=3, unlabelled=0)


def first_stage_only(project):
    """DVC applies only an experiment that ran every stage."""
    graph = round_trip().load(project / "dvc.yaml")
    stages = {"build_annotations": graph["stages"]["build_annotations"]}
    round_trip().dump({"stages": stages}, project / "dvc.yaml")
    project.commit()
    return project


def listed(project):
    return {row["file_path"] for row in project.table("data/02_intermediate/train.csv")}


@pytest.mark.parametrize("kind", ["zip", "folder"])
def test_experiments_neither_hide_nor_undo_an_edit_to_the_original(tmp_path, photos, kind):
    write(photos, ".DS_Store", b"hashed in the original, and not in the copy")
    original = zipped(photos, tmp_path / "photos.zip") if kind == "zip" else photos
    Project(tmp_path).run("scenepipe", "init", "project", "--data", original, "--copy")
    project = first_stage_only(Project(tmp_path / "project"))
    assert "has changed" not in project.run("dvc", "exp", "run", "--name", "before")

    if kind == "zip":
        with zipfile.ZipFile(original, "a") as archive:
            archive.writestr("train/disc/new.jpg", encoded(shape("disc", "new")))
    else:
        write(photos, "train/disc/new.jpg")
    edited = contents(photos) | {path: path.read_bytes() for path in tmp_path.glob("*.zip")}
    for _ in range(2):  # Each records the changed original's hash, and copies nothing.
        assert "uses the earlier copy" in project.run("dvc", "exp", "run")
    project.run("dvc", "update", f"data/01_raw/{original.name}.dvc")
    project.repro("build_annotations")
    assert "train/disc/new.jpg" in listed(project)

    project.run("dvc", "exp", "apply", "before")
    assert "train/disc/new.jpg" not in listed(project)
    assert {path: path.read_bytes() for path in edited} == edited


def test_an_experiment_in_a_copy_never_goes_on_without_the_label_table(tmp_path, photos):
    project = Project(tmp_path / "project", photos)
    project.repro("build_annotations")  # So the copy finds this stage done, by the folders' labels.
    project.commit()
    write(project.root, "data/labels/mine.csv", b"path,label\n")
    said = project.run("dvc", "exp", "run", "--temp", "split", fails=True)
    assert "lacks mine.csv. Add `--copy-paths data/labels`" in said


def test_a_colleague_pulls_images_and_model_with_no_edit(tmp_path, photos):
    create_project(tmp_path / "project", photos, copy=True)
    project = Project(tmp_path / "project", **SMALL)
    project.repro()
    project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote")
    project.commit()
    project.run("dvc", "push")
    model, images = project.bytes(MODEL), sorted(contents(photos).values())
    project.run("git", "clone", ".", tmp_path / "clone")
    for folder in (photos, project.root):
        shutil.rmtree(folder)

    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.bytes(MODEL) == model
    assert sorted(contents(clone / "data/01_raw" / photos.name).values()) == images
    assert clone.repro() == []
    assert clone.run("git", "status", "--porcelain") == ""


@posix
def test_init_gets_dvc_past_links_to_nothing_pipes_and_a_second_dvcignore(tmp_path, photos):
    (photos / "train/disc/gone *.jpg").symlink_to("nowhere")
    (photos / "train/.#lock").symlink_to("nowhere")
    os.mkfifo(photos / "train/disc/pipe.jpg")
    write(photos, "train/.dvcignore", b"disc0.jpg\n")
    before = contents(photos)
    said = Project(tmp_path).run("scenepipe", "init", "project", "--data", photos)
    assert all(name in said for name in ("gone *.jpg", ".#lock", "pipe.jpg", "train/.dvcignore"))

    project = first_stage_only(Project(tmp_path / "project", data__max_skipped=0.2))
    project.run("dvc", "exp", "run", "--temp", "--name", "first")
    project.run("dvc", "exp", "apply", "first")
    assert len(listed(project)) == 24
    skipped = {row["file_path"] for row in project.table("data/02_intermediate/skipped.csv")}
    assert skipped == {"train/disc/gone *.jpg", "train/disc/pipe.jpg"}
    assert contents(photos) == before
    assert ".jpg" not in project.run("git", "log", "--all", "--name-only")

    write(photos, "train/disc/new.jpg")
    assert project.repro("build_annotations") == ["build_annotations"]
    assert "train/disc/new.jpg" in listed(project)


@posix
def test_init_names_what_it_cannot_get_dvc_past(tmp_path, photos):
    (photos / "train/disc/gone.jpg").symlink_to("nowhere")
    with pytest.raises(ScenepipeError, match=r"train/disc/gone\.jpg .*move or delete"):
        create_project(tmp_path / "project", photos, copy=True)
    write(photos, os.fsdecode(b"train/disc/caf\xe9.jpg"))
    with pytest.raises(ScenepipeError, match=r"train/disc/caf.*\.jpg .*not UTF-8.* Rename"):
        create_project(tmp_path / "project", photos)
    with pytest.raises(ScenepipeError, match=r"caf.* has a name that is not UTF-8"):
        create_project(tmp_path / "project", photos.rename(tmp_path / os.fsdecode(b"caf\xe9")))
    assert not (tmp_path / "project").exists()


def test_what_dvcignore_lists_is_left_out_and_a_sources_own_does_no_harm(tmp_path, photos):
    project = Project(tmp_path / "project", data__source="data/01_raw/photos")
    inside = photos.rename(project / "data/01_raw/photos")
    write(inside, ".dvcignore", b"disc1.jpg\n")
    project.repro("build_annotations")
    assert len(everything := listed(project)) == 24

    with (project / ".dvcignore").open("a") as file:
        file.write("**/train/disc/disc0.jpg\n")
    assert "train/disc/disc0.jpg" in project.run("dvc", "repro", "build_annotations")
    assert listed(project) == everything - {"train/disc/disc0.jpg"}


def test_the_advice_cures_an_image_overwritten_with_the_same_size_and_time(tmp_path, photos):
    image = photos / "train/disc/same.bmp"
    shape("disc", "one").resize((90, 90)).save(image)
    project = Project(tmp_path / "project", photos, **SMALL)
    project.repro("split")
    before = image.stat()
    shape("disc", "another").resize((90, 90)).save(image)
    os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert image.stat().st_size == before.st_size

    error = project.run("dvc", "repro", "featurize", fails=True)
    assert "same.bmp" in error
    project.run(*shlex.split(re.search(r"same\.bmp.*?`(.*?)`", error)[1]))
    assert "featurize" in project.repro("featurize")
