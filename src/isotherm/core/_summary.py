"""What one pass over a matrix learns."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from isotherm.core._compiled import compiled


class Summary(NamedTuple):
    """Statistics of rows and of columns. A row's hash ignores container and dtype."""

    row_hashes: np.ndarray
    row_sums: np.ndarray
    row_nonzero: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    n_nonzero: np.ndarray
    is_whole: bool


def scan(block: Any) -> tuple[Any, ...]:
    """The part that one block of rows plays in `summarize`."""
    n, width = block.shape
    hashes, sums, counts = np.empty(n, np.uint64), np.empty(n), np.empty(n, np.int64)
    statistics = np.tile([0, 0, 0, np.inf, -np.inf], (width, 1))
    starts, columns, values = block.entries()
    n_fractions = _scan(starts, columns, values, statistics, hashes, sums, counts)
    return hashes, sums, counts, statistics, n_fractions


def summarize(scans: Iterable[tuple[Any, ...]], shape: tuple[int, int]) -> Summary:
    """Join the scans of all blocks, in order."""
    n, width = shape
    sums, lows, highs, is_whole, by_row = np.zeros((3, width)), np.inf, -np.inf, True, []
    with np.errstate(invalid="ignore", over="ignore"):
        for *rows, part, n_fractions in scans:
            by_row.append(rows)
            sums += part[:, :3].T
            lows, highs = np.minimum(lows, part[:, 3]), np.maximum(highs, part[:, 4])
            is_whole = is_whole and not n_fractions
        means, has_zero = sums[1] / n, sums[0] < n
        variances = np.maximum(sums[2] / n - means**2, 0)
    low = np.where(has_zero, np.minimum(lows, 0), lows)
    high = np.where(has_zero, np.maximum(highs, 0), highs)
    hashes, totals, counts = map(np.concatenate, zip(*by_row, strict=True))
    n_nonzero = sums[0].astype(np.int64)
    return Summary(hashes, totals, counts, means, variances, low, high, n_nonzero, is_whole)


@compiled
def _scan(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    statistics: np.ndarray,
    hashes: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> int:
    n_fractions = 0
    for i in range(len(hashes)):
        total, row_sum, count = np.uint64(0), 0.0, 0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value, j = np.float64(values[entry]), columns[entry]
            if value != 0:
                statistics[j, 0] += 1
                statistics[j, 1] += value
                statistics[j, 2] += value * value
                statistics[j, 3] = min(statistics[j, 3], value)
                statistics[j, 4] = max(statistics[j, 4], value)
                bits = np.float64(value).view(np.uint64) + j * np.uint64(0x9E3779B97F4A7C15)
                total += mix(bits)
                row_sum += value
                count += 1
        hashes[i], sums[i], counts[i] = total, row_sum, count
    for entry in range(len(values)):
        n_fractions += values[entry] != np.rint(values[entry])
    return n_fractions


@compiled
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))
