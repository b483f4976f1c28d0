"""Variational Bayes for group factor analysis (Klami et al. 2015), on the values that were seen."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import gammaln

from isotherm.core import compiled, imap, progress, top_eigenpairs, working
from isotherm.multiview._scaled import Scaled

_VAGUE = 1e-3
_STRIDE = 0.13  # L-BFGS starts with a step of length 1, which could make a map singular


@dataclass(frozen=True, eq=False)
class Block:
    """A scaled view, the samples that have it, and 1 where a value was seen, if any was not."""

    table: Scaled
    rows: np.ndarray
    seen: np.ndarray | None

    @cached_property
    def counts(self) -> np.ndarray:
        """How many values each feature has."""
        n, width = self.table.shape
        return np.full(width, float(n)) if self.seen is None else self.seen.sum(axis=0)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each feature, or once for all, the sum of the rows in which it was seen."""
        return values.sum(axis=0)[None] if self.seen is None else self.seen.T @ values


@dataclass(frozen=True, eq=False)
class Loadings:
    """A view's posterior. Feature j's weights have covariance R diag(variances[j]) R'.

    R is `axes[j]`, or `axes[0]` if all features were seen in the same samples.
    """

    weights: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    precisions: np.ndarray
    shift: np.ndarray

    def second_moment(self, shares: np.ndarray) -> np.ndarray:
        """The weighted sum over features of E[ww']."""
        spreads = self.variances * shares[:, None]
        spreads = spreads.sum(axis=0)[None] if len(self.axes) == 1 else spreads
        uncertain = (self.axes * spreads[:, None] @ self.axes.mT).sum(axis=0)
        return (self.weights.T * shares) @ self.weights + uncertain

    def covariances(self) -> np.ndarray:
        """Each feature's."""
        return self.axes * self.variances[:, None] @ self.axes.mT


@dataclass(frozen=True, eq=False)
class Factors:
    """The samples' posterior. Sample i has the covariance `covariances[kinds[i]]`."""

    means: np.ndarray
    covariances: np.ndarray
    kinds: np.ndarray

    def uncertainty(self, rows: Any = slice(None)) -> np.ndarray:
        """The sum of some samples' covariances."""
        counts = np.bincount(self.kinds[rows], minlength=len(self.covariances))
        return np.tensordot(counts, self.covariances, 1)


