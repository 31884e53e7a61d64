"""dvc.yaml tells the truth: a stage's deps cover the code, params and data that it reads."""

import json
import sys

import grimp
import pytest
from ruamel.yaml import YAML

from tests.project import FINISH, PREPARE, ROOT, Project

STAGES = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]
# These say where something lies, and the tables' hashes say what it is. Or they only save time.
WITHOUT_EFFECT = (
    *("data.source", "data.zip_encoding", "model.weights"),
    *("cache.", "distributed.address", "distributed.port"),
)
# Ranks give the same features as one process.
WITHOUT_EFFECT_IN = {"featurize": ("distributed.",)}
NO_INPUTS = {"params.yaml", ".scenepipe.json", ".dvcignore"}
WATCH = """
import json, os, runpy, sys
from scenepipe.core import params

files, keys, load = set(), set(), params.load_params

def watched(root, section, kind):
    keys.update(section + "." + name for name in kind.model_fields)
    return load(root, section, kind)

def audit(event, arguments):
    if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_CREAT:
        files.add(os.path.relpath(os.fsdecode(arguments[0])))

params.load_params = watched
sys.addaudithook(audit)
runpy.run_module("stages." + sys.argv[1], run_name="__main__")
print(json.dumps([sorted(files), sorted(keys)]))
"""


def imported_files(stage, graph):
    """Packages' own files hold no logic, so only modules count."""
    modules = graph.find_upstream_modules(f"stages.{stage}") | {f"stages.{stage}"}
    return {name.replace(".", "/") + ".py" for name in modules if not graph.find_children(name)}


def covers(dependency, path):
    return path == dependency or path.startswith(f"{dependency}/")


def uncovered(stage, files):
    return {file for file in files if not any(covers(d, file) for d in STAGES[stage]["deps"])}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(
        "scenepipe", "stages", cache_dir=None, exclude_type_checking_imports=True
    )


@pytest.mark.parametrize("stage", STAGES)
def test_deps_cover_the_imports_and_no_other_code(stage, graph):
    files, deps = imported_files(stage, graph), STAGES[stage]["deps"]
    assert not uncovered(stage, files)
    code = [path for path in deps if path.startswith(("scenepipe/", "stages/"))]
    assert [path for path in code if not any(covers(path, file) for file in files)] == []
    assert "requirements.txt" in deps
    assert STAGES[stage]["cmd"] == f"python -m stages.{stage}"


@pytest.mark.slow
def test_deps_cover_the_params_and_data_that_each_stage_reads(tmp_path, shapes):
    project = Project(tmp_path / "project", data__source=str(shapes), train__epochs=1)
    for stage in ("sample", *PREPARE, *FINISH):
        files, keys = json.loads(project.run(sys.executable, "-c", WATCH, stage).splitlines()[-1])
        spec = STAGES[stage]
        own = {next(iter(out)) if isinstance(out, dict) else out for out in spec["outs"]}
        deps = {"hub_weights.yaml"} if "${model.weights}" in spec["deps"] else set()
        data = {f for f in files if not f.startswith("..") and not f.endswith((".py", ".pyc"))}
        data = {f for f in data if (project / f).is_file()} - own - deps - NO_INPUTS
        assert not uncovered(stage, data), stage

        known = (*WITHOUT_EFFECT, *WITHOUT_EFFECT_IN.get(stage, ()), *spec.get("params", ()))
        assert [key for key in keys if not key.startswith(known)] == [], stage


def test_only_build_annotations_depends_on_the_raw_data():
    raw = [name for name, stage in STAGES.items() if "${data.source}" in stage["deps"]]
    assert raw == ["build_annotations"]


def test_train_depends_on_no_test_data_and_no_scoring_or_drawing_code():
    later = ["data/03_model_input/" + name for name in ("test.npy", "split.csv", "unlabelled.npy")]
    later += ["scenepipe/evaluation/metrics.py", "scenepipe/report/figures.py"]
    later += ["scenepipe/inference/heatmap.py", "scenepipe/cli/main.py"]
    assert uncovered("train", later) == set(later)


def test_every_parameter_is_explained_where_it_is_set():
    lines = (ROOT / "params.yaml").read_text("utf-8").splitlines()
    assert [line for line in lines if line and "# " not in line] == []
