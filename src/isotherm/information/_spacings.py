"""The information of single features about a label, from the spacings of their ranks."""

import numpy as np
from scipy.special import digamma

from isotherm.core import compiled

_ATOM = 20  # equal values


def label_information(columns: np.ndarray, codes: np.ndarray, seed: int) -> np.ndarray:
    """For each column, the mean over rows of log(a class's local share / its share of all).

    Between two members of a class that are k apart within it lie m ranks, so its local share is
    k / m, as in Ross (2014). With ψ for log, that has no bias under independence. An atom, such
    as the zeros, has its own share.
    """
    order = np.random.default_rng(seed).permutation(len(codes))  # settles the smaller ties
    codes, found = codes[order].astype(np.int64), np.empty(columns.shape[1])
    sizes, psi = np.bincount(codes), digamma(np.arange(len(codes) + 2).clip(1))
    for number, values in enumerate(np.ascontiguousarray(columns[order].T)):
        # Zeros are most of a gene, and need no sorting.
        rows = np.flatnonzero(values)
        rows = (
            rows[np.argsort(values[rows])]
            if len(values) - len(rows) >= _ATOM
            else np.argsort(values)
        )
        found[number] = _information(values[rows], codes[rows], sizes, psi)
    return found


@compiled
def _tally(codes: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount`, which takes seconds to compile."""
    counts = np.zeros(size, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@compiled
def _atom(counts: np.ndarray, sizes: np.ndarray, psi: np.ndarray) -> float:
    total, size, n = 0.0, counts.sum(), sizes.sum()
    for c in range(len(counts)):
        total += counts[c] * (psi[counts[c]] - psi[size] + psi[n] - psi[sizes[c]])
    return total


@compiled
def _information(
    values: np.ndarray, codes: np.ndarray, sizes: np.ndarray, psi: np.ndarray
) -> float:
    """The values ascend. Any rows that they leave out are one more atom."""
    n, size = sizes.sum(), len(sizes)
    total = _atom(sizes - _tally(codes, size), sizes, psi)
    firsts = np.cumsum(sizes) - sizes
    ranks, ends, rank, start = np.empty(n, np.int64), firsts.copy(), 0, 0
    while start < len(values):
        stop = start + 1
        while stop < len(values) and values[stop] == values[start]:
            stop += 1
        if stop - start >= _ATOM:
            total += _atom(_tally(codes[start:stop], size), sizes, psi)
        else:
            for place in range(start, stop):
                ranks[ends[codes[place]]] = rank
                ends[codes[place]] += 1
                rank += 1
        start = stop
    for c in range(size):
        count = ends[c] - firsts[c]
        reach = max(2, int(np.sqrt(count) / 4))
        # How much of the class lies outside the atoms, and then where.
        total += count * (psi[count] - psi[rank] + psi[n] - psi[sizes[c]])
        for j in range(firsts[c], ends[c] if count > 1 else firsts[c]):
            low, high = max(firsts[c], j - reach), min(ends[c] - 1, j + reach)
            total += (
                psi[high - low] - psi[ranks[high] - ranks[low]] + psi[rank + 1] - psi[count + 1]
            )
    return total / n
