"""Where one cell type gives way to another."""

from typing import Any

import numpy as np

from isotherm.core import check_integer, check_number
from isotherm.signals._domain import Domain, Signal
from isotherm.signals._filters import heat
from isotherm.signals._operators import variation


def boundary_score(graph: Any, X: Any, *, time: float = 4, n_pca: int = 10) -> Any:
    """How steeply expression changes at each cell, as a multiple of the median.

    The main components of the normalised values X diffuse for `time` steps of the walk, which
    removes noise, and the gradient is then the high-pass filter. A plain high- or band-pass filter
    would be zero in the very middle of a boundary. The score is isotherm's own. It finds steep
    changes between linked cells: neither an empty gap, nor a cut through a gentle continuum.

    Examples
    --------
    >>> path, step = np.eye(60, k=1) + np.eye(60, k=-1), np.tanh(np.arange(60) - 40)
    >>> int(boundary_score(path, step + np.arange(60) / 60).argmax())
    40
    """
    check_number("time", time)
    check_integer("n_pca", n_pca)
    domain = Domain.of(graph)
    scores = Signal.on(domain, X, "X").reduced(n_pca)[0]
    smooth = heat(domain.part(np.arange(domain.n)), scores, time, laplacian="random_walk", tol=1e-4)
    slopes = np.sqrt(variation(domain.W, smooth).sum(axis=1)) / domain.roots
    return domain.outward(slopes / (np.median(slopes) or slopes.mean() or 1), "boundary_score")
