"""Two samples, and the test of whether they differ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from isotherm.core import (
    RandomState,
    as_columns,
    as_labels,
    as_seed,
    beside,
    blocks,
    check_integer,
    imap,
    permutations,
    sparse_product,
    working,
)
from isotherm.information._near import neighbor_lists
from isotherm.information._points import check_enough, dense, originals, spaced


@dataclass(frozen=True, eq=False)
class Pair:
    """Two samples, pooled. A row's side is 0 or 1."""

    points: np.ndarray
    sides: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, Y: Any, groups: Any) -> Pair:
        """Check both, and drop accidental copies within each."""
        first = as_columns(X, "X")
        matrices = first, beside(first, Y, "Y")
        if groups is not None and not (isinstance(groups, tuple | list) and len(groups) == 2):
            raise ValueError("groups must be a pair: the groups of X's rows, and those of Y's.")
        sides = np.repeat([0, 1], [matrix.shape[0] for matrix in matrices])
        names = [
            np.asarray(
                as_labels(own, matrix.shape[0], matrix.row_names, f"{name}'s groups"), object
            )
            for matrix, name, own in zip(matrices, "XY", groups or (), strict=False)
        ]
        codes = pd.factorize(np.concatenate(names))[0] if names else None
        pair = cls(np.vstack([dense(matrix) for matrix in matrices]), sides, codes)
        pair = pair.rows(originals(pair.points, sides))
        for name, size in zip("XY", np.bincount(pair.sides).tolist(), strict=True):
            check_enough(size, name)
        return pair

    def rows(self, rows: np.ndarray) -> Pair:
        """Some of the pooled rows."""
        return Pair(
            self.points[rows], self.sides[rows], None if self.groups is None else self.groups[rows]
        )

    def spaced(self, seed: int, *, standardize: bool) -> Pair:
        """See `spaced`."""
        return replace(
            self, points=spaced(self.points, np.random.default_rng(seed), standardize=standardize)
        )

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """X and Y."""
        return self.points[self.sides == 0], self.points[self.sides == 1]


@dataclass(frozen=True, eq=False, repr=False)
class TwoSampleTest:
    """The `statistic`, from about 0 for like samples to 1 for disjoint ones; and its shuffles."""

    statistic: float
    pvalue: float
    null: np.ndarray

    def __repr__(self) -> str:
        return f"TwoSampleTest(statistic {self.statistic:.3g}, p = {self.pvalue:.2g})"


def two_sample_test(
    X: Any,
    Y: Any,
    *,
    k: int | None = None,
    groups: Any = None,
    n_permutations: int = 999,
    standardize: bool = True,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> TwoSampleTest:
    """Test whether two samples differ in any way, by how seldom neighbours cross between them.

    One search serves all shuffles, each of which costs O(rows k) (Schilling 1986; Henze 1988).
    Neighbours are slow to see a small, even shift, so the means and the spreads are compared too.
    The p-value is that of the most unusual of the three.

    Parameters
    ----------
    k
        Neighbours. The default is half the root of the number of rows, from 10 to 50.
    groups
        The groups of X's rows and of Y's, such as their patients. Whole groups are then shuffled,
        and one that is in both samples has its sides swapped. Three against three can give no
        p-value under 0.1.
    standardize
        Give each column unit variance first. Turn it off for principal components.

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 300, 4))
    >>> two_sample_test(X, 1.5 * Y).pvalue
    0.001
    """
    check_integer("k", k, also=[None])
    check_integer("n_permutations", n_permutations)
    seed = as_seed(random_state)
    with working(n_jobs):
        pair = Pair.of(X, Y, groups).spaced(seed, standardize=standardize)
        return crossing_test(pair, k, n_permutations, seed)


def crossing_test(pair: Pair, k: int | None, n_permutations: int, seed: int) -> TwoSampleTest:
    """See `two_sample_test`. The points must all differ."""
    n = len(pair.sides)
    if (k := k or int(np.clip(np.sqrt(n) / 2, 10, 50))) >= n:
        raise ValueError(f"k={k}, but the samples have {n} rows together. Lower k.")
    near = neighbor_lists(pair.points, k)
    links = sparse.csr_array(
        (np.ones(near.size, np.float32), near.ravel(), np.arange(n + 1) * k), (n, n)
    )
    shuffle = _shuffler(pair)

    radii = rankdata(np.square(pair.points - pair.points.mean(axis=0)).sum(axis=1))
    moments = np.column_stack([pair.points, radii])
    moments = (moments - moments.mean(axis=0)).astype(np.float32)

    def statistics(sides: np.ndarray) -> np.ndarray:
        signs, sizes = np.ascontiguousarray(2 * sides.T - 1, np.float32), sides.sum(axis=1)
        agreement = (signs * sparse_product(links, signs)).sum(axis=0, dtype=np.float64) / near.size
        balance, gaps = sizes * (n - sizes), np.square(signs.T @ moments, dtype=np.float64)
        # Cube roots make squares nearly Gaussian, like the crossings (Wilson and Hilferty 1931).
        shift, spread = np.cbrt([gaps[:, :-1].sum(axis=1), gaps[:, -1]] / balance)
        return np.column_stack([1 - (1 - agreement) * n * (n - 1) / (4 * balance), shift, spread])

    def batch(span: slice) -> np.ndarray:
        return statistics(
            shuffle(np.random.default_rng([seed, span.start]), span.stop - span.start)
        )

    found = np.vstack(
        [statistics(pair.sides[None]), *imap(batch, blocks(n_permutations, 64), "Shuffles")]
    )
    spreads = np.maximum(found.std(axis=0), 1e-3 * np.abs(found).max(axis=0) + 1e-12)
    scores = ((found - found.mean(axis=0)) / spreads).max(axis=1)
    return TwoSampleTest(
        float(found[0, 0]), float(np.mean(scores >= scores[0] - 1e-3)), found[1:, 0]
    )


def _shuffler(pair: Pair) -> Any:
    """A function that draws a number of relabellings, a row each."""
    sides = pair.sides.astype(np.int8)
    if pair.groups is None:
        return lambda rng, size: sides[permutations(rng, size, 0 * sides)]
    groups = pd.factorize(pair.groups)[0]
    shares = np.bincount(groups, sides) / np.bincount(groups)
    is_whole = shares % 1 == 0
    if is_whole.all() and len(shares) < 3:
        raise ValueError("Each sample is a single group, so there is nothing to shuffle.")

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        swaps = rng.integers(2, size=(size, len(shares)), dtype=np.int8)
        own = shares[is_whole].astype(np.int8)
        swaps[:, is_whole] = own ^ own[permutations(rng, size, 0 * own)]
        return sides ^ swaps[:, groups]

    return draw