class Samples:
    """Finds the factors of samples, once for each pattern of views.

    `rough` is γL, which adds to the prior's precision between samples.
    """

    def __init__(self, blocks: list[Block], n: int, rough: sparse.csr_array | None) -> None:
        self.blocks, self.n, self.rough = blocks, n, rough
        present, is_apart = np.zeros((n, len(blocks))), np.full(n, rough is not None)
        for m, block in enumerate(blocks):
            present[block.rows, m] = 1
            if block.seen is not None:
                is_apart[block.rows] |= block.seen.min(axis=1) == 0
        keys = np.column_stack([is_apart * np.arange(1, n + 1), present])
        patterns, self.kinds = np.unique(keys, axis=0, return_inverse=True)
        self.patterns = patterns[:, 1:]

    def infer(self, views: list[Loadings], start: np.ndarray | None = None) -> Factors:
        """The posterior, given the loadings."""
        k = views[0].weights.shape[1]
        moments = [view.second_moment(view.precisions) for view in views]
        precisions, pulls = (
            np.eye(k) + np.tensordot(self.patterns, moments, 1),
            np.zeros((self.n, k)),
        )
        for block, view in zip(self.blocks, views, strict=True):
            weighted = view.weights * view.precisions[:, None]
            if block.seen is None:
                pulls[block.rows] += block.table.times(weighted) - view.shift @ weighted
                continue
            pulls[block.rows] += (block.table.values - block.seen * view.shift) @ weighted
            own = view.covariances() * view.precisions[:, None, None]
            own += weighted[:, :, None] * view.weights[:, None]
            holed = block.seen.min(axis=1) == 0
            precisions[self.kinds[block.rows[holed]]] -= np.tensordot(1 - block.seen[holed], own, 1)
        if (rough := self.rough) is None:
            covariances = np.linalg.inv(precisions)
            return Factors(_each_times(covariances, self.kinds, pulls), covariances, self.kinds)
        covariances = np.linalg.inv(precisions + rough.diagonal()[:, None, None] * np.eye(k))

        def operator(matrices: np.ndarray, links: Any) -> LinearOperator:
            def apply(flat: np.ndarray) -> np.ndarray:
                own = np.ascontiguousarray(flat, float).reshape(pulls.shape)
                return (_each_times(matrices, self.kinds, own) + links @ own).ravel()

            return LinearOperator((pulls.size,) * 2, apply, dtype=float)

        guess, scaling = None if start is None else start.ravel(), operator(covariances, 0 * rough)
        means = cg(operator(precisions, rough), pulls.ravel(), guess, rtol=1e-8, M=scaling)[0]
        return Factors(means.reshape(pulls.shape), covariances, self.kinds)

    def spread(self, factors: Factors) -> np.ndarray:
        """E[Z'(I + γL)Z]."""
        means, total = factors.means, factors.uncertainty()
        if self.rough is None:
            return means.T @ means + total
        total += np.tensordot(self.rough.diagonal(), factors.covariances, 1)
        return means.T @ (means + self.rough @ means) + total

    def principal(self, k: int, seed: int) -> Factors:
        """A start, from the views side by side with zeros for what is missing."""

        def apply(vectors: np.ndarray) -> np.ndarray:
            out = np.zeros(vectors.shape)
            for block in self.blocks:
                own = block.table.times(block.table.back(vectors[block.rows]))
                out[block.rows] += own / np.sqrt(block.table.shape[1])
            return out

        start = np.random.default_rng(seed).standard_normal((self.n, min(self.n, k + 10)))
        means = top_eigenpairs(apply, start, k, 0.01)[1] * np.sqrt(self.n)
        tiny = np.tile(np.eye(means.shape[1]) * 1e-3, (len(self.patterns), 1, 1))
        return Factors(means, tiny, self.kinds)


