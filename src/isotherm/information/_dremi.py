"""kNN-DREMI."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.stats import entropy

from isotherm.core import RandomState, align, as_matrix, as_seed, check_integer, imap, working


@dataclass(frozen=True, eq=False)
class DREMI:
    """How strongly y depends on x.

    Attributes
    ----------
    value
        The score, in bits.
    conditional
        The density of y (rows) given x (columns), which `pl.drevi` draws.
    x_edges, y_edges
        The edges of its bins.
    null, pvalue
        The scores after shuffling x or y, whichever reach `value` more often, and the share that
        do; NaN without shuffles.
    """

    value: float
    conditional: np.ndarray
    x_edges: np.ndarray
    y_edges: np.ndarray
    null: np.ndarray
    pvalue: float

    def __repr__(self) -> str:
        test = (
            f", shuffled {np.median(self.null):.3f}, p={self.pvalue:.3g}" if len(self.null) else ""
        )
        return f"DREMI({self.value:.3f} bits{test})"


def dremi(
    x: ArrayLike,
    y: ArrayLike,
    *,
    smooth: Callable[[np.ndarray], np.ndarray] | None = None,
    n_permutations: int | None = None,
    k: int = 10,
    n_bins: int = 20,
    n_mesh: int = 3,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> DREMI:
    """The mutual information of x and y as if x were uniform (van Dijk et al. 2018).

    Rare values of x count as much as common ones, and the score is not symmetric. Smoothing gives
    even independent genes a high score, so pass *measured* values with the smoother as `smooth`:
    the null, that x or y is mere noise, then goes through it too. Two genes that both follow the
    cells' state are dependent in that sense. `tl.dremi` does all this for two genes.

    Parameters
    ----------
    x, y
        One value a cell.
    smooth
        Maps a matrix with a row a cell to its smoothed columns. Its graph must have seen neither.
    n_permutations
        Shuffles of each. By default 199 with `smooth`, and none without.
    k, n_bins, n_mesh
        The density is estimated from the k-th neighbour, at n_mesh² points in each of n_bins² bins.
    n_jobs, random_state
        Threads (None for all cores), and the seed of the shuffles.

    Examples
    --------
    >>> line = np.linspace(0, 1, 2000)
    >>> dremi(line, line)
    DREMI(3.769 bits)
    """
    for name, value, least in (("k", k, 1), ("n_bins", n_bins, 2), ("n_mesh", n_mesh, 1)):
        check_integer(name, value, least)
    check_integer("n_permutations", n_permutations, 0, also=[None])
    if isinstance(x, pd.Series) and isinstance(y, pd.Series):
        y = y.iloc[align(y, x.index, "y")]
    measured = _vector(x, "x"), _vector(y, "y")
    if len(measured[0]) != len(measured[1]) or len(measured[0]) <= k:
        raise ValueError(
            f"x and y need the same number of cells, over k={k}, not {len(measured[0]):,} and "
            f"{len(measured[1]):,}."
        )

    def smoothed(values: np.ndarray) -> np.ndarray:
        return values if smooth is None else np.asarray(smooth(values[:, None]))[:, 0]

    def shuffled(rng: np.random.Generator) -> list[float]:
        new_x, new_y = (smoothed(rng.permutation(values)) for values in measured)
        pairs = (new_x, second), (first, new_y)
        return [_score(_conditional(*pair, k, n_bins, n_mesh)) for pair in pairs]

    count = 199 * (smooth is not None) if n_permutations is None else n_permutations
    with working(n_jobs):
        first, second = map(smoothed, measured)
        generators = np.random.default_rng(as_seed(random_state)).spawn(count)
        nulls = np.reshape(list(imap(shuffled, generators, "Shuffles")), (count, 2))
    conditional = _conditional(first, second, k, n_bins, n_mesh)
    score = _score(conditional)
    null = nulls[:, (nulls >= score).sum(axis=0).argmax()]
    pvalue = (1 + (null >= score).sum()) / (1 + count) if count else np.nan
    x_edges, y_edges = (np.histogram_bin_edges(values, n_bins) for values in (first, second))
    return DREMI(score, conditional, x_edges, y_edges, null, float(pvalue))


def _vector(values: ArrayLike, name: str) -> np.ndarray:
    matrix = as_matrix(np.reshape(values, (-1, 1)) if np.ndim(values) == 1 else values, name)
    if matrix.shape[1] != 1:
        raise ValueError(f"{name} must hold one value a cell, not {matrix.shape[1]}.")
    return matrix.to_array()[:, 0].astype(np.float64)


def _conditional(x: np.ndarray, y: np.ndarray, k: int, n_bins: int, n_mesh: int) -> np.ndarray:
    points = np.column_stack([x, y])
    # Smoothing a constant leaves rounding, which standardising would blow up.
    if (np.ptp(points, axis=0) <= 1e-12 * np.abs(points).max(axis=0)).any():
        return np.full((n_bins, n_bins), 1 / n_bins)
    points = (points - points.min(axis=0)) / points.std(axis=0)
    inside = (np.arange(n_bins)[:, None] + np.arange(1, n_mesh + 1) / (n_mesh + 1)).ravel() / n_bins
    grid = np.stack(np.meshgrid(inside, inside), axis=-1) * points.max(axis=0)
    radii = KDTree(points, balanced_tree=False).query(grid, [k])[0]
    # Tied points can sit on the grid, where the density would be infinite.
    radii = np.maximum(radii, radii[radii > 0].min())
    density = (radii**-2.0).reshape(n_bins, n_mesh, n_bins, n_mesh).sum(axis=(1, 3))
    return density / density.sum(axis=0)


def _score(conditional: np.ndarray) -> float:
    bits = entropy(conditional.mean(axis=1), base=2) - entropy(conditional, base=2).mean()
    return max(0.0, round(float(bits), 12))
