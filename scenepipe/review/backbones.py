"""Sets up the project's backbones for the page, so that the pipeline and it share their cache."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from scenepipe.core import paths
from scenepipe.core.cache import Cache
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import load_params
from scenepipe.core.records import ImageRecord, SplitName
from scenepipe.data.dataset import DESCRIPTION, InputsDescription
from scenepipe.features.automatic_settings import FULL, SMALL
from scenepipe.features.encoder import Encoder
from scenepipe.features.extraction import ERROR_IMAGES, Ensemble, choose_engine
from scenepipe.features.job import Job
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.models.device import DeviceParam, choose_device
from scenepipe.models.distributed import World
from scenepipe.models.params import ModelParams
from scenepipe.models.weights import find_weights
from scenepipe.review.collection import Collection


def ensemble_for(root: Path, collection: Collection, cache: Cache) -> Ensemble:
    model = load_params(root, "model", ModelParams)
    if not model.pretrained:
        raise ScenepipeError("model.name is simple_cnn, which has no pretrained features.")
    device = choose_device(load_params(root, "device", DeviceParam))
    job = Job(collection.source, cache, World(), device)
    weights = find_weights(model.names, str(root / model.weights))
    sample = [ImageRecord(p.file_path, p.sha256) for p in collection.images[:ERROR_IMAGES]]

    def ensemble(preprocess: Preprocessing, features: str, precisions: Sequence[str]) -> Ensemble:
        encoders = [Encoder(each, preprocess, model.mirror, job) for each in weights]
        members = [
            (encoder, choose_engine(encoder, features, asked, sample, collection.task))
            for encoder, asked in zip(encoders, precisions, strict=True)
        ]
        return Ensemble(members, features)

    def at(size: int) -> Ensemble:
        """Intermediate features do not help a few labels, so the last layer will do."""
        preprocess = Preprocessing(size, model.resize, "bicubic", collection.decoding)
        return ensemble(preprocess, "last", [model.precision] * len(weights))

    if ran := _last_run(root, collection, model):
        on_cpu = ran.features_device == "cpu"
        precisions = ran.precision if on_cpu else [model.precision] * len(weights)
        return ensemble(ran.preprocessing, ran.features, precisions)
    if model.image_size != "auto":
        return at(model.image_size)
    with suppress(ScenepipeError):  # If its cause is not the size, the full size raises it again.
        return at(SMALL)
    return at(FULL)


def _last_run(root: Path, collection: Collection, model: ModelParams) -> InputsDescription | None:
    """What featurize chose, if it ran these backbones on these images."""
    with suppress(OSError, TypeError):  # No run yet, or one of another release.
        ran, trained = DESCRIPTION.read(root), paths.INPUT_LISTS[SplitName.TRAIN].read(root)
        same_images = any(image.file_path in collection.row_of_path for image in trained)
        if same_images and ran.frozen and (ran.model, ran.mirror) == (model.names, model.mirror):
            return ran
    return None
