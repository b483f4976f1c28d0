"""How many cells of each sample lie near each cell."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from isotherm.core import panels
from isotherm.graph import Graph, chebyshev_filter, heat_response

_PROBES, _SCOUTS = 96, 23
_MANY_NODES = 200_000  # from which the probes go a few at a time
_GROWTH, _MAX_TIME = 1.3, 1e5
# The shapes do not depend on the labels, so a graph's later contrasts reuse them.
_last_shapes: WeakKeyDictionary[Graph, tuple[tuple[float, int], float, np.ndarray]] = (
    WeakKeyDictionary()
)


def neighborhood_counts(
    graph: Graph, samples: np.ndarray, size: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Counts of nodes by samples, in heat-kernel neighbourhoods of typically `size` cells.

    Cells enter with weights h, and each node's weighted sums are scaled by Σh / Σh², which makes
    their variance that of plain counts. Also returns each neighbourhood's effective size.
    """
    laplacian = graph.laplacian("normalized")
    if (shapes := _last_shapes.get(graph)) is None or shapes[0] != (size, seed):
        shapes = _last_shapes[graph] = (size, seed), *_shape(graph, laplacian, size, seed)
    _, time, squares = shapes
    tallies = sparse.coo_array((np.ones(graph.n_cells, "f4"), (graph.nodes, samples))).toarray()
    # Eight columns fill a vector register, and run faster than six.
    sums = _heat(laplacian, np.pad(tallies, ((0, 0), (0, -tallies.shape[1] % 8))), time)
    sums = np.maximum(sums[:, : tallies.shape[1]], 0)
    counts = sums * (sums.sum(axis=1) / squares)[:, None]
    return counts, counts.sum(axis=1)


def _shape(
    graph: Graph, laplacian: sparse.csr_array, size: float, seed: int
) -> tuple[float, np.ndarray]:
    """The diffusion time that gives the size, and each node's Σh² at that time."""
    copies = np.bincount(graph.nodes)[:, None]
    # Heat spread from random signs has the mean square Σh², with nothing cells by cells formed.
    rng, roots = np.random.default_rng(seed), np.sqrt(copies, dtype="f4")
    signs = np.empty((graph.n_nodes, _PROBES), np.int8)
    for rows in panels(graph.n_nodes, 2**16):
        signs[rows] = rng.choice(np.array([-1, 1], np.int8), signs[rows].shape)
    scouts = np.hstack([copies, signs[:, :_SCOUTS] * roots], dtype="f4")
    times, sizes = [0.0], [1.0]
    while sizes[-1] < size and times[-1] < _MAX_TIME:
        times.append(max(times[-1] + 1, _GROWTH * times[-1]))
        scouts = _heat(laplacian, scouts, times[-1] - times[-2])
        sizes.append(np.median(graph.spread(scouts[:, 0] ** 2 / _mean_square(scouts[:, 1:]))))
        if len(sizes) > 4 and sizes[-1] < 1.02 * sizes[-4]:  # the components are no larger
            break
    time = float(np.interp(np.log(size), np.log(np.maximum.accumulate(sizes)), times))
    del scouts
    spans = panels(_PROBES, _PROBES if graph.n_nodes < _MANY_NODES else 16)
    squares = sum(_mean_square(_heat(laplacian, signs[:, x] * roots, time)) for x in spans)
    return time, np.asarray(squares) / len(spans)


def _heat(laplacian: sparse.csr_array, values: np.ndarray, time: float) -> np.ndarray:
    return chebyshev_filter(laplacian, values, heat_response(time), 2, tol=1e-4)


def _mean_square(values: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", values, values) / values.shape[1] + 1e-20
