"""Runs the frozen part of the model once for each picture."""

from pathlib import Path

from scenepipe.cache import Cache, CacheParams
from scenepipe.data.settings import DataParams
from scenepipe.data.source import open_source
from scenepipe.distributed import DistributedParams, joined, launch
from scenepipe.errors import plain_errors
from scenepipe.features.featurize import featurize
from scenepipe.features.job import Job
from scenepipe.files import read_table
from scenepipe.model.device import DeviceParam, choose_device, describe_device
from scenepipe.model.settings import ModelParams
from scenepipe.params import load_params

OUT = Path("data/03_model_input")


def main() -> None:
    model = load_params("model", ModelParams)
    device = choose_device(load_params("device", DeviceParam))
    launch("stages.featurize", load_params("distributed", DistributedParams))

    source = open_source(load_params("data", DataParams).source)
    cache = Cache(load_params("cache", CacheParams))
    split = read_table(OUT / "split.csv")
    sets = {
        name: [row for row in split if row["split"] == name]
        for name in ("train", "validation", "test")
    }
    sets["unlabelled"] = read_table(Path("data/02_intermediate/unlabelled.csv"))
    with joined(device) as world:
        world.say(f"Device: {describe_device(device)}. Processes: {world.size}.")
        featurize(sets, model, Job(source, cache, world, device), OUT)


if __name__ == "__main__":
    with plain_errors():
        main()
