import ast

import pytest
from ruamel.yaml import YAML

from tests.imports import ROOT, imported_files

STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]


@pytest.mark.parametrize("name", STAGES)
def test_deps_are_exactly_the_imported_files(name):
    listed = {path for path in STAGES[name]["deps"] if path.endswith(".py")}
    assert listed == imported_files(f"stages/{name}.py")
    assert STAGES[name]["cmd"] == f"python -m stages.{name}"


def test_only_build_annotations_depends_on_the_raw_data():
    raw = [name for name, stage in STAGES.items() if "${data.source}" in stage["deps"]]
    assert raw == ["build_annotations"]


def test_train_depends_on_no_test_data_and_no_scoring_or_drawing_code():
    words = ("test.", "split.csv", "unlabelled", "evaluation/", "reporting/", "inference/")
    assert not [path for path in STAGES["train"]["deps"] if any(word in path for word in words)]


def test_packages_hold_no_logic_since_no_stage_depends_on_them():
    for path in [*ROOT.glob("scenepipe/*/__init__.py"), ROOT / "stages/__init__.py"]:
        assert len(ast.parse(path.read_text()).body) == 1, path


def test_the_package_never_imports_stages():
    for path in ROOT.glob("scenepipe/**/*.py"):
        found = imported_files(path.relative_to(ROOT).as_posix())
        assert not [name for name in found if name.startswith("stages/")]


def test_every_parameter_is_documented():
    def names(values, prefix=""):
        for key, value in values.items():
            yield from (
                names(value, f"{prefix}{key}.") if isinstance(value, dict) else [prefix + key]
            )

    page = (ROOT / "docs/parameters.md").read_text("utf-8")
    params = YAML(typ="safe").load(ROOT / "params.yaml")
    assert not [name for name in names(params) if f"`{name}`" not in page]
