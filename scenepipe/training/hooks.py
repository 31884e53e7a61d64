"""The user's own code: the hooks that a project's custom.py may define."""

import ast
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path
from traceback import StackSummary, TracebackException
from types import ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.backends import mha

from scenepipe.core.errors import ScenepipeError, some
from scenepipe.core.paths import CUSTOM
from scenepipe.images.preprocessing import Preprocessing
from scenepipe.models.task import Task

NAMES = ("loss", "augment", "network")
MAX_EMBEDDING_WIDTH = 8192  # OOD detection keeps 64 directions of this length in the model's file.


@dataclass(frozen=True)
class Hooks:
    source: bytes = b""
    loss: Callable[[Tensor, Tensor], Any] | None = None
    augment: Callable[[Image.Image], Any] | None = None
    network: Callable[[int, int], Any] | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in NAMES if getattr(self, name) is not None]

    def summed_loss(self, logits: Tensor, targets: Tensor, task: Task) -> Tensor:
        """The hook gets what torch's own losses take, and gives the batch's mean."""
        assert self.loss
        if isinstance(self.loss, nn.Module):  # It may hold class weights.
            self.loss.to(logits.device)
        with _users_traceback("loss"):
            loss = self.loss(logits, targets.argmax(1) if task.exclusive else targets)
        if not isinstance(loss, Tensor) or not loss.requires_grad:
            raise _wrong_result("loss", "a tensor that has gradients for the logits", loss)
        return loss.mean() * len(logits)

    def augmented(self, pixels: Tensor, preprocessing: Preprocessing) -> Tensor:
        """Of [N, H, W, 3] images. A result of another size is resized as any image is."""
        assert self.augment
        results = []
        for each in pixels.numpy():
            with _users_traceback("augment"):
                image = self.augment(Image.fromarray(each))
            if not isinstance(image, Image.Image):
                raise _wrong_result("augment", "a Pillow image", image)
            results.append(preprocessing.fit(image.convert("RGB")))
        return torch.from_numpy(np.stack(results))

    def new_network(self, classes: int, example: Tensor) -> nn.Module:
        """The user's module, from pixels to logits, with a last layer to read embeddings at."""
        assert self.network
        with _users_traceback("network"):
            second = self.network(classes, example.shape[1])
            module = self.network(classes, example.shape[1])
        if not isinstance(module, nn.Module):
            raise _wrong_result("network", "an nn.Module", module)
        trainable = {id(each) for each in module.parameters() if each.requires_grad}
        if not trainable:
            raise ScenepipeError(f"{CUSTOM}: the network has no parameters to train.")
        if not trainable.isdisjoint(map(id, second.parameters())):
            raise ScenepipeError(
                f"{CUSTOM}: network must build new layers on each call, or one fold's model would "
                "start from what another has learnt. Create them inside the function."
            )
        body = _WithEmbedding(module, classes, example)
        return nn.Sequential(OrderedDict(custom=body, output=_LastColumns(classes)))


