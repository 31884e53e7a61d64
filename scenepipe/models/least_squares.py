"""The linear algebra of `ridge.py`, in torch, whose kernels are twice as fast as NumPy's.

One fit gives the residuals of every leave-one-group-out fit. With the hat matrix H, those of a
group G are inverse(I - H[G, G]) times its residuals in the fit to all the rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cholesky, solve_triangular
from torch.nn import functional

from scenepipe.data.dataset import Indices, batches_of
from scenepipe.models.calibration import Floats
from scenepipe.models.task import Targets

LIKELIHOOD_STEPS, GRADIENT_STEPS = 10, 6
MIN_INDEPENDENT = 0.9  # Groups for each row, from which the rows can count as independent.
MIN_PENALTY, FIRST_PENALTY, MAX_PENALTY = 0.01, 0.3, 3.0
JITTER = 1e-8  # The penalty to start from, for a matrix that needs one only against rounding.
ROWS_AT_ONCE = 2048
SKETCH = 1024  # Random directions that estimate a row's leverage to about 4%.
VARIANCE_FLOOR = 0.1  # Of a part's mean variance: a unit that was dead so far must not explode.

Rows = Callable[[Indices], Tensor]


@dataclass(frozen=True)
class Weighting:
    shares: Tensor  # Of each part of the features, summing to 1.
    penalty: float

    def evened(self, fraction: float) -> Weighting:
        """Moved this fraction of the way to equal shares."""
        return Weighting((1 - fraction) * self.shares + fraction / len(self.shares), self.penalty)


def fit_weighting(
    features: Floats, targets: Targets, groups: Indices, widths: list[int]
) -> Weighting:
    """The penalty, and a share for each part of the features, from a sample of the rows."""
    values, wanted = torch.tensor(features), _centred(targets[:, targets.any(axis=0)])
    parts = ((values - values.mean(0)) / _deviation(values, widths)).split(widths, 1)
    kernels = torch.stack([_product(part, part) / part.shape[1] for part in parts])
    wanted /= wanted.square().mean().sqrt().clamp(min=1e-6)
    if len(np.unique(groups)) >= MIN_INDEPENDENT * len(groups):
        return _by_likelihood(kernels, wanted)
    return _by_cross_validation(kernels, wanted, groups)


def _by_likelihood(kernels: Tensor, wanted: Tensor) -> Weighting:
    """The weighting that makes the labels likeliest under a Gaussian process (MacKay's updates)."""
    shares, noise = torch.full([len(kernels)], 1 / len(kernels)), torch.tensor(FIRST_PENALTY)
    for _ in range(LIKELIHOOD_STEPS):
        kernel = torch.tensordot(shares, kernels, 1) + shares.sum()
        inverse = torch.cholesky_inverse(_factor(kernel, noise.item()))
        duals = inverse @ wanted
        explained = duals @ duals.T / wanted.shape[1]
        fit, complexity = (kernels.flatten(1) @ each.flatten() for each in (explained, inverse))
        shares = (shares * fit / complexity.clamp(min=1e-12)).clamp(min=1e-6)
        noise = noise * explained.trace() / inverse.trace()
        noise = noise.clamp(MIN_PENALTY * shares.sum(), MAX_PENALTY * shares.sum())
    return Weighting(shares / shares.sum(), (noise / shares.sum()).item())


@torch.enable_grad()
def _by_cross_validation(kernels: Tensor, wanted: Tensor, groups: Indices) -> Weighting:
    """Raises the correlation of the out-of-fold scores with the labels, by steps of AdaGrad.

    The likelihood lets group mates explain each other's labels, so it would give all the weight
    to features that only recognise the group. The steps are few, so as not to overfit.
    """
    logs = torch.tensor([0.0] * len(kernels) + [math.log(FIRST_PENALTY)], requires_grad=True)
    squares = torch.full_like(logs, 1e-12)
    for _ in range(GRADIENT_STEPS):
        kernel = torch.tensordot(logs[:-1].softmax(0), kernels, 1) + 1
        kernel = kernel + logs[-1].exp() * torch.eye(len(kernel))
        inverse = torch.cholesky_inverse(_factor(kernel, JITTER))
        scores = wanted - _dual_residuals(inverse, inverse @ wanted, groups)
        correlation = functional.cosine_similarity(scores.flatten(), wanted.flatten(), 0)
        [gradient] = torch.autograd.grad(correlation, logs)
        squares += gradient.square()
        logs = logs + gradient / squares.sqrt()
    return Weighting(logs[:-1].softmax(0).detach(), max(MIN_PENALTY, logs[-1].exp().item()))


def solve(
    take: Callable[[Indices], Floats],
    targets: Targets,
    groups: Indices,
    widths: list[int],
    weighting: Weighting,
) -> tuple[Floats, ...]:
    """The fields of a Ridge. The training rows come first and have `groups`; the rest validate."""
    some = torch.from_numpy(take(np.arange(min(len(groups), 2 * ROWS_AT_ONCE))))
    mean, sizes = some.mean(0), torch.tensor(widths)
    scale = (weighting.shares / sizes).sqrt().repeat_interleave(sizes) / _deviation(some, widths)
    del some

    def rows(indices: Indices) -> Tensor:
        return _with_ones((torch.from_numpy(take(indices)) - mean).mul_(scale))

    method = _dual if len(targets) <= len(mean) else _primal
    wanted = _centred(targets, len(groups))
    out_of_fold, solution = method(rows, len(mean) + 1, wanted, groups, weighting.penalty)
    results = out_of_fold, mean, scale[:, None] * solution[:-1], solution[-1]
    return tuple(result.contiguous().numpy() for result in results)


def weighted_solver(
    features: Floats, sample_weights: Floats, penalty: float
) -> Callable[[Targets], Floats]:
    roots = torch.tensor(sample_weights, dtype=torch.float32).sqrt()[:, None]
    inputs = _with_ones(torch.as_tensor(features, dtype=torch.float32)).mul_(roots)
    rows = inputs.numpy()  # NumPy sees that this product is symmetric, and takes half the time.
    factor = _factor(torch.from_numpy(rows.T @ rows), penalty)
    return lambda targets: _solved(factor, inputs.T @ (roots * torch.tensor(targets))).numpy()


def _dual(
    rows: Rows, width: int, wanted: Tensor, groups: Indices, penalty: float
) -> tuple[Tensor, Tensor]:
    """For fewer rows than features: the out-of-fold scores, and the fit to all the rows."""
    fitted, inputs = len(groups), torch.empty(len(wanted), width)
    for batch in batches_of(np.arange(len(wanted)), 256):  # Small blocks stay in the CPU's cache.
        inputs[batch] = rows(batch)
    kernel = torch.zeros(len(inputs), len(inputs))
    _add_gram(kernel, inputs)
    factor = _factor(kernel, penalty)  # That of the training rows is its corner.
    inverse = torch.cholesky_inverse(factor[:fitted, :fitted])
    duals = inverse @ wanted[:fitted]
    left_out = wanted[:fitted] - _dual_residuals(inverse, duals, groups)
    out_of_fold = torch.cat([left_out, kernel[fitted:, :fitted] @ duals])
    return out_of_fold, inputs.T @ _solved(factor, wanted)


def _dual_residuals(inverse: Tensor, duals: Tensor, groups: Indices) -> Tensor:
    """Each row's residual in a fit without its group. `inverse` is I - H, up to a factor."""
    residuals = torch.empty_like(duals)
    for members in _equal_groups(groups):
        blocks = inverse[members[:, :, None], members[:, None, :]]
        residuals[members] = _solved(_factor(blocks, JITTER), duals[members])
    return residuals


def _primal(
    rows: Rows, width: int, wanted: Tensor, groups: Indices, penalty: float
) -> tuple[Tensor, Tensor]:
    """For more rows than features, which are read block by block. It gives what `_dual` does."""
    training, validation = np.split(np.arange(len(wanted)), [len(groups)])
    out_of_fold = torch.empty_like(wanted)

    def add(gram: Tensor, moments: Tensor, indices: Indices) -> tuple[Tensor, Tensor]:
        for batch in batches_of(indices, ROWS_AT_ONCE):
            inputs = rows(batch)
            _add_gram(gram, inputs.T)
            moments.addmm_(inputs.T, wanted[batch])
        return gram, moments

    def score(indices: Indices, solution: Tensor) -> None:
        for batch in batches_of(indices, ROWS_AT_ONCE):
            out_of_fold[batch] = rows(batch) @ solution

    gram, moments = add(torch.zeros(width, width), torch.zeros(width, wanted.shape[1]), training)
    factor = _factor(gram, penalty)
    solution, sketch = _solved(factor, moments), _leverage_sketch(factor)
    for members in _equal_groups(groups):
        if members.shape[1] <= min(width, ROWS_AT_ONCE):
            inputs = rows(members.ravel()).view(*members.shape, width)
            residuals = wanted[members] - inputs @ solution
            left_out = _primal_residuals(inputs, residuals, factor, sketch)
            out_of_fold[members] = wanted[members] - left_out
        else:  # It is cheaper to take so large a group out of the equations, and to solve again.
            for group in members:
                less_gram, less_moments = add(-gram, -moments, group)
                score(group, _solved(_factor(less_gram.neg_(), penalty), -less_moments))
    del factor
    score(validation, solution)
    if len(validation):
        add(gram, moments, validation)
        solution = _solved(_factor(gram, penalty), moments)
    return out_of_fold, solution


def _primal_residuals(inputs: Tensor, residuals: Tensor, factor: Tensor, sketch: Tensor) -> Tensor:
    """The residuals of [groups, size, width] inputs, each from a fit without its group."""
    if inputs.shape[1] == 1:
        leverage = _product(inputs[:, 0], sketch).square_().sum(1)
        return residuals / (1 - leverage).clamp(min=0.05)[:, None, None]
    # A block of H has eigenvalues near 1, where the sketch's error would outweigh what is left.
    whitened = solve_triangular(factor, inputs.flatten(0, 1).T, upper=False).T.reshape(inputs.shape)
    blocks = torch.eye(inputs.shape[1]) - whitened @ whitened.mT
    return _solved(_factor(blocks, JITTER), residuals)


def _leverage_sketch(factor: Tensor) -> Tensor:
    """A matrix whose product with a row has the row's leverage as its squared length."""
    if len(factor) <= SKETCH:
        directions = torch.eye(len(factor))
    else:
        random = torch.Generator().manual_seed(0)
        directions = torch.randn(len(factor), SKETCH, generator=random) / SKETCH**0.5
    return solve_triangular(factor.T, directions, upper=True).T.contiguous()


def _equal_groups(groups: Indices) -> Iterator[Indices]:
    """Batches of row numbers as [groups, size], so that one call serves many small groups."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes).tolist():
        yield from batches_of(order[sizes == size].reshape(-1, size), max(1, ROWS_AT_ONCE // size))


def _with_ones(rows: Tensor) -> Tensor:
    return functional.pad(rows, (0, 1), value=1)


def _centred(targets: Targets, fitted: int | None = None) -> Tensor:
    """Labels share an image, so each of several shows less in its features than one alone."""
    values = functional.normalize(torch.from_numpy(targets).float())
    return values - values[:fitted].mean(0)


def _deviation(values: Tensor, widths: list[int]) -> Tensor:
    parts = (values - values.mean(0)).square_().mean(0).split(widths)
    return torch.cat([(part + VARIANCE_FLOOR * part.mean() + 1e-12).sqrt() for part in parts])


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


def _factor(matrices: Tensor, penalty: float) -> Tensor:
    """Cholesky's, of each matrix plus a penalty that is raised where rounding would outweigh it."""
    diagonal = matrices.diagonal(dim1=-2, dim2=-1)
    original = diagonal.clone()
    while True:
        diagonal.copy_(original + penalty)
        try:
            return cholesky(matrices)
        except torch.linalg.LinAlgError:
            if penalty > 1 + original.abs().sum() or not original.isfinite().all():
                raise
            penalty *= 4
        finally:
            diagonal.copy_(original)


def _solved(factor: Tensor, values: Tensor) -> Tensor:
    return solve_triangular(factor.mT, solve_triangular(factor, values, upper=False), upper=True)
