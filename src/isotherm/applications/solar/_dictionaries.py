"""Dictionaries of patches, and distances between regions by them (Moon et al. 2016, paper II)."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.exceptions import ConvergenceWarning

from isotherm.applications._subspaces import subspace_distance
from isotherm.core import RandomState, as_seed, check_choice, check_integer, fix_signs
from isotherm.information import sample_distances

_MOST_PATCHES = 1000


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`atoms` of unit length, as columns, and the `gap`: the last one's eigenvalue over the next.

    Near a gap of 1, which atoms are kept is a matter of chance.
    """

    atoms: np.ndarray
    method: str
    gap: float

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """How much of each atom each patch takes."""
        if self.method == "svd":
            return values @ self.atoms
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return non_negative_factorization(
                values.astype(float), H=self.atoms.T.copy(), n_components="auto", update_H=False
            )[0]


def dictionary(values: Any, n_components: int = 3, method: str = "svd") -> Dictionary:
    """A few patterns that add up to the patches, by "svd", or by "nmf" if none is negative."""
    check_integer("n_components", n_components)
    check_choice("method", method, ["svd", "nmf"])
    values = np.asarray(values, float)
    if n_components >= min(values.shape):
        raise ValueError(
            f"n_components={n_components} must be under the {len(values):,} patches, and their "
            f"{values.shape[1]} entries."
        )
    squares, axes = (own[..., ::-1] for own in np.linalg.eigh(values.T @ values))
    gap = float(squares[n_components - 1] / max(squares[n_components], 1e-12 * squares[0], 1e-300))
    if method == "svd":
        return Dictionary((axes * fix_signs(axes))[:, :n_components], method, gap)
    if values.min() < 0:
        raise ValueError("NMF takes no negative values. Split a signed channel into its two signs.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        atoms = NMF(n_components, init="nndsvda", random_state=0).fit(values).components_.T
    return Dictionary(atoms / np.linalg.norm(atoms, axis=0).clip(1e-300), method, gap)


def grassmann_distances(atoms: Mapping[Any, Any], metric: str = "projection") -> pd.DataFrame:
    """The distance between the spaces that each two regions' atoms span: which patterns occur.

    "projection" is that between the projectors, and "geodesic" the length of the principal angles.

    Examples
    --------
    >>> round(float(grassmann_distances({"a": [[1], [0]], "b": [[0], [2]]}).loc["a", "b"]), 3)
    1.414
    """
    check_choice("metric", metric, ["projection", "geodesic"])
    bases = [orth(np.asarray(own, float)) for own in atoms.values()]
    if metric == "projection":
        distances = pdist([(own @ own.T).ravel() for own in bases])
    else:
        distances = [subspace_distance(*pair) for pair in combinations(bases, 2)]
    return pd.DataFrame(squareform(distances), list(atoms), list(atoms))


def hellinger_distances(
    regions: Mapping[Any, np.ndarray],
    n_components: int = 3,
    method: str = "svd",
    *,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """The distance between each two regions' patches, by how they use one shared dictionary."""
    rng = np.random.default_rng(as_seed(random_state))
    size = min(_MOST_PATCHES, *map(len, regions.values()))
    values = np.vstack([rng.permutation(own)[:size] for own in regions.values()])
    coefficients = dictionary(values, n_components, method).coefficients(values)
    names = pd.Categorical.from_codes(np.arange(len(values)) // size, pd.Index(list(regions)))
    return sample_distances(coefficients, names, kind="hellinger", random_state=rng)
