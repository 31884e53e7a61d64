"""Prepares every set's inputs: features if the backbone is frozen, and small images if not."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.files import write_bytes
from scenepipe.core.groups import with_group_keys
from scenepipe.core.params import load_params
from scenepipe.core.records import ImageRecord, SplitName, TaskName
from scenepipe.data.dataset import DESCRIPTION, InputsDescription, write_split
from scenepipe.features.job import Job
from scenepipe.features.planning import Planner
from scenepipe.images.params import project_bands, project_source
from scenepipe.models.device import DeviceParam, choose_device, describe_device
from scenepipe.models.distributed import DistributedParams, joined, launch
from scenepipe.models.params import ModelParams


def featurize(root: Path) -> None:
    model = load_params(root, "model", ModelParams)
    device = choose_device(load_params(root, "device", DeviceParam))
    launch("stages.featurize", load_params(root, "distributed", DistributedParams))

    model = model.model_copy(update={"weights": str(root / model.weights)})
    source, split = project_source(root), with_group_keys(paths.SPLIT.read(root))
    sets: dict[SplitName, Sequence[ImageRecord]] = {
        name: [row for row in split if row.split == name] for name in paths.INPUT_LISTS
    }
    decided = {row.file_path for row in split}  # corrections.csv can label or exclude an image.
    unlabelled = paths.ANNOTATIONS[SplitName.UNLABELLED].read(root)
    sets[SplitName.UNLABELLED] = [row for row in unlabelled if row.file_path not in decided]
    with joined(device) as world:
        world.say(f"Device: {describe_device(device)}. Processes: {world.size}.")
        job = Job(source, project_cache(root), world, device, project_bands(root))
        _prepare(root, sets, paths.LABELLING.read(root).task, model, job)


def _prepare(
    root: Path,
    sets: Mapping[SplitName, Sequence[ImageRecord]],
    task: TaskName,
    model: ModelParams,
    job: Job,
) -> None:
    # In this order, neither names nor the order of files affect training.
    ordered = {name: sorted(images, key=lambda p: p.sha256) for name, images in sets.items()}
    planner = Planner(
        model, task, ordered[SplitName.TRAIN], len(ordered[SplitName.VALIDATION]), job
    )
    job.world.require_same((ordered, model, planner.revisions))
    preparer, description = planner.plan()
    job.world.require_same((description.image_size, description.features, description.precision))
    for line in _choices(description):
        job.world.say(line)
    graph = preparer.graph()  # First, since a model that cannot ship is not worth the long work.

    for name, images in ordered.items():
        records = job.stream(name.capitalize(), images, preparer.records)
        if job.world.writes:
            write_split(root, name, images, records, preparer.width)
        else:
            deque(records, maxlen=0)
    if job.world.writes:
        write_bytes(root / paths.ENCODER, graph)
        DESCRIPTION.write(root, replace(description, learns_everything=not ordered[SplitName.TEST]))


def _choices(description: InputsDescription) -> Iterator[str]:
    yield f"Image size: {description.image_size} px ({description.image_size_reason})."
    yield f"Features: {description.features} ({description.features_reason})."
    for name in description.harmful_augmentations:
        yield f"train.augment.{name}: auto is off, since that changes which class an image shows."
    if description.advice:
        yield description.advice
