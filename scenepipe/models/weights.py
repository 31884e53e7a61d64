"""Finds a backbone's pretrained weights: on the hub, or in the user's file or folder."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from scenepipe.core.errors import ScenepipeError, first_line
from scenepipe.core.params import read_yaml

FILE_NAME = "model.safetensors"
HUB_FILE_NAMES = (FILE_NAME, "open_clip_model.safetensors")  # CLIP's repositories use the second.


@dataclass(frozen=True)
class Weights:
    name: str
    path: Path
    revision: str  # A commit of the hub, or the hash of a local file.


def find_weights(names: list[str], place: str) -> list[Weights]:
    """`place` is model.weights: a YAML file of hub revisions, or a local file or folder."""
    path = Path(place)
    if not path.exists():
        raise ScenepipeError(f"model.weights {place} does not exist.")
    if path.suffix not in (".yaml", ".yml"):
        return [_local(name, path, alone=len(names) == 1) for name in names]
    pins = read_yaml(path) or {}
    if not isinstance(pins, dict) or not all(isinstance(pin, str) for pin in pins.values()):
        raise ScenepipeError(f"{place} must hold lines of the form `timm name: commit`.")
    return [_from_hub(name, pins.get(name)) for name in names]


def _local(name: str, place: Path, alone: bool) -> Weights:
    _repository(name)
    candidates = [place / f"{name}.safetensors", *(place / name / each for each in HUB_FILE_NAMES)]
    if alone:
        inside = list(place.glob("*.safetensors"))
        candidates += [place, place / FILE_NAME, *(inside if len(inside) == 1 else [])]
    path = next((path for path in candidates if path.is_file()), None)
    if path is None:
        raise ScenepipeError(
            f"model.weights {place} has no weights for {name}. Give a folder that holds "
            f"{name}.safetensors."
        )
    if path.suffix != ".safetensors":
        raise ScenepipeError(
            f"model.weights {path} is not a .safetensors file. Other formats are pickles, which "
            "can run code, so convert it first."
        )
    with path.open("rb") as file:
        return Weights(name, path, f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}")


def _repository(name: str) -> str | None:
    import timm

    with suppress(RuntimeError):  # An architecture that exists, with a tag that does not.
        if timm.is_model(name):
            config = timm.get_pretrained_cfg(name)
            return config.hf_hub_id if config else None
    close = get_close_matches(name, timm.list_pretrained(), n=3)
    raise ScenepipeError(
        f"model.name {name} is neither simple_cnn nor a timm model."
        + (f" Did you mean {' or '.join(close)}?" if close else "")
    )


def _from_hub(name: str, revision: str | None) -> Weights:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def downloaded(repository: str) -> Weights | None:
        for file_name in HUB_FILE_NAMES:
            path = try_to_load_from_cache(repository, file_name, revision=revision)
            if isinstance(path, str):
                return Weights(name, Path(path), Path(path).parent.name)
        return None

    # A pinned model that is on disk needs neither the network nor timm, which is slow to import.
    if revision and (weights := downloaded(f"timm/{name}")):
        return weights
    repository = _repository(name)
    if not repository:
        raise ScenepipeError(f"timm has no weights for {name}. Give a file in model.weights.")
    if weights := downloaded(repository):
        return weights
    print(f"Downloading {repository}")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    failures = []
    # Each try waits long for a hub that cannot be reached.
    for file_name in HUB_FILE_NAMES if "clip" in repository else [FILE_NAME]:
        try:
            path = Path(hf_hub_download(repository, file_name, revision=revision))
            return Weights(name, path, path.parent.name)
        except Exception as error:  # The hub's client raises its own errors and its transport's.
            failures.append(error.__cause__ or error)
    raise ScenepipeError(
        f"Cannot download {repository} from the model hub ({first_line(failures[0])}). Check the "
        f"network, or copy its {FILE_NAME} here and set model.weights to that file, or set "
        "model.name to simple_cnn, which needs no download."
    )
