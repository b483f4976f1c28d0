"""Every feature under every shuffle, as tiled products that are folded into a running maximum."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import hadamard

from isotherm.core import (
    Deferred,
    Matrix,
    aligned_copy,
    check_memory,
    current_client,
    evaluate,
    imap,
    panels,
    sparse_product,
)
from isotherm.inference._linear_model import LinearModel
from isotherm.inference._scores import COSETS, SLOTS, fold, walsh_products, welch_products
from isotherm.inference._subsets import MOST_SUBJECTS, largest_sums

_BATCH, _TILE_ENTRIES = 256, 2**17  # a tile stays in the second-level cache
_SPARSE_WINS, _WALSH_WINS = 0.15, 32  # share of non-zeros; blocks to flip
_TABLE_BATCHES = 10  # that share one set of tables
_TIE = 1e-5  # single precision can put a tie just below


@dataclass(frozen=True, eq=False)
class Features:
    """Unit residuals in single precision, a row a feature; and each one's score, or NaN.

    Sparse rows keep what the null model fits, which is taken out of the shuffled design instead.
    """

    values: Any
    scores: np.ndarray

    @classmethod
    def of(cls, Y: Matrix, model: LinearModel) -> Features:
        """A panel of columns at a time, so that there is never a copy in double precision."""
        (n, width), source = Y.shape, Y.values.tocsc() if Y.is_sparse else Y.values
        is_sparse = Y.is_sparse and source.nnz < _SPARSE_WINS * n * width and not model.is_welch
        if not is_sparse:
            check_memory(4 * n * width, "The test", "Test fewer features at a time.")
        values = np.empty((0 if is_sparse else width, n), np.float32)
        scores, noise = np.empty(width), max(np.finfo(Y.dtype).eps, 1e-13)

        def prepare(span: slice) -> Any:
            raw = (source[:, span].toarray() if Y.is_sparse else source[:, span]).astype(float)
            rest = model.residuals(raw)
            norms, sizes = (np.sqrt(np.einsum("ij,ij->j", x, x)) for x in (rest, raw))
            scales = 1 / np.where(
                (norms > noise * sizes) & (raw != raw[0]).any(axis=0), norms, np.inf
            )
            columns = model.columns if model.is_welch else model.effect
            found = products((rest := rest * scales).T, columns, model)
            scores[span] = np.where(scales > 0, np.square(found).sum(axis=1), np.nan)
            scores[span] *= np.sign(found[:, 0]) if found.shape[1] == 1 else 1
            if is_sparse:  # a column that is mostly its mean would lose its digits
                kept = np.where(norms > 0.1 * sizes, raw * scales, rest)
                return sparse.csr_array(kept.T, dtype=np.float32)
            values[span] = rest.T
            return None

        parts = list(imap(prepare, panels(width, 1 + 2**16 // n)))
        return cls(sparse.vstack(parts, format="csr") if is_sparse else values, scores)


def products(tile: Any, weights: np.ndarray, model: LinearModel) -> np.ndarray:
    """A row a feature, and a column for each of the weights' columns."""
    if sparse.issparse(tile):
        return sparse_product(tile, weights)
    sums = tile @ weights
    if not model.is_welch:
        return sums
    if model.shuffles.flips:
        (sums, others), squares = np.hsplit(sums, 2), tile**2 @ model.effect.astype(tile.dtype)
    else:  # the columns are centred
        others, squares = -sums, tile**2 @ weights
    return welch_products(sums, others, squares, int(model.effect.sum()), len(weights))


