"""Functions of a Laplacian applied to signals, with no eigenvectors."""

from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from isotherm.core import dense_eigenpairs, scale_rows, sparse_product

Response = Callable[[np.ndarray], np.ndarray]

_MAX_ORDER = 2**14


def largest_eigenvalue(laplacian: sparse.csr_array) -> float:
    """The top eigenvalue of a symmetric Laplacian, from below, within 0.01%."""
    n = laplacian.shape[0]
    if n <= 200:
        return float(dense_eigenpairs(laplacian.toarray(), 1)[0][0])
    degrees = laplacian.diagonal()
    if (unit := degrees.max()) == 0:
        return 0.0
    # The top eigenvector sits on the hubs, so weighting them shortens the search.
    start = np.random.default_rng(0).standard_normal(n) * ((degrees / unit) ** 4 + 1e-3)
    operator = LinearOperator(
        (n, n), lambda v: sparse_product(laplacian, v.reshape(-1, 1) / unit), dtype=np.float64
    )
    return unit * float(eigsh(operator, 1, which="LA", v0=start, ncv=12, tol=1e-4)[0][0])


def chebyshev_coefficients(
    response: Response, upper: float, tol: float = 1e-10, order: int | None = None
) -> np.ndarray:
    """The Chebyshev series of `response` on [0, upper], cut where the rest sums to under `tol`.

    `tol` is relative to the largest response. A given `order` overrides it.
    """
    size = 256 if order is None else 4 * (order + 64)
    while size <= 2 * _MAX_ORDER or order is not None:
        # The ends are sampled too: a strong low-pass filter is zero nearly everywhere else.
        samples = response(upper * (np.cos(np.pi * np.arange(size + 1) / size) + 1) / 2)
        coefficients = fft.dct(samples, type=1) / size
        coefficients[0] /= 2
        if order is not None:
            return coefficients[: order + 1]
        tails = np.abs(coefficients[::-1]).cumsum()[::-1]
        if (needed := int((tails > tol * np.abs(samples).max()).sum())) <= size // 2:
            return coefficients[: max(1, needed)]
        size *= 2
    raise ValueError(
        f"The filter is too sharp to reach a tolerance of {tol:g} in {_MAX_ORDER:,} terms. "
        "Smooth it, or fix the order."
    )


def chebyshev_terms(
    laplacian: sparse.csr_array, upper: float, signals: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield T_0(M) f, T_1(M) f, ... for M = 2 L / upper - I. Buffers are reused: keep no term."""
    doubled = scale_rows(laplacian, np.full(laplacian.shape[0], 4 / upper), signals.dtype)
    doubled.setdiag(doubled.diagonal() - 2)
    previous = np.array(signals, order="C")
    yield previous
    current = sparse_product(doubled, previous) / 2
    while True:
        yield current
        previous, current = current, sparse_product(doubled, current, out=previous, keep=-1.0)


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
    series = [chebyshev_coefficients(one, upper, tol, order).tolist() for one in responses]
    filtered = np.zeros((len(series), *signals[rows].shape), signals.dtype)
    terms = chebyshev_terms(laplacian, upper, signals)
    for coefficients, term in zip(zip_longest(*series, fillvalue=0), terms, strict=False):
        for total, coefficient in zip(filtered, coefficients, strict=True):
            if coefficient:
                total += coefficient * term[rows]
    return filtered


def chebyshev_filter(
    laplacian: sparse.csr_array,
    signals: np.ndarray,
    response: Response,
    upper: float,
    **options: Any,
) -> np.ndarray:
    """`chebyshev_bank` for one response."""
    return chebyshev_bank(laplacian, signals, [response], upper, **options)[0]
