"""The state after the last finished epoch, from which an interrupted run resumes."""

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
from scenepipe.core.files import write_bytes
from scenepipe.data.dataset import Dataset
from scenepipe.models.device import Hardware
from scenepipe.models.distributed import World
from scenepipe.training.hooks import Hooks
from scenepipe.training.recipe import Recipe

FILE_NAME, REFERENCE = "state.safetensors", "$tensor"


def run_key(recipe: Recipe, hooks: Hooks, hardware: Hardware, *data: Dataset) -> str:
    """Names a run by all that its weights depend on."""
    machine = hardware.device, hardware.dtype, hardware.world.size
    code = code_version("scenepipe.training.train", "torch", "torchvision", "timm")
    run = recipe, hooks.source, machine, code, [each.identity() for each in data]
    return hashlib.sha256(repr(run).encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    """Tensors, and JSON that refers to them. `torch.save` would pickle."""

    folder: Path
    key: str
    world: World

    def save(self, state: dict[str, Any]) -> None:
        if self.world.rank:
            return
        tensors: dict[str, Tensor] = {}

        def refer_to(tensor: Tensor) -> dict[str, str]:
            name = str(len(tensors))
            tensors[name] = tensor.detach().cpu().contiguous()
            return {REFERENCE: name}

        text = json.dumps({"key": self.key, "state": state}, default=refer_to)
        tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
        write_bytes(self.folder / FILE_NAME, save(tensors))

    def load(self) -> dict[str, Any] | None:
        """The state of this very run, if rank 0 has it."""
        path = self.folder / FILE_NAME
        found = self.world.rank == 0 and path.exists()
        data = self.world.from_first(path.read_bytes() if found else b"")
        if not data:
            return None
        with suppress(SafetensorError, KeyError, ValueError):
            tensors = load(data)
            stored = json.loads(
                tensors["json"].numpy().tobytes(),
                object_hook=lambda item: tensors[item[REFERENCE]] if REFERENCE in item else item,
            )
            if stored["key"] == self.key:
                return stored["state"]
        self.world.say("The checkpoint is of other params, data or code, so training starts again.")
        return None


def cpu_copy(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous and sharing no memory, as safetensors wants them."""
    layout = torch.contiguous_format
    return {k: v.detach().to("cpu", copy=True, memory_format=layout) for k, v in tensors.items()}


def load_optimizer(optimizer: torch.optim.Optimizer, stored: dict[str, Any]) -> None:
    moments = {int(index): values for index, values in stored["state"].items()}  # JSON has text.
    optimizer.load_state_dict(stored | {"state": moments})
    # The fused step reads memory in order, so a channels_last weight needs such moments too.
    for parameter, state in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            state[name] = torch.empty_like(parameter).copy_(state[name])
