"""Each kind of model on a GPU, beside the CPU and a timm script. It needs neither DVC nor git.

Arguments: a folder with train and test, DINOv2-S's weights, a scratch folder, and the cases.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import REPOSITORY, Result, peer, timed
from scenepipe.core import paths
from scenepipe.core.files import read_json
from scenepipe.project.editing import set_params
from scenepipe.project.tuning.runners import PREPARING, TRIAL

TUNING = {"model.frozen": False, "model.image_size": 112}
CNN = {"model.name": "simple_cnn", "model.image_size": 64, "train.epochs": 3}
RUNS: dict[str, tuple[dict[str, Any], int | None]] = {  # The params, and the script's epochs.
    "frozen": ({"device": "cuda"}, 0),
    "frozen-cpu": ({"device": "cpu"}, None),
    "tuned": ({"device": "cuda", **TUNING}, 10),
    "one-epoch": ({"device": "cuda", **TUNING, "train.epochs": 1}, None),
    "one-epoch-cpu": ({"device": "cpu", **TUNING, "train.epochs": 1}, None),
    "cnn": ({"device": "cuda", **CNN}, None),
    "cnn-cpu": ({"device": "cpu", **CNN}, None),
}


def run(root: Path, params: dict[str, Any]) -> Result:
    """Every stage, from an empty cache."""
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    for name in (paths.PARAMS, paths.CORRECTIONS):
        shutil.copy(REPOSITORY / name, root)
    set_params(root / paths.PARAMS, params)
    stages = {}
    for stage in (*PREPARING, *TRIAL):
        timing = timed("python", "-m", f"stages.{stage}", cwd=root, SCENEPIPE_CACHE=f"{root}/cache")
        (root / f"{stage}.log").write_text(timing.output, "utf-8")
        stages[stage] = round(timing.seconds, 1)
    card = read_json(root / paths.CARD)
    return {
        "seconds": round(sum(stages.values()), 1),
        "accuracy": read_json(root / paths.METRICS)["test"]["accuracy"],
        "megabytes": round((root / paths.MODEL).stat().st_size / 1e6, 1),
        "devices": [card["features_device"], card["train"]["device"], card["train"]["dtype"]],
        "stages": stages,
    }


if __name__ == "__main__":
    source, weights, work = (Path(each).resolve() for each in sys.argv[1:4])
    for case in sys.argv[4:] or RUNS:
        params, epochs = RUNS[case]
        where = {"data.source": str(source), "model.weights": str(weights)}
        print(case, json.dumps(run(work / case, params | where)), flush=True)
        if epochs is not None:
            print(case, "in timm", peer("timm_on_gpu", source, weights, epochs), flush=True)
