"""Functions of a Laplacian applied to signals, with no eigenvectors."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, zip_longest
from typing import Any

import numpy as np
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from isotherm.core import (
    aligned_copy,
    compiled,
    dense_eigenpairs,
    in_precision,
    sparse_product,
    team,
)
from isotherm.graph._solve import is_cheap_to_factor

Response = Callable[[np.ndarray], np.ndarray]

_MAX_ORDER = 2**14


def largest_eigenvalue(laplacian: sparse.csr_array, *, exact: bool = False) -> float:
    """The top eigenvalue of a symmetric Laplacian: `exact` to 7 digits, else from below to 4."""
    n = laplacian.shape[0]
    if n <= 200:
        return float(dense_eigenpairs(laplacian.toarray(), 1)[0][0])
    degrees = laplacian.diagonal()
    if (unit := degrees.max()) == 0:
        return 0.0
    # The top eigenvector sits on the hubs, so weighting them shortens the search.
    start = np.random.default_rng(0).standard_normal(n) * ((degrees / unit) ** 4 + 1e-3)
    if exact and is_cheap_to_factor(laplacian):  # a thin graph's top values lie too close together
        above = 1.000001 * spectrum_bound(laplacian)
        return float(eigsh(sparse.csc_array(laplacian), 1, sigma=above, v0=start, tol=1e-7)[0][0])
    tol = 1e-7 if exact else 1e-4
    dtype = np.float64 if exact else laplacian.dtype  # or each product converts the weights

    def times(vector: np.ndarray) -> np.ndarray:
        return sparse_product(laplacian, vector.reshape(-1, 1).astype(dtype), scale=1 / unit)

    with team():
        operator = LinearOperator((n, n), times, dtype=np.float64)
        return unit * float(eigsh(operator, 1, which="LA", v0=start, ncv=12, tol=tol)[0][0])


def spectrum_bound(laplacian: sparse.csr_array) -> float:
    """A sure bound on a Laplacian's eigenvalues, from one product (after Collatz and Wielandt)."""
    degrees = laplacian.diagonal()
    if not degrees.any():
        return 1.0
    # |L| = 2 diag(L) - L, whose largest eigenvalue is no smaller than any of L's.
    weights = np.where(degrees > 0, degrees / degrees.max(), 1)[:, None]
    return float((2 * degrees - (sparse_product(laplacian, weights) / weights)[:, 0]).max())