@compiled
def _each_times(matrices: np.ndarray, kinds: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    out = np.zeros(vectors.shape)
    for i in range(len(vectors)):
        for a in range(vectors.shape[1]):
            for b in range(vectors.shape[1]):
                out[i, a] += matrices[kinds[i], a, b] * vectors[i, b]
    return out


def ascend(
    samples: Samples, factors: Factors, squares: list[np.ndarray], max_iter: int, tol: float
) -> tuple[list[Loadings], Factors, list[float]]:
    """Raise the bound until it gains under `tol` a value. `squares` are the features' own sums."""
    blocks, k, bounds = samples.blocks, factors.means.shape[1], []
    widths = np.array([block.table.shape[1] for block in blocks])
    relevances, n_values = np.ones((len(blocks), k)), sum(block.counts.sum() for block in blocks)
    views = [
        Loadings(np.zeros((len(own), k)), np.eye(k)[None], own, block.counts / own, 0 * own)
        for block, own in zip(blocks, squares, strict=True)
    ]
    for _ in progress(range(max_iter), "Rounds"):
        factors = replace(factors, means=factors.means - factors.means.mean(axis=0))
        parts = zip(blocks, views, squares, relevances, strict=True)
        updated, gains = zip(*imap(partial(_update, factors), list(parts)), strict=True)
        moments = np.array([view.second_moment(np.ones(len(view.shift))) for view in updated])
        turn, gain = _best_turn(samples.spread(factors), moments, widths, samples.n)
        views = [replace(v, weights=v.weights @ turn, axes=turn.T @ v.axes) for v in updated]
        energies = np.einsum("ak,mab,bk->mk", turn, moments, turn)
        relevances = (_VAGUE + widths[:, None] / 2) / (_VAGUE + energies / 2)
        entropy = np.linalg.slogdet(factors.covariances)[1][factors.kinds].sum() + samples.n * k
        bounds.append(float(sum(gains) + gain + entropy / 2))
        factors = samples.infer(views, factors.means @ np.linalg.inv(turn).T)
        if len(bounds) > 3 and np.diff(bounds[-4:]).max() < tol * n_values:
            break
    return views, factors, bounds


def _evidence(counts: Any, squares: np.ndarray) -> float:
    """What Gaussian values add to the bound at the best posterior of their precision."""
    shapes, prior = _VAGUE + counts / 2, _VAGUE * np.log(_VAGUE) - gammaln(_VAGUE)
    return float((prior + gammaln(shapes) - shapes * np.log(_VAGUE + squares / 2)).sum())


def _update(
    factors: Factors, state: tuple[Block, Loadings, np.ndarray, np.ndarray]
) -> tuple[Loadings, float]:
    """A view's means, weights and noise, and their part of the bound."""
    block, view, squares, relevances = state
    z, counts, k = factors.means[block.rows], block.counts, len(relevances)
    if block.seen is None:
        moments = (z.T @ z + factors.uncertainty(block.rows))[None]
    else:
        each = z[:, :, None] * z[:, None] + factors.covariances[factors.kinds[block.rows]]
        moments = block.sums(each.reshape(len(z), -1)).reshape(-1, k, k)
    totals = block.sums(z)
    shift = -(view.weights * totals).sum(axis=1) / counts
    pulls, roots = block.table.back(z) - shift[:, None] * totals, relevances**-0.5
    strengths, axes = np.linalg.eigh(moments * roots * roots[:, None])
    axes, precisions = axes * roots[:, None], view.precisions[:, None]
    which = np.arange(len(pulls)) % len(axes)
    turned = _each_times(np.ascontiguousarray(axes.mT), which, np.ascontiguousarray(pulls))
    variances = 1 / (1 + precisions * strengths.clip(0))
    along = precisions * variances * turned
    left = squares + counts * shift**2
    left += ((along**2 + variances) * strengths - 2 * along * turned).sum(axis=1)
    left = left.clip(0)
    found = Loadings(
        _each_times(axes, which, along),
        axes,
        variances,
        (_VAGUE + counts / 2) / (_VAGUE + left / 2),
        shift,
    )
    entropy = np.log(variances).sum() + len(pulls) * (k - np.log(relevances).sum())
    return found, _evidence(counts, left) + (entropy - counts.sum() * np.log(2 * np.pi)) / 2


def _best_turn(
    spread: np.ndarray, moments: np.ndarray, widths: np.ndarray, n: int
) -> tuple[np.ndarray, float]:
    """The map of weights, undone on the factors, that most raises the bound; and its part of it.

    The fit is blind to it, so plain updates take hundreds of rounds (Luttinen and Ilin 2010).
    """
    k, size = len(spread), n + widths.sum()

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        turn = np.eye(k) + _STRIDE * flat.reshape(k, k)
        inverse, images = np.linalg.inv(turn), moments @ turn
        energies, turned = (turn * images).sum(axis=1), inverse @ spread @ inverse.T
        gain = _evidence(widths[:, None], energies) - np.trace(turned) / 2
        gain += (widths.sum() - n) * np.linalg.slogdet(turn)[1]
        relevances = (_VAGUE + widths[:, None] / 2) / (_VAGUE + energies / 2)
        slope = inverse.T @ turned + (widths.sum() - n) * inverse.T
        return -gain / size, (
            (images * relevances[:, None]).sum(axis=0) - slope
        ).ravel() * _STRIDE / size

    with working(1):  # SciPy's BLAS threads would spin against NumPy's
        best = optimize.minimize(
            cost, np.zeros(k * k), jac=True, method="L-BFGS-B", options={"maxiter": 20}
        )
    return np.eye(k) + _STRIDE * best.x.reshape(k, k), -best.fun * size
