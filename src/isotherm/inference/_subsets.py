"""Two groups under many shuffles, from tables of every subset's sum (the "four Russians" method).

A shuffle's product is the sum over one group. With subjects taken a few at a time, that is one
look-up for each few, in place of a multiplication for each subject.
"""

import numpy as np

from isotherm.core import add_lanes, aligned_empty, compiled

MOST_SUBJECTS = 200  # beyond which the tables leave the cache
_FEW, _LANES, _ROWS = 6, 64, 32


def largest_sums(values: np.ndarray, is_in: np.ndarray, is_two_sided: bool) -> np.ndarray:
    """For each row of the mask `is_in`, the largest sum of its subjects in any row of values."""
    padded = np.pad(is_in, [(0, 0), (0, -is_in.shape[1] % _FEW)]).reshape(len(is_in), -1, _FEW)
    n_tables, single = padded.shape[1], np.dtype(np.float32)
    codes = (padded @ 2 ** np.arange(_FEW) + 2**_FEW * np.arange(n_tables)).astype(np.uint16)
    edges = n_tables * np.arange(len(codes) + 1)
    tables = aligned_empty((n_tables << _FEW, _LANES), single)
    sums, maxima = aligned_empty((_ROWS, _LANES), single), np.full(len(codes), -np.inf, single)
    _look_up(
        values, codes.ravel(), edges, single.type(-1 if is_two_sided else 1), tables, sums, maxima
    )
    return maxima


@compiled
def _look_up(
    values: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    mirror: np.float32,
    tables: np.ndarray,
    sums: np.ndarray,
    maxima: np.ndarray,
) -> None:
    ones, flat = np.ones(edges[_ROWS if len(edges) > _ROWS else -1], np.float32), sums.ravel()
    for first in range(0, len(values), _LANES):
        _tabulate(values, first, tables)
        for top in range(0, len(maxima), _ROWS):
            size = min(_ROWS, len(maxima) - top)
            flat[:] = 0
            entries = edges, edges[1:], codes[edges[top] :], ones
            add_lanes(_LANES, entries, tables, np.float32(1), sums, (0, size), 0)
            for i in range(size):
                # A count is vectorised, which a maximum is not, and new records are rare.
                record, n_above = maxima[top + i], np.int32(0)
                for j in range(_LANES):
                    own = flat[i * _LANES + j]
                    n_above |= np.int32((own > record) | (mirror * own > record))
                if n_above:
                    maxima[top + i] = max(sums[i].max(), (mirror * sums[i]).max())


@compiled
def _tabulate(values: np.ndarray, first: int, tables: np.ndarray) -> None:
    """For a run of features. The last one fills any lanes that are left."""
    tables[:: 2**_FEW] = 0
    for subject in range(values.shape[1]):
        start, bit = subject // _FEW << _FEW, 1 << subject % _FEW
        own = tables[start + bit]
        for j in range(_LANES):
            own[j] = values[min(first + j, len(values) - 1), subject]
        source, target = tables[start + 1 : start + bit].ravel(), tables[start + bit + 1 :].ravel()
        for subset in range(bit - 1):
            for j in range(_LANES):
                target[subset * _LANES + j] = source[subset * _LANES + j] + own[j]
