"""The whole pipeline on the Intel photos, and on data derived from them."""

import shutil
from itertools import islice
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.data import Data, jpeg, views
from benchmarks.harness import REPOSITORY, Project, Result, Rows, peer
from scenepipe.models.weights import find_weights
from scenepipe.project.tuning.candidates import SMALL

# What the automatic settings choose here.
FIXED: dict[str, Any] = {"model__image_size": 112, "model__features": "last"}


def _added(project: Project, archive: Path) -> None:
    shutil.copyfile(archive, project.root / "data/01_raw/intel.zip")
    project.run("dvc", "add", "data/01_raw/intel.zip")
    project.set(data__source="data/01_raw/intel.zip")
    project.commit()


def _unchanged(project: Project, source: Path) -> Result:
    """In turn with DVC's own cost: one empty stage that depends on the same images."""
    bare = Project(project.root.with_name("bare"), source)
    (bare.root / "dvc.yaml").unlink()
    if source.is_file():
        _added(bare, source)
        source = Path("data/01_raw/intel.zip")
    bare.run("dvc", "stage", "add", "-n", "one", "-d", source, "echo")
    bare.run("dvc", "repro")
    pairs = [[each.run("dvc", "repro").seconds for each in (bare, project)] for _ in range(9)]
    alone, ours = map(median, zip(*pairs, strict=True))
    return {"alone": alone, "seconds": ours}


def _cold_and_experiment(project: Project, data: Data) -> tuple[Result, Result]:
    """The experiment also labels the 7,301 unlabelled photos."""
    _added(project, data.labelled())
    cold = project.dvc("repro")
    _added(project, data.everything())
    project.dvc("repro")
    return cold, project.experiment()


def pipeline(data: Data) -> Rows:
    find_weights([SMALL], str(REPOSITORY / "hub_weights.yaml"))
    probe = peer("probe", data.intel)
    against = {"probe": probe["seconds"]}
    yield "intel", "The probe", probe | against

    project = Project(data.work / "pipeline", data.labelled())
    cold, experiment = _cold_and_experiment(project, data)
    yield "intel", "Cold `dvc repro`, with defaults", cold | against
    yield "intel", "`dvc exp run -S train.epochs=5`", experiment | against
    for name, result in (("cold", cold), ("experiment", experiment)):
        yield from (("stages", f"`{s}`", {name: time}) for s, time in result["stages"].items())
    yield "unchanged", "A zip given to `dvc add`", _unchanged(project, data.everything())
    project.set(train__epochs=10)
    yield from _seeds(project, 5)


def _seeds(project: Project, count: int) -> Rows:
    runs = list(project.with_seeds(count))
    yield from (("seeds", str(seed), run) for seed, run in enumerate(runs))
    yield "seeds", "Mean", {key: mean(run[key] for run in runs) for key in ("accuracy", "ece")}


def from_a_folder(data: Data) -> Rows:
    folder = data.labelled(suffix="")
    project = Project(data.work / "folder", folder, **FIXED)
    yield "folder", "Cold, with the size and features set", project.dvc("repro")
    yield "unchanged", "A folder of 17,034 photos", _unchanged(project, folder)
    extra = {folder / f"{data.name(path)}-new.jpg": path for path in data.spread(170)}
    try:
        for target, path in extra.items():
            target.write_bytes(jpeg(next(islice(views(path), 3, None))))
        seconds = project.dvc("repro")["seconds"]
        yield "folder", "Then 1% more images", {"seconds": seconds}
    finally:
        for target in extra:
            target.unlink(missing_ok=True)


def rare_class(data: Data) -> Rows:
    """One class keeps a twentieth of its training photos, and of its weight in the test set."""
    for rare in ("glacier", "sea", "street"):
        source = data.with_rare_class(rare, 20)
        project = Project(
            data.work / "rare", source, cache=data.work / "folder/data/cache", **FIXED
        )
        project.run("dvc", "repro", "evaluate")
        rows = project.table("data/05_model_output/test_predictions.csv")
        answers = [
            (1 / 20 if r["actual"] == rare else 1, r) for r in rows if r["predicted"] == rare
        ]
        total = sum(weight for weight, _ in answers)
        found = sum(row["actual"] == rare for _, row in answers)
        result = {
            "confidence": sum(weight * float(row["confidence"]) for weight, row in answers) / total,
            "precision": found / 20 / total,
            "recall": found / sum(row["actual"] == rare for row in rows),
        }
        yield "rare", rare, result


def _shape(data: Data, title: str, source: Path, **params: Any) -> Rows:
    result = Project(data.work / "shape", source, **params).dvc("repro")
    stage = max(result["stages"], key=result["stages"].get)
    share = result["stages"][stage] / result["seconds"]
    yield "shapes", title, result | {"largest": f"`{stage}`, {share:.0%}"}


def ten_times(data: Data) -> Rows:
    yield from _shape(data, "17,034 photos", data.labelled())
    yield from _shape(data, "170,340 images: ten views of each photo", data.ten_times())


def shapes(data: Data) -> Rows:
    yield from _shape(data, "60 images", data.few(60))
    yield from _shape(data, "1,000 classes of 10 images", data.thousand_classes())


CASES = pipeline, from_a_folder, rare_class, ten_times, shapes
