"""Chooses how a backbone runs: on an accelerator that passes a check, in int8, or in fp32."""

from collections.abc import Sequence

from scenepipe.core.records import ImageRecord, TaskName
from scenepipe.features.encoder import Encoder, Engine
from scenepipe.features.preparers import Ensemble
from scenepipe.features.trials import Encoded, try_out
from scenepipe.models.device import TRIAL_IMAGES, Hardware, encoding_dtype
from scenepipe.models.onnx.quantise import relative_error

ERROR_IMAGES, ACCURACY_IMAGES = 16, 240
HARMLESS_ERROR = 0.35  # No loss of accuracy was measured up to here, so no trial is needed.
MAX_HARM = 0.01


def choose_engine(
    encoder: Encoder, features: str, asked: str, sample: Sequence[ImageRecord], task: TaskName
) -> Engine:
    job = encoder.job
    if job.device != "cpu":
        wanted = Hardware(job.device, encoding_dtype(job.device, asked), job.world)
        if accelerator := encoder.checked_accelerator(wanted, sample[:TRIAL_IMAGES]):
            return Engine("fp32", accelerator)
    if asked != "auto":
        return Engine(asked)

    def in_both(count: int) -> list[Encoded]:
        ensembles = (Ensemble([(encoder, Engine(each))], features) for each in ("fp32", "int8"))
        return [ensemble.encode("Checking int8", sample[:count]) for ensemble in ensembles]

    exact, small = (encoded.last_layer().features for encoded in in_both(ERROR_IMAGES))
    error = relative_error(small, exact)
    if error > HARMLESS_ERROR:
        if not any(image.labels for image in sample):  # Nothing can show that int8 is safe.
            return Engine("fp32")
        exact_score, small_score = (try_out(each, task).score for each in in_both(ACCURACY_IMAGES))
        if exact_score - small_score > MAX_HARM:
            job.world.say(
                f"{encoder.weights.name} runs in fp32: a pilot scored {exact_score:.1%} with that "
                f"and {small_score:.1%} with int8."
            )
            return Engine("fp32")
    return Engine("int8")
