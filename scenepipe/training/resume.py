"""The state after the last finished epoch, kept outside DVC's outputs, which DVC deletes."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from scenepipe.core.code_version import code_version
from scenepipe.core.files import replacing
from scenepipe.data.dataset import Dataset
from scenepipe.models.distributed import World
from scenepipe.training.loop import Loop

State = dict[str, dict[str, Tensor]]


def run_key(loop: Loop, validation: Dataset) -> str:
    """Names a run by all that its weights depend on."""
    hardware = loop.hardware.device, loop.hardware.dtype, loop.world.size
    code = code_version("scenepipe.training.fitting", "torch", "torchvision", "timm")
    run = loop.recipe, hardware, code, loop.train.identity(), validation.identity()
    return hashlib.sha256(repr(run).encode()).hexdigest()


def storable(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies in the CPU's memory and the usual order, so that they load on any device."""
    layout = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str
    world: World

    @property
    def path(self) -> Path:
        return self.folder / "state.safetensors"

    def save(self, state: State, progress: dict[str, Any]) -> None:
        if self.world.rank:
            return
        tensors = {
            f"{part}:{name}": tensor.detach().cpu().contiguous()
            for part, named in state.items()
            for name, tensor in named.items()
        }
        text = json.dumps({"key": self.key, **progress})
        tensors["progress"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        with replacing(self.path) as file:
            file.write(save(tensors))

    def restore(self, state: State) -> dict[str, Any] | None:
        """Fill `state` from a checkpoint of this very run, if rank 0 has one."""
        found = self.world.rank == 0 and self.path.exists()
        data = self.world.from_first(self.path.read_bytes() if found else b"")
        if not data:
            return None
        with suppress(SafetensorError, KeyError, ValueError):
            tensors = load(data)
            progress = json.loads(tensors["progress"].numpy().tobytes())
            if progress.pop("key") == self.key:
                for part, named in state.items():
                    for name, tensor in named.items():
                        tensor.copy_(tensors[f"{part}:{name}"])
                return progress
        self.world.say(
            "The saved state is of other params, data or code, so training starts again."
        )
        return None