def chebyshev_series(
    response: Response,
    upper: float,
    tol: float = 1e-10,
    order: int | None = None,
    *,
    lower: float = 0,
    gain: float = 0,
    most: int = _MAX_ORDER,
) -> np.ndarray | None:
    """The Chebyshev series of `response` on [lower, upper], cut where the rest sums to under `tol`.

    `tol` is relative to the largest response, or to `gain` if that is more, and a given `order`
    overrides it. The result is None if that takes more than `most` terms.
    """
    size = 4096 if order is None else 4 * (order + 64)
    while size <= max(4096, 4 * most) or order is not None:
        # The ends are sampled too: a strong low-pass filter is zero nearly everywhere else.
        places = np.cos(np.pi * np.arange(size + 1) / (2 * size)) ** 2
        samples = response(lower + (upper - lower) * np.append(places[:-1], 0))
        coefficients = fft.dct(samples, type=1) / size
        coefficients[0] /= 2
        if order is not None:
            return coefficients[: order + 1]
        largest = max(gain, np.abs(samples).max())
        sizes = np.abs(coefficients) * (np.abs(coefficients) > 2e-16 * largest)  # not rounding
        needed = int((sizes[::-1].cumsum() > tol * largest).sum())
        # A response that is zero at every sample may have a band between them.
        if needed <= min(most, size // 2) and (largest or size > 2 * most):
            return coefficients[: max(1, needed)]
        size *= 2
    return None


def chebyshev_terms(
    laplacian: sparse.csr_array,
    upper: float,
    signals: np.ndarray,
    lower: float = 0,
    n_precise: int | None = None,
) -> Iterator[np.ndarray]:
    """Yield T_0(M) f, T_1(M) f, ... for the M that takes [lower, upper] to [-1, 1].

    Terms after the first `n_precise` are in single precision. Buffers are reused: keep no term.
    """
    scale, shift = 2 / (upper - lower), -(upper + lower) / (upper - lower)
    matrix = in_precision(laplacian, signals.dtype)
    previous = aligned_copy(signals)
    yield previous
    current = sparse_product(matrix, previous, scale=scale, shift=shift)
    for position in count(2):
        yield current
        if position == n_precise and signals.dtype != np.float32:
            matrix = in_precision(laplacian, np.float32)
            previous, current = (aligned_copy(x, np.float32) for x in (previous, current))
        following = sparse_product(matrix, current, previous, -1.0, 2 * scale, 2 * shift)
        previous, current = current, following


def chebyshev_sum(
    laplacian: sparse.csr_array,
    signals: np.ndarray,
    series: Sequence[Any],
    upper: float,
    lower: float = 0,
    rows: np.ndarray | slice = slice(None),
    slack: float = 0,
) -> np.ndarray:
    """Sum each series over the same terms, at one sparse product a term, for the given `rows`.

    Late terms count for little, and are taken in single precision if that errs by under `slack`.
    """
    filtered = np.zeros((len(series), *signals[rows].shape), signals.dtype)
    sizes = np.abs(signals).max(axis=0, initial=0) if slack else np.zeros(1)
    fits_single = all(1e-15 < size < 1e15 for size in (upper, *sizes[sizes > 0]))
    n_precise = max(_n_precise(one, slack) for one in series) if slack and fits_single else None
    terms = chebyshev_terms(laplacian, upper, signals, lower, n_precise)
    with team():
        for coefficients, term in zip(zip_longest(*series, fillvalue=0), terms, strict=False):
            for total, coefficient in zip(filtered, coefficients, strict=True):
                if coefficient:
                    _add_multiple(
                        total.ravel(), term[rows].ravel(), signals.dtype.type(coefficient)
                    )
    return filtered


def _n_precise(coefficients: np.ndarray, slack: float) -> int:
    """A rounding error in one term grows at most linearly along the later ones."""
    sizes = np.abs(coefficients[::-1])
    errors = np.finfo(np.float32).eps * sizes.cumsum().cumsum().cumsum()
    return max(2, int((errors > slack * np.linalg.norm(sizes)).sum()))


@compiled
def _add_multiple(total: np.ndarray, term: np.ndarray, factor: float) -> None:
    for i in range(len(total)):
        total[i] += factor * term[i]


def band_response(top: float, beta: float, center: float = 0, power: float = 1) -> Response:
    """The filter exp(-beta |L / top - center|^power)."""
    return lambda eigenvalues: np.exp(-beta * np.abs(eigenvalues / top - center) ** power)


def heat_response(time: float) -> Response:
    """The filter exp(-time L)."""
    return lambda eigenvalues: np.exp(-time * eigenvalues)


def chebyshev_bank(
    laplacian: sparse.csr_array,
    signals: np.ndarray,
    responses: Sequence[Response],
    upper: float,
    *,
    tol: float = 1e-10,
    order: int | None = None,
    rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """Apply each response(L) to the columns of `signals`, keeping only the given `rows`.

    `upper` must bound the spectrum of L. Each order costs one sparse product, whatever the number
    of responses (Hammond, Vandergheynst and Gribonval 2011).
    """
    series = [chebyshev_series(one, upper, tol, order) for one in responses]
    if any(one is None for one in series):
        raise ValueError(
            f"The filter is too sharp to reach a tolerance of {tol:g} in {_MAX_ORDER:,} terms. "
            "Smooth it, or fix the order."
        )
    return chebyshev_sum(laplacian, signals, series, upper, rows=rows)


def chebyshev_filter(
    laplacian: sparse.csr_array,
    signals: np.ndarray,
    response: Response,
    upper: float,
    **options: Any,
) -> np.ndarray:
    """`chebyshev_bank` for one response."""
    return chebyshev_bank(laplacian, signals, [response], upper, **options)[0]
