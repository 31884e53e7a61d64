"""Trains what is not frozen, and keeps the epoch that is best on validation."""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from scenepipe.distributed import DistributedParams, World, joined, launch
from scenepipe.errors import plain_errors
from scenepipe.features.store import Inputs
from scenepipe.files import write_bytes, write_json, write_table
from scenepipe.model.card import FORMAT_VERSION
from scenepipe.model.device import (
    DeviceParam,
    choose_device,
    describe_device,
    memory_advice,
    training_dtype,
)
from scenepipe.model.settings import ModelParams
from scenepipe.model.summary import format_layers, list_layers
from scenepipe.params import load_params
from scenepipe.training.loop import Trainer
from scenepipe.training.network import build_network
from scenepipe.training.recipe import TrainParams
from scenepipe.training.resume import Checkpoint, run_key, storable
from scenepipe.training.shipping import make_card, trained_graph

INPUTS, OUT, RESUME = Path("data/03_model_input"), Path("data/04_model"), Path("data/.resume")


def main() -> None:
    params = load_params("train", TrainParams)
    device = choose_device(load_params("device", DeviceParam))
    launch("stages.train", load_params("distributed", DistributedParams))
    with joined(device) as world, memory_advice("Lower train.batch_size or model.image_size."):
        run(params, device, world)


def run(params: TrainParams, device: str, world: World) -> None:
    train, validation = Inputs(INPUTS, "train"), Inputs(INPUTS, "validation")
    classes = sorted({row["class_name"] for row in train.rows})
    weights_place = load_params("model", ModelParams).weights
    network, recipe = build_network(train, classes, params, weights_place)
    example = torch.from_numpy(train.take(np.arange(1)))
    layers = train.description["layers"] + list_layers(network, example)
    dtype = torch.float32 if train.frozen else training_dtype(device, example.shape[1])
    world.say(f"Device: {describe_device(device)}, {dtype}. Processes: {world.size}.")
    world.say(f"Model: {' + '.join(train.description['model'])}\n{format_layers(layers)}")

    ours = sorted(name for name in sys.modules if name.startswith("scenepipe."))
    code = [Path(__file__), *(Path(str(sys.modules[name].__file__)) for name in ours)]
    data = [path for s in (train, validation) for path in (s.path, s.path.with_suffix(".csv"))]
    settings = recipe, train.description, device, dtype, world.size, torch.__version__
    checkpoint = Checkpoint(RESUME, run_key(code + data, settings), world)
    world.require_same(checkpoint.key)

    trainer = Trainer(network, train, validation, classes, recipe, device, dtype, world)
    done = trainer.fit(checkpoint)
    if world.writes:
        graph, precision = trained_graph(trainer, done.temperature)
        weights = save(storable(network.state_dict()), {"format_version": str(FORMAT_VERSION)})
        write_bytes(OUT / "weights.safetensors", weights)
        write_bytes(OUT / "trained.onnx", graph)
        write_json(OUT / "model.json", make_card(trainer, done, layers, precision))
        write_table(Path("reports/history.csv"), list(done.history[0]), done.history)
        print(f"Kept epoch {done.best_epoch}, the best on validation.")
    checkpoint.remove()


if __name__ == "__main__":
    with plain_errors():
        main()