def load_hooks(root: Path) -> Hooks:
    """Runs the file anew each time. An import would keep it, though a notebook may edit it."""
    path = root / CUSTOM
    source = path.read_bytes() if path.exists() else b""
    module = ModuleType("scenepipe_custom")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # A dataclass looks for its module there.
    try:
        with _users_traceback("loading it"):
            exec(compile(source, path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]

    hooks = Hooks(source, *(vars(module).get(name) for name in NAMES))
    if unused := [name for name in _unread_names(hooks) if callable(vars(module).get(name))]:
        raise ScenepipeError(
            f"{CUSTOM} defines {some(unused)}, which no hook uses. The hooks are named "
            f"{', '.join(NAMES)}. Rename it, or start its name with _ to keep it unused."
        )
    if isinstance(hooks.loss, nn.Module) and any(p.requires_grad for p in hooks.loss.parameters()):
        raise ScenepipeError(
            f"{CUSTOM}: loss has parameters, and only the network's are trained. Move them there."
        )
    return hooks


def _unread_names(hooks: Hooks) -> list[str]:
    """What the file defines and never refers to, as is the case with a misspelt hook."""
    defined, read = set(), set()
    for statement in ast.parse(hooks.source).body:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        own = {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else set()
        defined |= own | {name.id for name in names if isinstance(name.ctx, ast.Store)}
        # `super(Net, self)` is no use of Net, nor is `if __name__ ...` in a file without hooks.
        if hooks.names or not isinstance(statement, ast.If):
            read |= {name.id for name in names if isinstance(name.ctx, ast.Load)} - own
    return sorted(name for name in defined - read - set(NAMES) if not name.startswith("_"))


@contextmanager
def _users_traceback(doing: str) -> Iterator[None]:
    try:
        yield
    except MemoryError, torch.OutOfMemoryError:
        raise  # The stage has better advice.
    except (Exception, SystemExit) as error:
        report = TracebackException.from_exception(error)
        theirs = dropwhile(lambda frame: frame.filename == __file__, report.stack)
        report.stack = StackSummary.from_list(list(theirs))
        text = "".join(report.format()).rstrip()
        raise ScenepipeError(f"{CUSTOM}: {doing} failed.\n{text}") from error


def _wrong_result(name: str, wanted: str, result: Any) -> ScenepipeError:
    is_tensor = isinstance(result, Tensor)
    found = f"a tensor of shape {list(result.shape)}" if is_tensor else type(result).__name__
    return ScenepipeError(f"{CUSTOM}: {name} must return {wanted}, but returned {found}.")


class _WithEmbedding(nn.Module):
    """From pixels to an embedding and the logits, side by side.

    The embedding is what enters the last linear or convolutional layer, or else the logits.
    """

    def __init__(self, module: nn.Module, classes: int, example: Tensor) -> None:
        super().__init__()
        self.module, self.classes = module, classes
        kinds = nn.Linear, nn.Conv2d
        layers = [name for name, layer in module.named_modules() if isinstance(layer, kinds)]
        with torch.no_grad():  # This also gives lazy layers their shapes.
            inputs = self.eval()._run(example, layers)[1]
            self._run(example[:1], [])  # As it is exported. `squeeze()` would drop the batch.
        self.last_layers, self.last_width = [], classes
        for name, values in inputs.items():
            dimensions = 2 if isinstance(module.get_submodule(name), nn.Linear) else 4
            is_batch = values.ndim == dimensions and len(values) == len(example)
            if is_batch and values.shape[1] <= MAX_EMBEDDING_WIDTH:
                self.last_layers, self.last_width = [name], values.shape[1]

    def forward(self, pixels: Tensor) -> Tensor:
        logits, inputs = self._run(pixels, self.last_layers)
        embedding = next(iter(inputs.values()), logits).detach()
        if embedding.ndim == 4:
            embedding = embedding.mean((2, 3))
        return torch.cat([embedding.float(), logits.float()], 1)

    def _run(self, pixels: Tensor, layers: list[str]) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and the inputs of these layers in the order in which they last ran."""
        images = pixels.permute(0, 3, 1, 2).contiguous().float() / 255
        inputs: dict[str, Tensor] = {}

        def recorder(name: str) -> Callable[[nn.Module, tuple[Tensor, ...]], None]:
            def record(_layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
                inputs.pop(name, None)
                if arguments:
                    inputs[name] = arguments[0]

            return record

        with ExitStack() as handles, _users_traceback("the network"):
            # The fused form of torch's attention layers cannot be exported.
            handles.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
            mha.set_fastpath_enabled(False)
            for name in layers:
                layer = self.module.get_submodule(name)
                handles.enter_context(layer.register_forward_pre_hook(recorder(name)))
            logits = self.module(images)
        if not isinstance(logits, Tensor) or logits.shape != (len(images), self.classes):
            wanted = f"logits of shape {[len(images), self.classes]}"
            raise _wrong_result("the network", wanted, logits)
        return logits, inputs


class _LastColumns(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, values: Tensor) -> Tensor:
        return values[:, -self.count :]
