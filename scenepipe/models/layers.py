"""The networks that are ours: the head on frozen features, and the simple CNN."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

HIDDEN_UNITS = 512
TRUST_RATE = 10  # One number has few steps in which to move, so it takes longer ones.


class Standardise(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    def forward(self, values: Tensor) -> Tensor:
        return (values.float() - self.mean) / self.deviation


class Normalise(Standardise):
    """From [N, H, W, 3] levels of 0 to 255, to the normalised [N, 3, H, W] that networks take."""

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__(*(255 * torch.tensor(each)[:, None, None] for each in (mean, deviation)))

    def forward(self, values: Tensor) -> Tensor:
        # Planes first: ONNX Runtime is slow to broadcast along three values.
        return super().forward(values.permute(0, 3, 1, 2))


class ByteDropout(nn.Dropout):
    """Spends one random byte on each value. torch's own draws take a third of the head's time."""

    def forward(self, values: Tensor) -> Tensor:
        dropped = min(round(256 * self.p), 255)
        if not self.training or not dropped:
            return values
        words = values.new_empty(values.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: values.numel()].view(values.shape).to(values.dtype)
        return values * draws.ge_(dropped).mul_(256 / (256 - dropped))


class RidgeScores(nn.Module):
    mean: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, mean: Tensor, weights: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.weights, self.bias = nn.Parameter(weights), nn.Parameter(bias)

    def forward(self, features: Tensor) -> Tensor:
        # From the left, so that the quantiser leaves it alone: taps differ too much in scale.
        return (self.weights.T @ (features - self.mean).T).T + self.bias


class HeadInputs(nn.Module):
    """From all the features to those of the last layers, followed by ridge's scores."""

    columns: Tensor

    def __init__(self, columns: Tensor, ridge: RidgeScores | None) -> None:
        super().__init__()
        self.register_buffer("columns", columns)
        self.ridge = ridge

    def forward(self, features: Tensor) -> Tensor:
        if self.ridge is None:
            return features
        return torch.cat([features[:, self.columns], self.ridge(features)], 1)


class Head(nn.Module):
    """One hidden layer. It starts from `prior` if given, and else from the scores in its inputs."""

    def __init__(
        self, mean: Tensor, deviation: Tensor, classes: int, dropout: float, prior: Tensor | None
    ) -> None:
        super().__init__()
        self.standardise = Standardise(mean, deviation)
        self.dropout = ByteDropout(dropout)
        self.hidden = nn.Linear(len(mean), HIDDEN_UNITS)
        self.output = nn.Linear(HIDDEN_UNITS, classes)
        nn.init.zeros_(self.output.weight)
        self.output.bias = nn.Parameter(torch.zeros(classes) if prior is None else prior)
        self.trust = nn.Parameter(torch.zeros(())) if prior is None else None

    def forward(self, inputs: Tensor) -> Tensor:
        width = self.hidden.in_features
        features, scores = inputs[:, :width], inputs[:, width:]
        hidden = functional.gelu(self.hidden(self.dropout(self.standardise(features))))
        logits = self.output(self.dropout(hidden))
        return logits if self.trust is None else logits + (TRUST_RATE * self.trust).exp() * scores


def simple_cnn(image_size: int, classes: int, dropout: float) -> nn.Module:
    """The baseline published for the Intel data: 25,222,864 parameters at 224 px and 6 classes."""
    layers: OrderedDict[str, nn.Module] = OrderedDict(normalise=Normalise([0.5] * 3, [0.5] * 3))
    channels = 3
    for block, widths in enumerate([(16, 16), (32, 32), (64, 64, 64)], 1):
        for position, width in enumerate(widths, 1):
            layers[f"conv{block}_{position}"] = nn.Conv2d(channels, width, 3, padding=1)
            if position == len(widths):
                # ReLU and max-pooling commute, and pooling first leaves it a quarter of the work.
                layers[f"pool{block}"] = nn.MaxPool2d(2)
            layers[f"relu{block}_{position}"] = nn.ReLU(inplace=True)
            channels = width
    layers.update(
        flatten=nn.Flatten(),
        dense1=nn.Linear(channels * (image_size // 8) ** 2, 500),
        relu4=nn.ReLU(),
        dense2=nn.Linear(500, 50),
        relu5=nn.ReLU(),
        dropout=nn.Dropout(dropout),
        output=nn.Linear(50, classes),
    )
    return nn.Sequential(layers)
