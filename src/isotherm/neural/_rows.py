"""Data as a network takes it: centred, scaled, and in shuffled mini-batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isotherm.core import Matrix, Projection, blocks, pca

_HELD_SHARE, _MOST_HELD = 0.1, 2048
_POOL_ROWS, _POOL_ENTRIES, _POOL_STEPS = 2**16, 2**25, 200


@dataclass(frozen=True, eq=False)
class Scaling:
    """Takes rows to values of mean 0 and mean square 1, perhaps by principal components."""

    mean: np.ndarray
    spread: np.ndarray
    projection: Projection | None = None

    @classmethod
    def of(
        cls, matrix: Matrix, n_pca: int | None = None, seed: int = 0, *, each: bool = False
    ) -> Scaling:
        """One factor serves all features, so that distances keep their meaning, unless `each`."""
        summary = matrix.summary
        varies = summary.highs > summary.lows
        if not varies.any():
            raise ValueError("All rows are the same, so there is nothing to learn.")
        variances = summary.variances
        if (variances < 1e-8 * summary.means**2)[varies].any():  # then they have cancelled
            squares = matrix.total(partial(_squares, summary.means), size=_height(matrix))
            variances = squares / matrix.shape[0]
        spread = np.where(varies, np.sqrt(variances if each else variances[varies].mean()), 0)
        if n_pca is None or matrix.shape[1] <= n_pca:
            return cls(summary.means, spread)
        factors = 1 / np.where(varies, spread, np.inf)
        found = pca(matrix.revalued(partial(_times, factors)) if each else matrix, n_pca, seed)
        if each:  # it cannot be inverted, which no model that scales each feature needs
            found = Projection(summary.means, factors[:, None] * found.loadings, found.variances)
        return cls(summary.means, np.sqrt(found.variances.mean(keepdims=True)), found)

    @property
    def width(self) -> int:
        """How many values a row becomes."""
        return len(self.mean if self.projection is None else self.projection.variances)

    def apply(self, matrix: Matrix) -> np.ndarray:
        """The scaled values of some rows."""
        if self.projection is not None:
            return (self.projection.transform(matrix) / self.spread).astype(np.float32)
        out = np.empty(matrix.shape, np.float32)
        return matrix.fill(out, self._scaled, size=_height(matrix))

    def _scaled(self, rows: Matrix) -> np.ndarray:
        return rows.dense(float, self.mean) / np.where(self.spread > 0, self.spread, np.inf)

    def stretch(self, steps: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Differences in scaled values, as differences in those features."""
        steps = steps * self.spread
        if self.projection is None:
            return steps[:, features]
        return steps @ self.projection.loadings[features].T

    def invert(self, values: np.ndarray, features: Any = slice(None)) -> np.ndarray:
        """Those features of the rows that have these scaled values."""
        return self.stretch(values, features) + self.mean[features]


def _squares(mean: np.ndarray, rows: Matrix) -> np.ndarray:
    return (rows.dense(float, mean) ** 2).sum(axis=0)


def _times(factors: np.ndarray, rows: Matrix) -> np.ndarray:
    return rows.stored * (factors[rows.values.indices] if rows.is_sparse else factors)


def _height(matrix: Matrix) -> int:
    return max(16, 2**19 // matrix.shape[1])


def row_keys(tables: Sequence[Matrix]) -> np.ndarray:
    """A hash of each row's values in all the tables."""
    return reduce(lambda a, b: 31 * a + b, (own.summary.row_hashes for own in tables))


class Rows:
    """The training rows and held-out rows of tables that stand side by side.

    Only a pool of random rows is in memory at a time. Rows are dealt by their values, so their
    order and container change nothing, and copies of a row are held out together.
    """

    def __init__(
        self,
        tables: Sequence[tuple[Matrix, Scaling]],
        rng: np.random.Generator,
        device: torch.device,
        beside: Sequence[np.ndarray] = (),
        fewest_held: int = 0,
    ) -> None:
        self.tables, self.rng, self.device, self.beside = tables, rng, device, beside
        # An odd multiplier shuffles the keys, and keeps equal ones equal.
        keys = row_keys([own for own, _ in tables]) * (2 * rng.integers(2**63, dtype=np.uint64) + 1)
        order = np.argsort(keys, kind="stable")
        edge = keys[order[min(_MOST_HELD, max(fewest_held, int(_HELD_SHARE * len(keys))))]]
        n_held = int((keys < edge).sum())
        self.order, self.training = order, order[n_held:]
        self.held_out = self.read(order[:n_held] if n_held > 1 else order[:_MOST_HELD])

    def read(self, positions: np.ndarray) -> list[Tensor]:
        """Those rows of each table, and then of each array that is `beside` them."""
        ascending, order = np.unique(positions, return_inverse=True)
        parts = [scaling.apply(own.rows(ascending))[order] for own, scaling in self.tables]
        parts += [own[positions] for own in self.beside]
        return [torch.from_numpy(own).to(self.device) for own in parts]

    def sample(self, size: int) -> list[Tensor]:
        """At most that many random rows, of either kind."""
        return self.read(self.order[:size])

    def batches(self, size: int) -> Iterator[list[Tensor]]:
        """Mini-batches of at most `size` rows, without end."""
        width = sum(scaling.width for _, scaling in self.tables)
        pools = blocks(len(self.training), max(size, min(_POOL_ROWS, _POOL_ENTRIES // width)))
        for span in cycle(pools):
            pool = self.read(self.training[span])
            n_steps = max(_POOL_STEPS, len(pool[0]) // size) if len(pools) > 1 else None
            yield from islice(self._shuffled(pool, min(size, len(pool[0]))), n_steps)

    def _shuffled(self, pool: list[Tensor], size: int) -> Iterator[list[Tensor]]:
        n = len(pool[0])
        while True:
            order = torch.from_numpy(self.rng.permutation(n)[: n - n % size]).to(self.device)
            for rows in order.split(size):
                yield [own[rows] for own in pool]
