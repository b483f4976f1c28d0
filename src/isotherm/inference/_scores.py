"""Compiled loops over a tile of products, which has a row a feature and a column a shuffle.

A score is t² / (t² + df) with t's sign, or the same of F. It rises with the statistic, and needs
no root.
"""

import numpy as np

from isotherm.core import compiled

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


def welch_products(sums: np.ndarray, squares: np.ndarray, size: int, n: int) -> np.ndarray:
    """Products whose scores are Welch's, from one group's share of unit, centred columns."""
    rest = n - size
    own, other = squares - sums**2 / size, 1 - squares - sums**2 / rest
    gaps, variances = (
        sums * (n / size / rest),
        own / (size * (size - 1)) + other / (rest * (rest - 1)),
    )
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
    for feature in range(len(tile)):
        for column in range(len(weights)):
            sums = out[feature, column * SLOTS * COSETS : (column + 1) * SLOTS * COSETS]
            sums[:] = 0
            for i in range(len(slots)):
                value, own, start = (
                    tile[feature, i],
                    weights[column, i],
                    np.uint64(slots[i] * COSETS),
                )
                for j in range(np.uint64(COSETS)):
                    sums[start + j] += value * own[j]
            for top in range(0, SLOTS * COSETS, 4 * COSETS):
                _butterflies(sums[top : top + 4 * COSETS], COSETS)
            _butterflies(sums, 4 * COSETS)


@compiled
def _butterflies(x: np.ndarray, step: int) -> None:
    first, second, third, fourth = x, x[step:], x[2 * step :], x[3 * step :]
    for j in range(step):
        a, b = first[j] + second[j], first[j] - second[j]
        c, d = third[j] + fourth[j], third[j] - fourth[j]
        first[j], second[j], third[j], fourth[j] = a + c, b + d, a - c, b - d
