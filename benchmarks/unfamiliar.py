"""How many of its own test images, and of strangers, a model marks as unfamiliar."""

import random
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import onnx

from benchmarks.data import Data
from benchmarks.harness import Project, Result, Rows
from benchmarks.kinds import TUNING
from benchmarks.page import Layout, cell
from scenepipe import Classifier
from scenepipe.images.decoding import Pixels
from scenepipe.inference.session import Session

STRANGERS, FRAMES, TIMED = 300, 50, 200
FOLDERS = {
    "Intel": "intel/seg_test",
    "EuroSAT": "eurosat/test",
    "MRI": "mri/test",
    "GTSRB": "gtsrb/test",
    "FER2013": "fer2013/test",
    "ELPV": "elpv/images",
    "MIML": "miml/images",
}
RELATED = {"Intel": {"Intel", "MIML"}}  # Both show mountains, seas and trees.


def _intel(data: Data) -> Path:
    """2,000 training images, and the whole test set."""
    folder = shutil.copytree(data.few(2000), data.work / "intel-whole-test", dirs_exist_ok=True)
    shutil.copytree(data.intel / "seg_test", folder / "seg_test", dirs_exist_ok=True)
    return folder


def _strangers(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".png", ".ppm"))
    return random.Random(1).sample(paths, STRANGERS)


def _blank_frames() -> Iterator[Pixels]:
    """Greys from black to white, and as many colours."""
    greys = np.linspace(0, 255, FRAMES // 2)[:, None].repeat(3, axis=1)
    colours = np.random.default_rng(1).integers(0, 256, greys.shape)
    return (np.full((240, 320, 3), colour, np.uint8) for colour in [*greys, *colours])


def _noise_frames() -> Iterator[Pixels]:
    """Coloured and grey, from thumbnails to a camera's frames."""
    chance = np.random.default_rng(1)
    for number, side in enumerate(np.geomspace(64, 640, FRAMES).astype(int)):
        yield chance.integers(0, 256, (side, side, 3) if number % 2 else (side, side), np.uint8)


def _cost(model: Path, images: list[Path]) -> Result:
    """Against the same file without the loop that measures the distance."""
    whole, plain = model.read_bytes(), onnx.load(model)
    start = [list(node.input) for node in plain.graph.node].index(["embedding"])
    del plain.graph.node[start:], plain.graph.output[2:]
    sessions = Session(whole), Session(plain.SerializeToString())
    classifier, seconds = Classifier(whole), np.zeros(2)
    for row, image in enumerate(images):
        batch = classifier.pixels(image)[None]
        for column in (0, 1) if row % 2 else (1, 0):
            begin = time.process_time()
            sessions[column].run(batch)
            seconds[column] += time.process_time() - begin
    return {
        "time": float(seconds[0] / seconds[1] - 1),
        "size": len(whole) / plain.ByteSize() - 1,
    }


def _measured(data: Data, name: str, source: Path, **params: Any) -> Result:
    project = Project(data.work / f"unfamiliar-{name}-{len(params)}", source, **params)
    project.run("dvc", "repro", "export", "evaluate")
    model = project.root / "data/04_model/model.onnx"
    own = project.table("data/05_model_output/test_predictions.csv")
    strangers: dict[str, Any] = {
        other: _strangers(data.root / folder)
        for other, folder in FOLDERS.items()
        if other not in RELATED.get(name, {name})
    }
    strangers |= {"Blank": _blank_frames(), "Noise": _noise_frames()}
    classifier = Classifier(model)
    caught = {
        other: mean(answer.unfamiliar for answer in classifier.predict(images))
        for other, images in strangers.items()
    }
    cost = _cost(model, strangers["GTSRB"][:TIMED])
    return {"own": mean(row["unfamiliar"] == "true" for row in own), **caught, **cost}


def unfamiliar(data: Data) -> Rows:
    sources = {"Intel": _intel(data), "EuroSAT": data.subset("eurosat"), "MRI": data.subset("mri")}
    for name, source in sources.items():
        yield "unfamiliar", name, _measured(data, name, source)


def unfamiliar_tuned(data: Data) -> Rows:
    result = _measured(data, "MRI", data.subset("mri", 1000), **TUNING)
    yield "unfamiliar", "MRI, fine-tuned", result


CASES = unfamiliar, unfamiliar_tuned
TABLES: dict[str, Layout] = {
    "unfamiliar": (
        "unfamiliar",
        "Model",
        [
            ("Its own test set", cell("{own:.1%}")),
            *((name, cell(f"{{{name}:.1%}}")) for name in [*FOLDERS, "Blank", "Noise"]),
            ("Time added", cell("{time:.1%}")),
            ("Size added", cell("{size:.1%}")),
        ],
    )
}
