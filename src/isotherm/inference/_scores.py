"""Compiled loops over a tile of products, which has a row a feature and a column a shuffle.

A score is t² / (t² + df) with t's sign, or the same of F. It rises with the statistic, and needs
no root.
"""

import numpy as np

from isotherm.core import add_lanes, assign, compiled

SLOTS, COSETS = 16, 64


@compiled
def linear_scores(products: np.ndarray, n_tested: int, out: np.ndarray) -> None:
    """Fill each feature's row of scores."""
    for feature in range(len(out)):
        _score(products[feature], n_tested, out[feature])


@compiled
def _score(row: np.ndarray, n_tested: int, out: np.ndarray) -> None:
    """The products hold each tested column's shuffles, and then each nuisance column's."""
    size, one = len(out), out.dtype.type(1)
    for j in range(size):
        out[j] = row[j] * abs(row[j])
    for start in range(size, n_tested * size, size):
        part = row[start : start + size]
        for j in range(size):
            out[j] = abs(out[j]) + part[j] * part[j]
    if n_tested * size < len(row):
        left = row[:size]
        left[:] = one
        for start in range(n_tested * size, len(row), size):
            part = row[start : start + size]
            for j in range(size):
                left[j] -= part[j] * part[j]
        for j in range(size):
            out[j] /= max(left[j], out.dtype.type(1e-6))


def welch_products(
    sums: np.ndarray, others: np.ndarray, squares: np.ndarray, size: int, n: int
) -> np.ndarray:
    """Products whose scores are Welch's, from both groups' sums and one's squares."""
    rest = n - size
    own, other = squares - sums**2 / size, 1 - squares - others**2 / rest
    gaps = sums / size - others / rest
    variances = own / (size * (size - 1)) + other / (rest * (rest - 1))
    return gaps / np.sqrt(gaps**2 + (n - 2) * np.maximum(variances, 1e-20))


@compiled
def fold(
    products: np.ndarray,
    n_tested: int,
    is_two_sided: bool,
    maxima: np.ndarray,
    bars: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Raise the maxima. With `bars`, count how often they, and a feature's own score, reach it."""
    scores = np.empty_like(maxima)
    for feature in range(len(products)):
        _score(products[feature], n_tested, scores)
        for j in range(len(scores)):
            scores[j] = abs(scores[j]) if is_two_sided else scores[j]
            maxima[j] = scores[j] if scores[j] > maxima[j] else maxima[j]
        if len(bars):
            bar, by_maxima, by_own = bars[feature], 0, 0
            for j in range(len(scores)):
                by_maxima += maxima[j] >= bar
                by_own += scores[j] >= bar
            counts[feature, 0], counts[feature, 1] = by_maxima, by_own


@compiled
def walsh_products(
    tile: np.ndarray, weights: np.ndarray, slots: np.ndarray, out: np.ndarray
) -> None:
    """The products with each of the weights, under 16 further patterns of signs.

    Subjects are summed into their slots, and a Walsh-Hadamard transform of those gives all 16 for
    four additions each.
    """
    subjects, values = np.empty(len(slots), np.uint32), np.empty(len(slots), np.float32)
    starts, stops = np.zeros(SLOTS, np.int64), np.empty(SLOTS, np.int64)
    for slot in slots:
        for later in range(slot + 1, SLOTS):
            starts[later] += 1
    assign(stops, starts)
    for subject in range(len(slots)):
        subjects[stops[slots[subject]]] = subject
        stops[slots[subject]] += 1
    entries, sums = (starts, stops, subjects, values), np.empty((SLOTS, COSETS), np.float32)
    flat, spare = sums.ravel(), np.empty(SLOTS * COSETS, np.float32)
    for feature in range(len(tile)):
        for i in range(len(values)):
            values[i] = tile[feature, subjects[i]]
        for column in range(len(weights)):
            flat[:] = 0
            add_lanes(COSETS, entries, weights[column], np.float32(1), sums, (0, SLOTS), 0)
            _butterflies(flat, spare)
            _butterflies(spare, out[feature, column * len(flat) : (column + 1) * len(flat)])


@compiled
def _butterflies(x: np.ndarray, out: np.ndarray) -> None:
    """Two stages, whose results are interleaved so that the next two take the same form."""
    quarter = SLOTS * COSETS // 4
    for slot in range(SLOTS // 4):
        for j in range(COSETS):
            i, k = slot * COSETS + j, 4 * slot * COSETS + j
            a, b = x[i] + x[i + quarter], x[i] - x[i + quarter]
            c, d = x[i + 2 * quarter] + x[i + 3 * quarter], x[i + 2 * quarter] - x[i + 3 * quarter]
            out[k], out[k + COSETS] = a + c, b + d
            out[k + 2 * COSETS], out[k + 3 * COSETS] = a - c, b - d
