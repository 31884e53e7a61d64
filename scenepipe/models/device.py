"""Chooses the device, and the precision that it does well."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from pydantic import RootModel
from torch import Tensor, nn

from scenepipe.core.errors import ScenepipeError, first_line
from scenepipe.core.parallel import cores
from scenepipe.models.distributed import World

# Half precision moves results by a few percent. A wrong kernel moves them by their own size.
MAX_DEVICE_ERROR = 0.25
TRIAL_IMAGES = 4


class DeviceParam(RootModel[Literal["auto", "cpu", "cuda", "mps"]]):
    """`device` in params.yaml."""


@dataclass(frozen=True)
class Hardware:
    """Where a network runs, and in what precision."""

    device: str = "cpu"
    dtype: torch.dtype = torch.float32
    world: World = field(default_factory=World)
    channels_last: bool = True

    def __str__(self) -> str:
        return f"{describe_device(self.device)}, {str(self.dtype).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        enabled = self.dtype != torch.float32
        return torch.autocast(self.device, self.dtype if enabled else None, enabled)

    def place(self, network: nn.Module) -> nn.Module:
        # channels_last is faster, but MPS has given wrong results with it.
        fast = self.channels_last and self.device != "mps"
        layout = torch.channels_last if fast else torch.contiguous_format
        return network.to(self.device, memory_format=layout)  # type: ignore[call-overload]


def choose_device(asked: DeviceParam) -> str:
    torch.set_num_threads(cores())
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # Otherwise fp32 convolutions keep only ten bits.
    present: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
    }
    for device in (name for name in present if asked.root in ("auto", name)):
        fault = _fault(device) if present[device]() else "finds no such device here"
        if not fault:
            return device
        if asked.root == device:
            raise ScenepipeError(
                f"device is {device}, but torch {torch.__version__} {fault}. "
                "Set device to auto or cpu in params.yaml."
            )
        if present[device]():
            print(f"{device} is not used: torch {torch.__version__} {fault}.")
    return "cpu"


def _fault(device: str) -> str:
    """torch calls a GPU available even where its build has no kernels for it."""
    place = device
    if device == "cuda":  # A rank must not leave a context on another rank's GPU.
        place += f":{int(os.environ.get('LOCAL_RANK', '0')) % max(1, torch.cuda.device_count())}"
    try:
        torch.ones(2, device=place).sum().item()
    except (RuntimeError, AssertionError) as error:
        return f"cannot compute on it ({first_line(error)})"
    return ""


def describe_device(device: str) -> str:
    if device == "cuda":
        return f"cuda ({torch.cuda.get_device_name()})"
    return f"cpu ({cores()} threads)" if device == "cpu" else device


def encoding_dtype(device: str, precision: str) -> torch.dtype:
    return torch.float16 if device == "cuda" and precision != "fp32" else torch.float32


def head_dtype(device: str) -> torch.dtype:
    """On a GPU the head is too small for half precision to save time."""
    return torch.bfloat16 if device == "cpu" and _cpu_has_bf16() else torch.float32


def _cpu_has_bf16() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def training_dtype(device: str, image_size: int, precision: str) -> torch.dtype:
    """bf16 only where it is native: emulated, it is many times slower than fp32."""
    if device == "cuda" and precision != "fp32":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    # oneDNN's bf16 gradients are wrong for a strided convolution of a 1 x 1 map, which a deep
    # network reaches from a tiny image.
    if device == "cpu" and image_size >= 64 and _cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def trusted(wanted: Hardware, network: nn.Module, inputs: Tensor, training: bool) -> Hardware:
    """`wanted` if it computes what the CPU does; or else it in fp32; or else the CPU."""
    if wanted.device == "cpu":
        return wanted
    cpu = Hardware(world=wanted.world, channels_last=wanted.channels_last)
    expected = _trial(cpu, network, inputs, training)
    for hardware in dict.fromkeys([wanted, replace(wanted, dtype=torch.float32)]):
        try:
            results = zip(_trial(hardware, network, inputs, training), expected, strict=True)
            if all(
                (got - right).norm() <= MAX_DEVICE_ERROR * right.norm() for got, right in results
            ):
                return hardware
            fault = "its results differ from the CPU's"
        except (RuntimeError, ScenepipeError) as error:  # A user's network raises the second.
            fault = first_line(error)
        wanted.world.say(f"Not using {hardware} for this model: {fault}.")
    return cpu


def _trial(hardware: Hardware, network: nn.Module, inputs: Tensor, training: bool) -> list[Tensor]:
    """The outputs, and for training the gradients too."""
    network = hardware.place(copy.deepcopy(network)).eval()
    with hardware.autocast(), torch.set_grad_enabled(training):
        outputs = network(inputs.to(hardware.device)).float()
    results = [outputs.detach()]
    if training:
        outputs.square().mean().backward()
        gradients = (p.grad.flatten() for p in network.parameters() if p.grad is not None)
        results.append(torch.cat(list(gradients)))
    return [result.cpu() for result in results]


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # Only CUDA has a class of its own for this.
        if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
            raise
        raise ScenepipeError(f"The device ran out of memory. {advice}") from None
