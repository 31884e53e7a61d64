"""`scenepipe bundle`. .ci/run also installs one, and checks its size."""

import ast
import json
import os
import shutil
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, version

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.utils import canonicalize_name
from typer.main import get_command

from scenepipe import Classifier
from scenepipe.cli.commands import app
from scenepipe.core.errors import ScenepipeError
from scenepipe.project.bundle import LIBRARIES, VIDEO, bundle_files, pinned, write_bundle
from tests.drawing import contents, write
from tests.project import ROOT, Project
from tests.serve.helpers import DISC, IMAGES, MODEL, serve_command

# Hides the other libraries, and the clone where that is installed.
ONLY_THESE = """
import sys
from importlib.machinery import PathFinder

class Hidden:
    def find_spec(name, path=None, target=None):
        left_out = name.startswith("scenepipe.") and not PathFinder.find_spec(name, path)
        if left_out or name in {hidden}:
            raise ModuleNotFoundError(f"No module named {{name}}", name=name)

sys.meta_path.insert(0, Hidden)
"""


def libraries_of_modules():
    found = packages_distributions().items()
    return {module: set(map(canonicalize_name, names)) for module, names in found}


def unpacked_wheel(source, target):
    [wheel] = WheelBuilder(str(source)).build(directory=str(target), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(target)
    return target


@pytest.fixture(scope="module")
def files():
    return bundle_files(MODEL)


@pytest.fixture(scope="module")
def installed(files, tmp_path_factory):
    """What the bundle's wheel holds, in a Python that finds only the bundle's requirements."""
    root = tmp_path_factory.mktemp("bundle")
    shutil.copy(ROOT / ".gitignore", root)  # As in a project, where it ignores the whole bundle.
    write_bundle(root / "bundle", files)
    site = unpacked_wheel(root / "bundle", root / "site")
    kept = {pin.partition("==")[0] for pin in pinned(LIBRARIES)} | {"scenepipe"}
    hidden = {module for module, names in libraries_of_modules().items() if not names & kept}
    (site / "sitecustomize.py").write_text(ONLY_THESE.format(hidden=hidden))
    return site


@pytest.fixture
def small(installed, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(installed))
    return lambda *command, **options: Project(tmp_path).run(
        sys.executable, "-m", "scenepipe", *command, **options
    )


def test_the_small_install_predicts_explains_and_serves(small, tmp_path):
    classifier = Classifier.load(MODEL)
    small("predict", MODEL, *IMAGES, "--output", "answers.json")
    expected = [prediction.record() for prediction in classifier.predict(IMAGES)]
    assert json.loads((tmp_path / "answers.json").read_bytes()) == expected
    small("explain", MODEL, IMAGES[0])
    assert (tmp_path / "disc-heatmap.png").read_bytes().startswith(b"\x89PNG")
    with serve_command(MODEL, cwd=tmp_path) as (_, client):
        assert client.post("/predict", content=DISC).json() == [classifier.predict(DISC).record()]
        for path in ("/", "/docs", "/static/base.css", "/static/serve.js"):
            assert client.get(path).status_code == 200


def test_every_other_command_says_what_to_install(small, tmp_path):
    others = get_command(app).commands.items()
    for name, command in others:
        if name not in ("predict", "explain", "serve", "bundle"):
            required = (each.opts[0] for each in command.params if each.required)
            needed = [f"{word}=1" if word.startswith("-") else "x" for word in required]
            assert "pip install" in small(name, *needed, fails=True), name
    assert not os.listdir(tmp_path)


def test_a_video_asks_for_opencv(small, tmp_path):
    write(tmp_path, "film.mp4", b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom")
    assert "[video]" in small("predict", MODEL, "film.mp4", fails=True)


def test_the_requirements_are_what_the_files_import(files):
    modules = set()
    for name in (name for name in files if name.endswith(".py")):
        assert files[name] == (ROOT / name).read_bytes()
        for node in ast.walk(ast.parse(files[name])):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                modules |= {name.partition(".")[0] for name in names}
    libraries = libraries_of_modules()
    modules.add("python_multipart")  # Starlette reads forms with it, but does not require it.
    modules.discard("pyarrow")  # Left out for its size. A Parquet input says what to install.
    outside = modules & libraries.keys() - {"scenepipe"}
    assert set().union(*(libraries[module] for module in outside)) == {*LIBRARIES, *VIDEO}
    pins = tomllib.loads(files["pyproject.toml"].decode())["project"]["dependencies"]
    assert pins == files["requirements.txt"].decode().split()
    assert {f"{name}=={version(name)}" for name in ("numpy", "starlette", "h11")} < set(pins)


def test_a_wheel_and_a_project_give_the_same_bundle_as_the_clone(files, project, tmp_path):
    site = unpacked_wheel(ROOT, tmp_path / "site")
    for path in (ROOT / "scenepipe").rglob("[!.]*.*"):  # Every page's files, among them.
        assert path.suffix == ".pyc" or (site / path.relative_to(ROOT)).is_file()
    for home in (Project(site), project):
        home.run(sys.executable, "-m", "scenepipe", "bundle", MODEL, "small")
        written = contents(home / "small")
        del written[home / "small/bundle.json"]
        assert written == {home / "small" / name: content for name, content in files.items()}


def test_a_bundle_replaces_only_its_own_unchanged_files(tmp_path):
    write_bundle(tmp_path, {"model.onnx": b"1", "a/old.py": b"1", "a/edited.py": b"1"})
    write(tmp_path, "Dockerfile", b"mine")
    write(tmp_path, "a/edited.py", b"mine")
    before = contents(tmp_path)
    for name in ("Dockerfile", "a/edited.py"):
        with pytest.raises(ScenepipeError, match=f"no bundle wrote: {name}"):
            write_bundle(tmp_path, {"model.onnx": b"2", name: b"2"})
        assert contents(tmp_path) == before
    write_bundle(tmp_path, {"model.onnx": b"2"})
    left = {path.name: content for path, content in contents(tmp_path).items()}
    del left["bundle.json"]
    assert left == {"model.onnx": b"2", "Dockerfile": b"mine", "edited.py": b"mine"}


def test_a_record_leads_to_no_file_outside_its_folder(tmp_path):
    write_bundle(tmp_path / "bundle", {"a.py": b"1", "b/c.py": b"1"})
    record = tmp_path / "bundle/bundle.json"
    record.write_text(record.read_text().replace("a.py", "../a.py"))
    (tmp_path / "bundle/a.py").rename(tmp_path / "a.py")
    (tmp_path / "bundle/b").rename(tmp_path / "b")
    (tmp_path / "bundle/b").symlink_to(tmp_path / "b")
    write_bundle(tmp_path / "bundle", {})
    assert (tmp_path / "a.py").exists()
    assert (tmp_path / "b/c.py").exists()


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_another_folder_or_a_file_is_refused(tmp_path, target):
    write(tmp_path, "notes.txt", b"mine")
    with pytest.raises(ScenepipeError, match="neither empty nor a bundle"):
        write_bundle(tmp_path / target, {"model.onnx": b"1"})
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_damaged_model_is_not_bundled(tmp_path):
    write(tmp_path, "model.onnx", MODEL.read_bytes()[:-1])
    with pytest.raises(ScenepipeError, match="damaged"):
        bundle_files(tmp_path / "model.onnx")
