"""Runs the stages in the caller's process, and leaves that process as it was."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scenepipe.core.cache import CacheParams
from scenepipe.core.errors import ScenepipeError
from scenepipe.core.params import parse_section
from scenepipe.data.annotations import build_annotations
from scenepipe.data.params import DataParams
from scenepipe.data.sample import draw_sample
from scenepipe.data.splits.folds import FoldParams
from scenepipe.data.splits.split import split
from scenepipe.data.splits.stratified import SplitParams
from scenepipe.evaluation.audit import audit
from scenepipe.evaluation.evaluate import evaluate
from scenepipe.evaluation.predict import predict
from scenepipe.export.assembly import export
from scenepipe.features.featurize import featurize
from scenepipe.models.device import DeviceParam
from scenepipe.models.distributed import DistributedParams
from scenepipe.models.params import ModelParams
from scenepipe.report.report import report
from scenepipe.training.cross_validate import cross_validate
from scenepipe.training.recipe import TrainParams
from scenepipe.training.train import train

# The function behind each stage of dvc.yaml, in the order in which they run.
STAGES: dict[str, Callable[[Path], None]] = {
    "sample": draw_sample,
    "build_annotations": build_annotations,
    "split": split,
    "featurize": featurize,
    "cross_validate": cross_validate,
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
    "export": export,
    "audit": audit,
    "report": report,
}
SECTIONS: dict[str, Any] = {
    "device": DeviceParam,
    "data": DataParams,
    "split": SplitParams,
    "model": ModelParams,
    "train": TrainParams,
    "cross_validate": FoldParams,
    "distributed": DistributedParams,
    "cache": CacheParams,
}


def check_params(params: dict[str, Any]) -> None:
    """Before any long work, and before a wrong value is written to a project."""
    sections = {name: parse_section(params, name, kind) for name, kind in SECTIONS.items()}
    if sections["distributed"].processes * sections["distributed"].hosts > 1:
        raise ScenepipeError(
            "fit trains in this process, so distributed.processes and distributed.hosts must be 1. "
            "For more, run `dvc repro` in a project."
        )


def run_stages(root: Path) -> None:
    with (
        _callers_seeds(),
        _fresh_torch_settings(),
        _importing_from(root),
        np.errstate(all="warn", under="ignore"),
    ):
        for name, stage in STAGES.items():
            if name != "sample":
                print(f"Running stage '{name}':", flush=True)
                stage(root)


@contextmanager
def _importing_from(root: Path) -> Iterator[None]:
    """custom.py may import the files beside it, as under DVC. The next fit reads them anew."""
    loaded = set(sys.modules)
    sys.path.insert(0, str(root))
    try:
        yield
    finally:
        sys.path.remove(str(root))
        for name in sys.modules.keys() - loaded:
            package = name.partition(".")[0]
            file = str(getattr(sys.modules[name], "__file__", ""))
            if package not in loaded and file.startswith(str(root / package)):
                del sys.modules[name]


@contextmanager
def _callers_seeds() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        if torch.cuda.is_available():
            stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        if torch.backends.mps.is_available():
            stack.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        yield


@contextmanager
def _fresh_torch_settings() -> Iterator[None]:
    """Those of a new process, as under DVC, so that the caller's cannot change the results."""
    cudnn = torch.backends.cudnn
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        for flag in ("benchmark", "deterministic", "allow_tf32"):
            stack.callback(setattr, cudnn, flag, getattr(cudnn, flag))

        torch.set_default_dtype(torch.float32)
        torch.set_float32_matmul_precision("highest")
        cudnn.benchmark = False
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        if torch.get_default_device().type != "cpu":  # Set always, it would slow every operation.
            stack.enter_context(torch.device("cpu"))
        yield
