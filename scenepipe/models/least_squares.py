"""The linear algebra of `ridge.py`, in torch, whose kernels are twice as fast as NumPy's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular
from torch.nn import functional

from scenepipe.data.dataset import Indices
from scenepipe.models.calibration import Floats
from scenepipe.models.task import Targets

ROUNDS = 10
MIN_PENALTY, MAX_PENALTY = 0.01, 3.0
ROWS_AT_ONCE = 2048
SKETCH = 1024  # Random directions that estimate a row's leverage to about 4%.
VARIANCE_FLOOR = 0.1  # Of a tap's mean variance: a unit that was dead so far must not explode.


@dataclass(frozen=True)
class Weighting:
    shares: Tensor  # Of each tap, summing to 1.
    penalty: float

    def evened(self, part: float) -> "Weighting":
        """Moved this part of the way to equal shares."""
        return Weighting((1 - part) * self.shares + part / len(self.shares), self.penalty)


def weigh_taps(features: Floats, targets: Targets, widths: list[int]) -> Weighting:
    """The weighting that makes the labels likeliest under a Gaussian process (MacKay's updates)."""
    values, wanted = torch.tensor(features), _centred(targets[:, targets.any(axis=0)])
    standard = (values - values.mean(0)) / _deviation(values, widths)
    kernels = torch.stack([_product(tap, tap) / tap.shape[1] for tap in standard.split(widths, 1)])
    wanted /= wanted.square().mean().sqrt().clamp(min=1e-6)
    shares, noise = torch.full([len(widths)], 1 / len(widths)), torch.tensor(0.3)
    for _ in range(ROUNDS):
        kernel = torch.tensordot(shares, kernels, 1) + shares.sum()
        inverse = torch.cholesky_inverse(_factor(kernel, noise.item()))
        duals = inverse @ wanted
        explained = duals @ duals.T / wanted.shape[1]
        fit, complexity = (kernels.flatten(1) @ each.flatten() for each in (explained, inverse))
        shares = (shares * fit / complexity.clamp(min=1e-12)).clamp(min=1e-6)
        noise = noise * explained.trace() / inverse.trace()
        noise = noise.clamp(MIN_PENALTY * shares.sum(), MAX_PENALTY * shares.sum())
    return Weighting(shares / shares.sum(), (noise / shares.sum()).item())


def solve(
    take: Callable[[Indices], Floats],
    targets: Targets,
    fitted: int,
    widths: list[int],
    weighting: Weighting,
) -> tuple[Floats, ...]:
    """The fields of a Ridge. The first `fitted` rows are for training, and the rest validate."""
    some = torch.from_numpy(take(np.arange(min(fitted, 2 * ROWS_AT_ONCE))))
    mean, sizes = some.mean(0), torch.tensor(widths)
    scale = (weighting.shares / sizes).sqrt().repeat_interleave(sizes) / _deviation(some, widths)
    del some

    def rows(span: slice) -> Tensor:
        values = torch.from_numpy(take(np.arange(span.start, span.stop)))
        return functional.pad((values - mean).mul_(scale), (0, 1), value=1)

    method = _by_images if len(targets) <= len(mean) else _by_features
    out_of_fold, solution = method(rows, _centred(targets, fitted), fitted, weighting.penalty)
    results = out_of_fold, mean, scale[:, None] * solution[:-1], solution[-1]
    return tuple(result.contiguous().numpy() for result in results)


Rows = Callable[[slice], Tensor]


def _by_images(rows: Rows, wanted: Tensor, fitted: int, penalty: float) -> tuple[Tensor, Tensor]:
    inputs = torch.empty(len(wanted), rows(slice(0, 1)).shape[1])
    for span in _spans(0, len(wanted), size=256):  # Wide rows: small blocks stay in the cache.
        inputs[span] = rows(span)
    kernel = torch.zeros(len(inputs), len(inputs))
    _add_gram(kernel, inputs)
    factor = _factor(kernel, penalty)  # That of the training rows is its corner.
    inverse = torch.cholesky_inverse(factor[:fitted, :fitted])
    duals = inverse @ wanted[:fitted]
    left_out = wanted[:fitted] - duals / inverse.diagonal()[:, None]
    out_of_fold = torch.cat([left_out, kernel[fitted:, :fitted] @ duals])
    return out_of_fold, inputs.T @ _solved(factor, wanted)


def _by_features(rows: Rows, wanted: Tensor, fitted: int, penalty: float) -> tuple[Tensor, Tensor]:
    width = rows(slice(0, 1)).shape[1]
    gram, moments = torch.zeros(width, width), torch.zeros(width, wanted.shape[1])

    def add(start: int, end: int) -> Tensor:
        for span in _spans(start, end):
            inputs = rows(span)
            _add_gram(gram, inputs.T)
            moments.addmm_(inputs.T, wanted[span])
        return _factor(gram, penalty)

    factor = add(0, fitted)
    solution, whitening = _solved(factor, moments), _whitening(factor)
    del factor
    out_of_fold = torch.empty_like(wanted)
    for span in _spans(0, fitted):
        inputs = rows(span)
        leverage = _product(inputs, whitening).square_().sum(1, keepdim=True)
        residuals = (wanted[span] - inputs @ solution) / (1 - leverage).clamp(min=0.05)
        out_of_fold[span] = wanted[span] - residuals
    for span in _spans(fitted, len(wanted)):
        out_of_fold[span] = rows(span) @ solution
    if fitted < len(wanted):
        solution = _solved(add(fitted, len(wanted)), moments)
    return out_of_fold, solution


def _whitening(factor: Tensor) -> Tensor:
    """A matrix whose product with a row has the row's leverage as its squared length."""
    if len(factor) <= SKETCH:
        directions = torch.eye(len(factor))
    else:
        random = torch.Generator().manual_seed(0)
        directions = torch.randn(len(factor), SKETCH, generator=random) / SKETCH**0.5
    return solve_triangular(factor.T, directions, upper=True).T.contiguous()


def _spans(start: int, end: int, size: int = ROWS_AT_ONCE) -> Iterator[slice]:
    return (slice(at, min(at + size, end)) for at in range(start, end, size))


def _centred(targets: Targets, fitted: int | None = None) -> Tensor:
    """Labels share an image, so each of several shows less in its features than one alone."""
    values = functional.normalize(torch.from_numpy(targets).float())
    return values - values[:fitted].mean(0)


def _deviation(values: Tensor, widths: list[int]) -> Tensor:
    taps = (values - values.mean(0)).square_().mean(0).split(widths)
    return torch.cat([(tap + VARIANCE_FLOOR * tap.mean() + 1e-12).sqrt() for tap in taps])


def _product(first: Tensor, second: Tensor) -> Tensor:
    """first @ second.T. As a convolution it goes to oneDNN, which on AMD is twice MKL's speed."""
    images = first.contiguous()[None, None].permute(0, 3, 1, 2)
    return functional.conv2d(images, second.contiguous()[:, :, None, None])[0, :, 0].T


def _add_gram(gram: Tensor, rows: Tensor, step: int = 1024) -> None:
    """Add rows @ rows.T, but only up to the diagonal, which is all that a factorisation reads."""
    rows = rows.contiguous()
    for start in range(0, len(rows), step):
        end = start + step
        gram[start:end, :end] += _product(rows[:end], rows[start:end]).T


def _factor(matrix: Tensor, penalty: float) -> Tensor:
    """Cholesky's, of the matrix plus a penalty that is raised where rounding would outweigh it."""
    diagonal = matrix.diagonal().clone()
    while True:
        matrix.diagonal().copy_(diagonal + penalty)
        try:
            return cholesky(matrix)
        except torch.linalg.LinAlgError:
            if penalty > diagonal.sum() or not diagonal.isfinite().all():
                raise
            penalty *= 4
        finally:
            matrix.diagonal().copy_(diagonal)


def _solved(factor: Tensor, values: Tensor) -> Tensor:
    return solve_triangular(factor.T, solve_triangular(factor, values, upper=False), upper=True)