def bars_of(scores: np.ndarray) -> np.ndarray:
    """What a shuffle's score must reach to count as a tie or more."""
    roots = np.sign(scores) * np.sqrt(np.abs(scores)) - _TIE
    return (roots * np.abs(roots)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Plan:
    """Batches of shuffles that follow from the seed alone. The very first changes nothing.

    With each row's `slots`, they are random cosets of one group of 16 patterns of signs. The first
    coset is the group itself, so the test stays exact.
    """

    model: LinearModel
    size: int
    seed: int
    listed: tuple[np.ndarray, np.ndarray] | None = None
    slots: np.ndarray | None = None

    @classmethod
    def of(cls, model: LinearModel, n_permutations: int, seed: int, *, may_walsh: bool) -> Plan:
        """All the shuffles that differ, if they are no more than were asked for."""
        own, size = model.shuffles, n_permutations + 1
        if (count := own.count(model.kinds)) <= min(size, 10**7 / len(model.kinds)):
            return cls(model, int(count), seed, own.every(model.kinds))
        is_flips = own.flips and not (own.within or own.whole) and own.blocks.max() >= _WALSH_WINS
        is_walsh = may_walsh and is_flips and not size % SLOTS
        return cls(
            model,
            size,
            seed,
            None,
            own.blocks * SLOTS // (own.blocks.max() + 1) if is_walsh else None,
        )

    def batches(self) -> list[slice]:
        """The shuffles in each."""
        return panels(self.size, _BATCH if self.slots is None else SLOTS * COSETS)

    def weights(self, batch: slice) -> np.ndarray:
        """The shuffled design, as columns by rows by shuffles; or by cosets, padded with NaN."""
        size = (batch.stop - batch.start) // (1 if self.slots is None else SLOTS)
        if self.listed is not None:
            orders, signs = (part[batch] for part in self.listed)
        else:
            rng = np.random.default_rng([self.seed, batch.start])
            orders, signs = self.model.shuffles.draw(rng, size)
            if not batch.start:
                orders[0], signs[0] = np.arange(orders.shape[1]), 1
        moved = self.model.columns.T.astype(np.float32)[:, orders.T] * signs.T
        spare = 0 if self.slots is None else COSETS - size
        return aligned_copy(np.pad(moved, ((0, 0), (0, 0), (0, spare)), constant_values=np.nan))

    def flat(self, weights: np.ndarray) -> np.ndarray:
        """The same, with each coset written out, as one matrix to multiply by."""
        if self.slots is not None:
            patterns = hadamard(SLOTS, np.float32)[self.slots]
            weights = weights[:, :, None] * patterns[:, :, None]
        return np.ascontiguousarray(weights.swapaxes(0, 1).reshape(weights.shape[1], -1))


@dataclass(frozen=True, eq=False)
class Null:
    """The features to shuffle, in the order in which their maximum grows."""

    plan: Plan
    values: Any
    is_two_sided: bool
    bars: np.ndarray

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Each shuffle's largest score; and `fold`'s counts for each feature."""
        batches, is_tabled = self.plan.batches(), self._is_tabled()
        work: Any = self.tabled if is_tabled else self.batch
        runs = [batches[span] for span in panels(len(batches), _TABLE_BATCHES if is_tabled else 1)]
        tasks = [Deferred(partial(tuple, run)) for run in runs]
        maxima, counts = [], np.zeros((len(self.bars), 2), int)
        for own, reached in evaluate(work, tasks, current_client(), "Shuffles"):
            maxima.append(own)
            counts += reached
        return np.concatenate(maxima), counts

    def _is_tabled(self) -> bool:
        """Whether only the maxima are needed, of two groups' gaps in centred features."""
        model = self.plan.model
        is_plain = not (model.is_welch or model.shuffles.flips or model.absorbed is None)
        is_small = len(model.effect) <= MOST_SUBJECTS and not sparse.issparse(self.values)
        is_one_column = model.columns.shape[1] == 1 and not len(self.bars)
        n_levels = len(np.unique(model.effect.round(10)))
        return is_plain and is_small and is_one_column and n_levels == 2

    def tabled(self, *batches: slice) -> tuple[np.ndarray, np.ndarray]:
        """`batch`, by sums over the group with the positive weight."""
        weights = np.hstack([self.plan.weights(batch)[0] for batch in batches]).T
        found = np.ptp(weights) * largest_sums(self.values, weights > 0, self.is_two_sided)
        return found * np.abs(found), np.zeros((0, 2), int)

    def batch(self, batch: slice) -> tuple[np.ndarray, np.ndarray]:
        """`run` for some of the shuffles."""
        size = batch.stop - batch.start if self.plan.slots is None else SLOTS * COSETS
        maxima, counts = np.full(size, -np.inf, np.float32), np.zeros((len(self.bars), 2), np.int32)
        n_tested = self.plan.model.effect.shape[1]
        for span, found in self.tiles(batch, size):
            fold(found, n_tested, self.is_two_sided, maxima, self.bars[span], counts[span])
        return maxima[maxima > -np.inf], counts

    def tiles(self, batch: slice, size: int) -> Iterator[tuple[slice, np.ndarray]]:
        """The products for each run of features."""
        plan, weights = self.plan, self.plan.weights(batch)
        width, (n_features, n) = len(weights) * size, self.values.shape
        is_sparse = sparse.issparse(self.values)
        if plan.slots is not None and not is_sparse:
            out = np.empty((1 + _TILE_ENTRIES // width, width), np.float32)
            for span in panels(n_features, len(out)):
                walsh_products(self.values[span], weights, plan.slots, out)
                yield span, out[: span.stop - span.start]
            return
        flat = plan.flat(weights)
        flat = plan.model.residuals(flat).astype(np.float32) if is_sparse else flat
        for span in panels(n_features, max(_TILE_ENTRIES // width, min(n, 512), 128)):
            yield span, products(self.values[span], flat, plan.model)
