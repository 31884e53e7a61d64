"""Turns a torch network into an ONNX item graph."""

import io
import warnings

import torch
from torch import Tensor, nn

from scenepipe.core.errors import ScenepipeError, first_line
from scenepipe.inference.session import Session
from scenepipe.models.onnx.graphs import OPSET

MAX_PARAMETERS = 500_000_000  # One ONNX file holds 2 GB.


class _OneItem(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, item: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(item[None])
        return tuple(each[0] for each in ([outputs] if isinstance(outputs, Tensor) else outputs))


def trace(network: nn.Module, batch: Tensor) -> bytes:
    if sum(parameter.numel() for parameter in network.parameters()) > MAX_PARAMETERS:
        raise ScenepipeError(
            f"The model has over {MAX_PARAMETERS:,} parameters, too many for one ONNX file. "
            "Choose a smaller model.name."
        )
    file = io.BytesIO()
    # The tracing exporter gives a graph that is as fast as the dynamo one's, in a seventh of the
    # time. Its warnings are about shapes becoming constants, which is what we want.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            torch.onnx.export(
                _OneItem(network).eval(),
                (batch[0],),
                file,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
            )
        except RuntimeError as error:
            raise _cannot_export(error) from None
    return file.getvalue()


def session_for(graph: bytes) -> Session:
    try:
        return Session(graph)
    except Exception as error:  # ONNX Runtime's errors share no other class.
        raise _cannot_export(error) from None


def check_exportable(network: nn.Module, batch: Tensor) -> None:
    """Fail before the long work, not after it."""
    session_for(trace(network, batch))


def _cannot_export(error: Exception) -> ScenepipeError:
    return ScenepipeError(
        f"This model cannot be written as ONNX ({first_line(error)}). Choose another model.name."
    )
