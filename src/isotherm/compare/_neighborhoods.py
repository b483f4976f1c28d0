"""How many cells of each sample lie near each cell."""

import numpy as np
from scipy import sparse

from isotherm.graph import Graph, chebyshev_filter, heat_response

_PROBES, _SCOUTS = 96, 23
_GROWTH, _MAX_TIME = 1.3, 1e5


def neighborhood_counts(
    graph: Graph, samples: np.ndarray, size: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Counts of nodes by samples, in heat-kernel neighbourhoods of typically `size` cells.

    Cells enter with weights h, and each node's weighted sums are scaled by Σh / Σh², which makes
    their variance that of plain counts. Also returns each neighbourhood's effective size.
    """
    laplacian, copies = graph.laplacian("normalized"), np.bincount(graph.nodes)[:, None]
    # Heat spread from random signs has the mean square Σh², with nothing cells by cells formed.
    signs = np.random.default_rng(seed).choice(np.array([-1, 1], "f4"), (graph.n_nodes, _PROBES))
    signs *= np.sqrt(copies)

    def heat(values: np.ndarray, time: float) -> np.ndarray:
        response = heat_response(time)
        return chebyshev_filter(laplacian, values.astype("f4", copy=False), response, 2, tol=1e-4)

    scouts, times, sizes = np.hstack([copies, signs[:, :_SCOUTS]]), [0.0], [1.0]
    while sizes[-1] < size and times[-1] < _MAX_TIME:
        times.append(max(times[-1] + 0.5, _GROWTH * times[-1]))
        scouts = heat(scouts, times[-1] - times[-2])
        sizes.append(np.median(graph.spread(scouts[:, 0] ** 2 / _mean_square(scouts[:, 1:]))))
        if len(sizes) > 4 and sizes[-1] < 1.02 * sizes[-4]:  # the components are no larger
            break
    time = np.interp(np.log(size), np.log(np.maximum.accumulate(sizes)), times)
    tallies = sparse.coo_array((np.ones(graph.n_cells, "f4"), (graph.nodes, samples))).toarray()
    sums = np.maximum(heat(tallies, time), 0)
    counts = sums * (sums.sum(axis=1) / _mean_square(heat(signs, time)))[:, None]
    return counts, counts.sum(axis=1)


def _mean_square(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values) / values.shape[1] + 1e-20
