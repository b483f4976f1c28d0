"""The graph Fourier transform."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import as_matrix, check_choice, check_integer, fix_signs
from isotherm.graph import lowest_eigenpairs
from isotherm.signals._domain import Domain, Signal

MOST_FOR_FULL = 10_000  # nodes


@dataclass(frozen=True, eq=False)
class FourierBasis:
    """A Laplacian's eigenvalues, which are frequencies, from the lowest; and its eigenvectors.

    `vectors` has a row a cell. Each component has one of frequency 0. Within a repeated
    frequency the vectors are not unique.
    """

    frequencies: np.ndarray
    vectors: np.ndarray
    names: pd.Index | None = None

    def _cells(self) -> Domain:
        """The cells without their edges, which is enough to match signals to them."""
        n = len(self.vectors)
        return Domain(sparse.csr_array((n, n)), np.arange(n), self.names)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A signal's `coefficients` in a `basis`: one a frequency, or a row of them."""

    coefficients: np.ndarray
    basis: FourierBasis

    @property
    def frequencies(self) -> np.ndarray:
        """The eigenvalues, from the lowest."""
        return self.basis.frequencies


def fourier_basis(
    graph: Any, n_components: int | None = None, *, laplacian: str = "combinatorial"
) -> FourierBasis:
    """All eigenpairs of a Laplacian, in O(n³) for up to 10,000 nodes, or the lowest few.

    Examples
    --------
    >>> fourier_basis(1 - np.eye(3)).frequencies.round(6).tolist()
    [0.0, 3.0, 3.0]
    """
    check_choice("laplacian", laplacian, ["combinatorial", "normalized"])
    check_integer("n_components", n_components, also=[None])
    domain = Domain.of(graph)
    if (n_components or 0) > domain.n:
        raise ValueError(f"n_components={n_components}, but the graph has {domain.n:,} nodes.")
    frequencies, vectors = eigenpairs(domain, laplacian, n_components)
    return FourierBasis(frequencies, vectors[domain.nodes], domain.names)


def fourier_transform(
    graph: Any, f: Any, n_components: int | None = None, *, laplacian: str = "combinatorial"
) -> Spectrum:
    """Uᵀ f: how much of each frequency a signal holds. `graph` may be a `FourierBasis`.

    Examples
    --------
    >>> spectrum = fourier_transform([[0, 1], [1, 0]], [3.0, 1.0])
    >>> inverse_fourier_transform(spectrum).round(6).tolist()
    [3.0, 1.0]
    """
    is_basis = isinstance(graph, FourierBasis)
    if is_basis and (n_components is not None or laplacian != "combinatorial"):
        raise ValueError("A basis is already chosen: leave out n_components and laplacian.")
    domain = graph._cells() if is_basis else Domain.of(graph)
    signal = Signal.on(domain, f)
    basis = graph if is_basis else fourier_basis(domain, n_components, laplacian=laplacian)
    coefficients = basis.vectors.T @ signal.whole()[domain.nodes]
    return Spectrum(coefficients[:, 0] if signal.is_flat else coefficients, basis)


def inverse_fourier_transform(spectrum: Spectrum, coefficients: Any = None) -> Any:
    """The signal with the spectrum's coefficients, or with others in its basis.

    A partial transform gives back the signal's low frequencies alone.
    """
    given = np.asarray(spectrum.coefficients if coefficients is None else coefficients)
    vectors = spectrum.basis.vectors
    if given.shape[:1] != vectors.shape[1:]:
        raise ValueError(
            f"The basis has {vectors.shape[1]:,} frequencies, not shape {given.shape}."
        )
    as_matrix(given.reshape(len(given), -1), "coefficients")
    return spectrum.basis._cells().outward(vectors @ given)


def eigenpairs(domain: Domain, kind: str, count: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The lowest pairs or all, at the nodes, with the zeros first and the signs fixed."""
    if count is None and domain.n > MOST_FOR_FULL:
        raise ValueError(
            f"All eigenvectors of {domain.n:,} nodes would take too long: the limit is "
            f"{MOST_FOR_FULL:,}. Give n_components, or filter by Chebyshev expansion."
        )
    null, count = domain.null_space(kind), count or domain.n
    values, vectors = lowest_eigenpairs(domain.laplacian(kind), null, count - null.shape[0], 1e-9)
    vectors = np.hstack([null[:count].T.toarray(), vectors])
    if vectors.size:
        vectors *= fix_signs(vectors)
    return np.pad(values, (count - len(values), 0)), vectors
