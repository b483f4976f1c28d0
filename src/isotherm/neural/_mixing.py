"""The penalty that mixes batches on a map, without forcing them to hold the same cell types."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_PARTNERS, _FARTHEST = 5, 1.8
_JUDGED_ROWS, _FEWEST_JUDGED = 3000, 20
_ONE_CLOUD, _USUAL_GAP = 1.8, 1.5  # times the squared distance to a batch's own nearest cell
_ROUNDS, _ROUND_ROWS = 12, 1024
_SCALES = (0.02, 0.2, 2)  # times a typical squared distance


def squared_distances(points: Tensor) -> Tensor:
    """Between all rows of a mini-batch."""
    norms = points.square().sum(dim=1)
    return torch.addmm(norms[:, None] + norms, points, points.T, alpha=-2)


def discrepancy(squares: Tensor, contrasts: Tensor, scales: Sequence[float] = _SCALES) -> Tensor:
    """`inference.mmd` on tensors, summed over columns of signed weights, at several variances."""
    kernel = sum((squares * (-0.5 / scale)).exp() for scale in scales)
    return (kernel @ contrasts * contrasts).sum() / len(scales)


def matched_contrasts(values: Tensor, batches: Tensor) -> Tensor:
    """For each batch, weights on its cells, less weights on their partners in the other batches.

    Partners are mutual nearest neighbours. So both sides have the same mix of cell types, and a
    type that no other batch has takes no part.
    """
    squares, k = squared_distances(values), min(_PARTNERS, len(values))
    between = _between_batches(squares, batches)
    spacing, reach = (own.topk(k, largest=False).values[:, -1:] for own in (squares, between))
    is_near = between <= reach.clamp(max=torch.finfo(reach.dtype).max)
    first, second = (is_near & is_near.T).nonzero().T
    # Two types that each lack a match are nearest to each other, but far for their own spacing.
    gaps = squares[first, second] / (spacing[first, 0] + spacing[second, 0]).clamp(min=1e-12)
    usual = gaps.quantile(0.25).clamp(min=0.5) if len(gaps) else 0
    pairs = torch.zeros_like(squares)
    pairs[first, second] = (gaps <= _FARTHEST * usual).to(values.dtype)
    belongs = (batches[:, None] == batches.unique()).to(values.dtype)
    own = belongs * pairs.sum(dim=1, keepdim=True)
    return (own - pairs @ belongs) / (own.sum(dim=0) * own.sum()).clamp(min=1).sqrt()


def separation(codes: Tensor, values: Tensor, batches: Tensor) -> Tensor:
    """The mean squared MMD on the map between a batch and its partners."""
    squares = squared_distances(codes - codes.mean(dim=0))
    contrasts = matched_contrasts(values.detach(), batches)
    # A geometric mean over partners: any other would reward throwing some cells far away.
    shares = contrasts.abs().sum(dim=1)
    shares = shares / shares.sum().clamp(min=1e-12)
    floor = 1e-3 * squares.mean() + 1e-12
    typical = (shares @ (squares + floor).log() @ shares).exp()
    return discrepancy(squares / typical, contrasts)


def stand_ins(values: Tensor, batches: Tensor, n_batches: int) -> tuple[Tensor, Tensor]:
    """For each batch the one whose shift it takes; and the batches that are sorted populations.

    Those are one cloud where others have several. If one lies farther from them than they do from
    each other, any shift would put it on a wrong type, so it counts as part of the largest.
    """
    values, batches = values[:_JUDGED_ROWS], batches[:_JUDGED_ROWS]
    squares = squared_distances(values).fill_diagonal_(math.inf)
    other = _between_batches(squares, batches).min(dim=1).values
    own = squares.masked_fill_(batches[:, None] != batches, math.inf).min(dim=1).values
    sizes, found = batches.bincount(minlength=n_batches), torch.arange(n_batches).to(batches)
    judged = found[sizes >= _FEWEST_JUDGED]
    gaps, is_narrow = values.new_zeros(len(judged)), judged < 0
    for place, rows in enumerate(batches == judged[:, None]):
        gaps[place] = other[rows].median() / own[rows].median().clamp(min=1e-12)
        is_narrow[place] = values[rows].var(dim=0).sum() < _ONE_CLOUD * own[rows].mean()
    if len(broad := judged[~is_narrow]):
        usual = gaps[~is_narrow].median() if len(broad) > 1 else _USUAL_GAP
        found[judged[is_narrow & (gaps > 1.5 * usual)]] = broad[sizes[broad].argmax()]
    return found, judged[is_narrow & bool(len(broad))]


def first_shifts(
    values: Tensor, batches: Tensor, n_batches: int, narrow: Tensor, rng: np.random.Generator
) -> Tensor:
    """Rough shifts of the batches, from which training can find partners.

    Equal means suit batches of one composition however far apart, and no shift suits near ones of
    any composition. Each is refined by moving cells to their partners, and the closer fit is kept.
    """
    belongs = torch.nn.functional.one_hot(batches.long(), n_batches).to(values.dtype)
    means = belongs.T @ values / belongs.sum(dim=0).clamp(min=1)[:, None]
    means[narrow] = 0  # their means are those of their types
    draws = [rng.permutation(len(values))[:_ROUND_ROWS] for _ in range(_ROUNDS)]
    starts, gaps = [torch.zeros_like(means), means], []
    for shifts in starts:
        for rows in draws:
            own, moved = batches[rows], values[rows] - shifts[batches[rows]]
            contrasts = matched_contrasts(moved, own)
            totals = contrasts.clamp(min=0).sum(dim=0).clamp(min=1e-12)
            shifts[own.unique()] += 0.5 * (contrasts / totals).T @ moved
        nearest = _between_batches(squared_distances(moved), own).min(dim=1).values
        gaps.append(float(nearest.clamp(min=1e-12).log().mean()))
    return starts[int(gaps[1] < gaps[0])]


def _between_batches(squares: Tensor, batches: Tensor) -> Tensor:
    return squares.masked_fill(batches[:, None] == batches, math.inf)
