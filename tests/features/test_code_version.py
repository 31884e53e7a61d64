"""What empties the cache of features, and what does not."""

import shutil

import pytest

from scenepipe.core import code_version as module
from scenepipe.features.encoder import LIBRARIES


def key():
    return module.code_version.__wrapped__("scenepipe.features.encoder", *LIBRARIES)


@pytest.fixture
def key_after_editing(tmp_path, monkeypatch):
    """The key in a copy of the package, in which one file was edited."""

    def edited(name, edit):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(module.ROOT / "scenepipe", tmp_path / "scenepipe", ignore=caches)
        path = tmp_path / "scenepipe" / name
        path.write_text(edit(path.read_text("utf-8")), "utf-8")
        with monkeypatch.context() as patch:
            patch.setattr(module, "ROOT", tmp_path)
            return key()

    return edited


@pytest.mark.parametrize(
    ("name", "changes_features"),
    [
        ("images/tiff.py", True),
        ("models/backbone.py", True),
        ("models/onnx/quantise.py", True),
        ("core/records.py", False),
        ("images/source.py", False),
        ("models/weights.py", False),
        ("features/automatic_settings.py", False),
    ],
)
def test_only_code_that_computes_features_counts(key_after_editing, name, changes_features):
    assert (key_after_editing(name, lambda text: text + "NEW = 1\n") != key()) == changes_features


def test_comments_docstrings_and_layout_do_not_count(key_after_editing):
    def reworded(text):
        return "# A comment.\n\n" + text.replace('    """', '    """Reworded. ', 1)

    assert key_after_editing("models/backbone.py", reworded) == key()


@pytest.mark.parametrize(
    "library", ["tifffile", "imagecodecs", "pydicom", "pillow", "onnxruntime", "timm", "torch"]
)
def test_a_new_release_of_a_library_counts(monkeypatch, library):
    before, version = key(), module._library_version
    monkeypatch.setattr(module, "_library_version", lambda n: "99" if n == library else version(n))
    assert key() != before
