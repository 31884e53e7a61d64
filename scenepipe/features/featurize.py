"""Prepares every split's inputs: features if the backbone is frozen, and small images if not."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import project_cache
from scenepipe.core.files import write_bytes
from scenepipe.core.groups import with_group_keys
from scenepipe.core.params import load_params
from scenepipe.core.records import ImageRecord, SplitName, TaskName
from scenepipe.data.dataset import DESCRIPTION, InputsDescription, write_split
from scenepipe.features.automatic_settings import AutomaticSettings
from scenepipe.features.extraction import Ensemble, Extractor
from scenepipe.features.job import Job, small_images
from scenepipe.images.params import project_bands, project_source
from scenepipe.models.device import DeviceParam, choose_device, describe_device
from scenepipe.models.distributed import DistributedParams, joined, launch
from scenepipe.models.onnx.graphs import passthrough
from scenepipe.models.params import ModelParams

Splits = Mapping[SplitName, Sequence[ImageRecord]]


def featurize(root: Path) -> None:
    model = load_params(root, "model", ModelParams)
    device = choose_device(load_params(root, "device", DeviceParam))
    launch("stages.featurize", load_params(root, "distributed", DistributedParams))

    model = model.model_copy(update={"weights": str(root / model.weights)})
    source, splits = project_source(root), _read_splits(root)
    with joined(device) as world:
        world.say(f"Device: {describe_device(device)}. Processes: {world.size}.")
        job = Job(source, project_cache(root), world, device, project_bands(root))
        description, ensemble = _choose(model, paths.LABELLING.read(root).task, splits, job)
        world.require_same((description.image_size, description.features, description.precision))
        for line in _choices(description):
            world.say(line)
        _write_inputs(root, splits, description, ensemble, job)


def _read_splits(root: Path) -> Splits:
    """In the order of content, so that neither names nor the order of files affect training."""
    rows = with_group_keys(paths.SPLIT.read(root))
    splits: dict[SplitName, Sequence[ImageRecord]] = {
        name: [row for row in rows if row.split == name] for name in paths.INPUT_LISTS
    }
    decided = {row.file_path for row in rows}  # corrections.csv can label or exclude an image.
    unlabelled = paths.ANNOTATIONS[SplitName.UNLABELLED].read(root)
    splits[SplitName.UNLABELLED] = [row for row in unlabelled if row.file_path not in decided]
    return {name: sorted(images, key=lambda row: row.sha256) for name, images in splits.items()}


def _choose(
    model: ModelParams, task: TaskName, splits: Splits, job: Job
) -> tuple[InputsDescription, Ensemble | None]:
    """Decide each `auto` of the `model` section. Only a frozen model has an ensemble."""
    train = splits[SplitName.TRAIN]
    extractor = Extractor(model, task, train, len(splits[SplitName.VALIDATION]), job)
    revisions = [weights.revision for weights in extractor.weights]
    job.world.require_same((splits, model, revisions))

    settings = AutomaticSettings(model, task, extractor)
    size, size_reason = settings.image_size()
    features, features_reason = settings.features(size)
    harmful = settings.harmful_augmentations(size) if model.kind == "fine_tune" else []
    ensemble = extractor.ensemble(size, features) if model.is_frozen else None

    outlines = [encoder.outline for encoder, _ in ensemble.members] if ensemble else []
    preprocess = extractor.preprocessing(size)
    description = InputsDescription(
        kind=model.kind,
        task=task,
        model=model.names,
        frozen=model.is_frozen,
        image_size=size,
        resize=preprocess.resize,
        interpolation=preprocess.interpolation,
        levels=list(preprocess.decoding.levels or ()) or None,
        bands=list(preprocess.decoding.bands or ()) or None,
        image_size_reason=size_reason,
        features=features,
        features_reason=features_reason,
        mirror=model.mirror,
        precision=ensemble.precisions if ensemble else [model.precision],
        weights_revision=revisions,
        features_device=ensemble.device if ensemble else None,
        layers="".join(f"{outline.layers}\n" for outline in outlines),
        frozen_parameters=sum(outline.parameters for outline in outlines),
        feature_widths=ensemble.widths if ensemble else [],
        last_layers=ensemble.last_layers if ensemble else [],
        harmful_augmentations=harmful,
        learns_everything=not splits[SplitName.TEST],
    )
    return description, ensemble


def _choices(description: InputsDescription) -> Iterator[str]:
    yield f"Image size: {description.image_size} px ({description.image_size_reason})."
    yield f"Features: {description.features} ({description.features_reason})."
    for name in description.harmful_augmentations:
        yield f"train.augment.{name}: auto is off, since that changes which class an image shows."


def _write_inputs(
    root: Path, splits: Splits, description: InputsDescription, ensemble: Ensemble | None, job: Job
) -> None:
    # The graph comes first: a model that cannot be exported is not worth the long work.
    size, width = description.image_size, sum(description.feature_widths) or None
    graph = ensemble.graph() if ensemble else passthrough(size, "pixels", "inputs")
    shrink = partial(small_images, job, description.preprocessing)
    for name, images in splits.items():
        records = job.stream(name.capitalize(), images, ensemble.records if ensemble else shrink)
        if job.world.writes:
            write_split(root, name, images, records, width)
        else:
            deque(records, maxlen=0)  # Every rank must do its share.
    if job.world.writes:
        write_bytes(root / paths.ENCODER, graph)
        DESCRIPTION.write(root, description)
