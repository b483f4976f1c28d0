"""Functions of a Laplacian applied to signals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import check_choice, check_integer, check_number, scale_rows, sparse_product
from isotherm.graph import (
    Response,
    band_response,
    chebyshev_series,
    chebyshev_sum,
    heat_response,
    largest_eigenvalue,
    lowest_eigenpairs,
    solver,
)
from isotherm.signals._domain import Domain, Signal
from isotherm.signals._fourier import MOST_FOR_FULL, eigenpairs

_LONG_SERIES = 2000
_SMALL = 2000  # nodes, whose eigenvectors are quicker to find than a long series is to sum


def spectral_filter(graph: Any, f: Any, response: Response, **options: Any) -> Any:
    """response(L) f, for a function that takes an array of eigenvalues; see `filter_bank`.

    Examples
    --------
    >>> spectral_filter([[0, 1], [1, 0]], [3.0, 1.0], lambda eigenvalues: eigenvalues).round(6)
    array([ 2., -2.])
    """
    return filter_bank(graph, f, [response], **options)[0]


def filter_bank(
    graph: Any,
    f: Any,
    responses: Sequence[Response],
    *,
    laplacian: str = "combinatorial",
    method: str = "chebyshev",
    tol: float = 1e-6,
    order: int | None = None,
) -> list[Any]:
    """The signals through each filter, for about the cost of the sharpest alone.

    Parameters
    ----------
    graph
        A `Graph`, `Neighbors`, an AnnData with neighbours, or a symmetric matrix of weights.
    f
        One value a cell, or a column a signal. Results keep its names and its precision.
    responses
        Each takes an array of eigenvalues, and returns the gain at each.
    laplacian
        "combinatorial", "normalized" or "random_walk".
    method
        "chebyshev" takes one sparse product a term (Hammond, Vandergheynst and Gribonval 2011), and
        turns to "exact", in O(n³), for a filter that is too sharp, on up to 10,000 nodes.
    tol
        The error's length is at most this share of the signal's, times the largest gain.
        float32 reaches about 1e-5. A notch under 1/2000 of the spectrum wide needs "exact".
    order
        A fixed number of terms, in place of `tol`: the way to take a response with a step.
    """
    check_choice("method", method, ["chebyshev", "exact"])
    check_number("tol", tol, 1e-14, 1)
    check_integer("order", order, 0, also=[None])
    if not len(responses) or not all(map(callable, responses)):
        raise ValueError("A response is a function of an array of eigenvalues.")
    domain = Domain.of(graph)
    signal, matrix = Signal.on(domain, f), domain.laplacian(laplacian)
    checked = list(map(_checked, responses))
    apply = (
        _by_series(domain, laplacian, matrix, checked, tol, order) if method != "exact" else None
    )
    filtered = apply or _exactly(domain, laplacian, checked)

    def through_walk(values: np.ndarray) -> np.ndarray:
        roots = domain.roots[:, None].astype(values.dtype)
        return filtered(values * roots) / roots

    function = through_walk if laplacian == "random_walk" else filtered
    return signal.map_several(function, len(responses), "Filtering")


def heat(graph: Any, f: Any, time: float, **options: Any) -> Any:
    """exp(-time L) f: the signal after it has diffused. `options` go to `filter_bank`.

    Examples
    --------
    >>> heat([[0, 1], [1, 0]], [1.0, 0.0], np.log(2) / 2).round(4).tolist()
    [0.75, 0.25]
    """
    check_number("time", time)
    return spectral_filter(graph, f, heat_response(time), **options)


def low_pass(graph: Any, f: Any, beta: float = 60, *, power: float = 1, **options: Any) -> Any:
    """The filter exp(-beta (λ / λ_max)^power). `options` go to `filter_bank`."""
    return band_pass(graph, f, 0, beta, power=power, **options)


def band_pass(
    graph: Any, f: Any, center: float, beta: float = 60, *, power: float = 2, **options: Any
) -> Any:
    """The filter exp(-beta |λ / λ_max - center|^power), which is squarer at a higher power."""
    domain = Domain.of(graph)
    return spectral_filter(domain, f, _band(domain, center, beta, power, options), **options)


def high_pass(graph: Any, f: Any, beta: float = 60, *, power: float = 1, **options: Any) -> Any:
    """What `low_pass` removes."""
    domain = Domain.of(graph)
    low = _band(domain, 0, beta, power, options)
    return spectral_filter(domain, f, lambda eigenvalues: 1 - low(eigenvalues), **options)


def tikhonov(graph: Any, f: Any, gamma: float, *, tol: float = 1e-6) -> Any:
    """(I + gamma L)⁻¹ f: the x that minimises ‖x - f‖² + gamma xᵀ L x, within `tol` of ‖f‖.

    Examples
    --------
    >>> tikhonov([[0, 1], [1, 0]], [1.0, 0.0], 0.5).round(6).tolist()
    [0.75, 0.25]
    """
    check_number("gamma", gamma)
    check_number("tol", tol, 1e-14, 1)
    domain = Domain.of(graph)
    return Signal.on(domain, f).map(regularizer(domain, gamma, tol), "Solving")


def knn_smooth(graph: Any, f: Any, t: int = 1) -> Any:
    """Pᵗ f: t times, each cell takes the weighted mean of its neighbours, if it has any."""
    check_integer("t", t, 0)
    domain = Domain.of(graph)
    loops = sparse.diags_array((domain.degrees == 0).astype(float))
    walk = scale_rows(sparse.csr_array(domain.W + loops), domain.roots**-2)

    def diffuse(values: np.ndarray) -> np.ndarray:
        for _ in range(t):
            values = sparse_product(walk, values)
        return values

    return Signal.on(domain, f).map(diffuse, "Smoothing")


def density(graph: Any, labels: Any, beta: float = 60) -> pd.DataFrame:
    """Where each group's cells lie: its indicator, summing to 1, through `low_pass`.

    The densities are relative to all cells together, so only ratios between groups mean anything.
    """
    domain = Domain.of(graph)
    groups = domain.labels(labels, "The label", partial=True)
    cells = np.flatnonzero(groups.codes >= 0)
    codes = groups.codes[cells]
    shape = len(groups), len(groups.categories)
    indicators = sparse.csr_array((1 / np.bincount(codes)[codes], (cells, codes)), shape)
    smooth = np.maximum(low_pass(domain, indicators, beta, tol=1e-10), 0)
    return pd.DataFrame(smooth, domain.names, groups.categories)


def regularizer(domain: Domain, gamma: float, tol: float) -> Callable[[np.ndarray], np.ndarray]:
    """`tikhonov` for values at the nodes."""
    # Far beyond this the identity is lost in rounding, and the result is the means anyway.
    gamma = min(gamma, 1e14 / (domain.degrees.max() or 1))
    solve = solver(sparse.csr_array(gamma * domain.laplacian() + sparse.eye_array(domain.n)))
    null, diagonal = domain.null_space(), 1 + gamma * domain.degrees
    scaled_tol = tol * np.sqrt(diagonal.min() / diagonal.max())

    def smooth(values: np.ndarray) -> np.ndarray:
        means = null.T @ (null @ values)
        rest = solve(values - means, scaled_tol)
        return rest - null.T @ (null @ rest) + means

    return smooth


def _band(
    domain: Domain, center: float, beta: float, power: float, options: dict[str, Any]
) -> Response:
    check_number("center", center, 0, 1)
    check_number("beta", beta)
    check_number("power", power, exclusive=True)
    top = largest_eigenvalue(
        domain.laplacian(options.get("laplacian", "combinatorial")), exact=True
    )
    return band_response(top or 1, beta, center, power)


def _checked(response: Response) -> Response:
    def gains(eigenvalues: np.ndarray) -> np.ndarray:
        values = np.broadcast_to(np.asarray(response(eigenvalues), np.float64), eigenvalues.shape)
        if len(bad := eigenvalues[~np.isfinite(values)]):
            raise ValueError(f"The response is not finite at the eigenvalue {bad[0]:g}.")
        return values

    return gains


def _exactly(domain: Domain, kind: str, responses: list[Response]) -> Callable[..., np.ndarray]:
    values, vectors = eigenpairs(domain, kind, None)
    gains = np.array([response(values)[:, None] for response in responses])
    return lambda signals: vectors @ (gains * (vectors.T @ signals))


def _by_series(
    domain: Domain,
    kind: str,
    matrix: sparse.csr_array,
    responses: list[Response],
    tol: float,
    order: int | None,
) -> Callable[..., np.ndarray] | None:
    """The filters as Chebyshev series, unless the exact way is better."""
    upper = domain.bound if kind == "combinatorial" else 2.0
    series = [chebyshev_series(one, upper, tol / 2, order, most=_LONG_SERIES) for one in responses]
    if all(one is not None for one in series):
        slack = tol / 2 if order is None else 0
        return lambda signals: chebyshev_sum(matrix, signals, series, upper, slack=slack)
    if domain.n <= _SMALL:
        return None
    # A strong low-pass filter is sharp only in the gap above zero, where no eigenvalue lies.
    null = domain.null_space(kind)
    lower = 0.99 * min(lowest_eigenpairs(matrix, null, 1)[0], default=upper)
    levels = np.array([one(np.zeros(1)) for one in responses])
    series = [
        chebyshev_series(one, upper, tol / 2, lower=lower, gain=abs(level[0]))
        for one, level in zip(responses, levels, strict=True)
    ]
    if any(one is None for one in series):
        if domain.n <= MOST_FOR_FULL:
            return None
        raise ValueError(
            f"The filter is too sharp to reach a tolerance of {tol:g}. Smooth it, or give an order."
        )

    def apply(signals: np.ndarray) -> np.ndarray:
        means = null.T @ (null @ signals)
        rests = chebyshev_sum(matrix, signals - means, series, upper, lower)
        return np.array([rest - null.T @ (null @ rest) for rest in rests]) + levels[:, None] * means

    return apply
