"""Runs ONNX graphs on the CPU."""

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# ONNX Runtime sends usage events to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Floats = NDArray[np.float32]
OUTPUTS = ("probabilities", "decision", "unfamiliarity", "unfamiliar", "embedding")


class Outcome(NamedTuple):
    """A model's answer for one image. The decision is not always the likeliest class."""

    probabilities: Floats
    decision: NDArray[np.bool_]
    unfamiliar: bool = False

    @property
    def chosen(self) -> int:
        return int(self.decision.argmax())

    @property
    def confidence(self) -> float:
        return float(self.probabilities[self.chosen])

    @property
    def least_confidence(self) -> float:
        """Multi-label: the probability that the least sure yes or no is right."""
        return float(np.where(self.decision, self.probabilities, 1 - self.probabilities).min())


class Session:
    """A graph with one input.

    By default a call takes one core, and callers use the others by calling from several threads.
    That does more work in all than splitting each call, which only answers a lone call sooner.
    """

    def __init__(self, graph: bytes, optimise: bool = True, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Between calls.
        options.log_severity_level = 4
        if not optimise:  # It loads sooner.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        given = self._session.get_inputs()[0]
        self._input = given.name
        self._one_at_a_time = given.shape[0] == 1  # A portable file.

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    @property
    def last_width(self) -> int:
        """Of the last output."""
        return self._session.get_outputs()[-1].shape[-1]

    def run(self, batch: NDArray[Any]) -> list[NDArray[Any]]:
        if self._one_at_a_time and len(batch) > 1:
            runs = [self.run(item[None]) for item in batch]
            return [np.concatenate(parts) for parts in zip(*runs, strict=True)]
        return self._session.run(None, {self._input: batch})

    def __call__(self, batch: NDArray[Any]) -> Floats:
        """The first output."""
        return self.run(batch)[0]

    def named(self, batch: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """A model's outputs. A file of format 1 has only the first."""
        return dict(zip(OUTPUTS, self.run(batch), strict=False))

    def outcomes(self, batch: NDArray[Any]) -> list[Outcome]:
        outputs = self.named(batch)
        probabilities = outputs["probabilities"]
        if "decision" in outputs:
            unfamiliar = outputs["unfamiliar"][:, 0].tolist()
            return list(map(Outcome, probabilities, outputs["decision"], unfamiliar, strict=True))
        return [Outcome(row, np.arange(len(row)) == row.argmax()) for row in probabilities]
