"""A whole view from the others, by regression among the samples that have both.

Real views hold more structure than a few factors. A factor model then lends a factor of one view to
the leftovers of another, in just the samples that lack the first, and imputes worse than the mean.
Ridge regressions between principal components, judged by leaving each sample out, do not.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import optimize

from isotherm.multiview._scaled import Scaled

FEWEST_LINKS = 10
_N_COMPONENTS = 60
_PENALTIES = np.geomspace(1e-6, 1e4, 21)


@dataclass(frozen=True, eq=False)
class Principal:
    """A view's axes, its `scores` in the samples `rows`, and each feature's variance beyond."""

    axes: np.ndarray
    rows: np.ndarray
    scores: np.ndarray
    beyond: np.ndarray

    @classmethod
    def of(cls, table: Scaled, rows: np.ndarray, variances: np.ndarray, seed: int) -> Self:
        """For a centred table with these variances."""
        axes = table.principal_axes(_N_COMPONENTS, seed, 0.2)
        scores = table.times(axes)
        return cls(axes, rows, scores, (variances - axes**2 @ scores.var(axis=0)).clip(0))

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The scores of some of its samples."""
        order = np.argsort(self.rows)
        return self.scores[order[np.searchsorted(self.rows, rows, sorter=order)]]


def ridge(
    known: np.ndarray, targets: np.ndarray, new: np.ndarray, alpha: Any = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Predictions for the new rows, and for each known row from all the others."""
    center, level = known.mean(axis=0), targets.mean(axis=0)
    _, lengths, turn = np.linalg.svd(known - center, full_matrices=False)
    squares, axes = lengths**2, turn.T
    scores, centered = (known - center) @ axes, targets - level
    pulls = scores.T @ centered

    def misses(penalty: float) -> np.ndarray:
        inverse = 1 / (squares + penalty)
        left = 1 - 1 / len(known) - scores**2 @ inverse
        return (centered - scores @ (pulls * inverse[:, None])) / left[:, None]

    size = squares.mean() or 1
    penalties = _PENALTIES * size if alpha == "auto" else [max(alpha, 1e-10 * size)]
    best = min(penalties, key=lambda own: (misses(own) ** 2).sum())
    slopes = axes @ (pulls / (squares + best)[:, None])
    return (new - center) @ slopes + level, targets - misses(best)


def translate(
    sources: list[Principal], new: list[np.ndarray], target: Principal
) -> tuple[np.ndarray, np.ndarray] | None:
    """The target's values for samples with these `new` scores, and each feature's error variance.

    Each source alone has the most samples to learn from, and all together see the most; their
    predictions are stacked. None if too few samples link them to the target.
    """
    tries, every = [], list(range(len(sources)))
    for used in [[m] for m in every] + [every] * (len(every) > 1):
        rows = reduce(np.intersect1d, [sources[m].rows for m in used], target.rows)
        if len(rows) >= FEWEST_LINKS:
            sizes = [np.sqrt(sources[m].scores.var(axis=0).sum()) for m in used]
            known, own = (
                np.hstack([part / size for part, size in zip(parts, sizes, strict=True)])
                for parts in ([sources[m].at(rows) for m in used], [new[m] for m in used])
            )
            tries.append((rows, *ridge(known, target.at(rows), own)))
    if not tries:
        return None
    shared = reduce(np.intersect1d, [rows for rows, _, _ in tries])
    if len(shared) < FEWEST_LINKS:
        tries = [min(tries, key=lambda own: ((target.at(own[0]) - own[2]) ** 2).mean())]
        shared = tries[0][0]
    left_out = np.array([fits[np.searchsorted(rows, shared)] for rows, _, fits in tries])
    truth = target.at(shared)
    shares = optimize.nnls(left_out.reshape(len(tries), -1).T, truth.ravel())[0]
    shares /= max(shares.sum(), 1)
    misses = truth - np.tensordot(shares, left_out, 1)
    variances = (target.axes @ (misses.T @ misses / len(misses)) * target.axes).sum(axis=1)
    found = np.tensordot(shares, [own for _, own, _ in tries], 1)
    return found @ target.axes.T, variances + target.beyond
